//! What each of a recipe's operations costs on a picture of 224×224, on one thread.
//! `benches/peers/peers/operations.py` times the same in Pillow and OpenCV.
//!
//! `cargo bench --bench operations -- PHOTO`

use std::time::Instant;

use batchline::vision::Filter::{Bicubic, Bilinear};
use batchline::vision::{Decoder, Recipe, Step};
use batchline::{BoxError, Bytes, Loader};

const SIDE: u32 = 224;
const ROWS: usize = 16;
/// An operation is repeated, so that the cost of a row around it counts for little.
const REPEATS: usize = 8;

fn main() -> Result<(), BoxError> {
    let photo =
        std::env::args().skip(1).find(|argument| argument != "--bench").ok_or("name a photo")?;
    let picture = Decoder::new().decode(&Bytes::from(std::fs::read(photo)?))?.resize(SIDE, SIDE)?;
    // The best of several rounds, in µs for a row. The last step leaves little to write.
    let time = |steps: Vec<Step>| -> Result<f64, BoxError> {
        let recipe = Recipe::new(steps).then(Step::invert()).then(Step::center_crop([1, 1]));
        let builder = Loader::builder(vec![picture.clone(); 4 * ROWS]).batch_size(ROWS).workers(1);
        let mut loader = builder.lazy_epochs(true).collate(recipe).build()?;
        (0..7).try_fold(f64::MAX, |best, _| {
            let start = Instant::now();
            loader.epoch().into_iter().try_for_each(|batch| batch.map(drop))?;
            Ok(best.min(start.elapsed().as_secs_f64() * 1e6 / (4 * ROWS) as f64))
        })
    };
    // A flip after each keeps tables from being folded into one, and counts as part of it.
    let repeated =
        |steps: &[Step]| time(vec![steps; REPEATS].into_iter().flatten().cloned().collect());
    println!("operation\tbatchline, µs");
    let once = [
        ("resize to 160, bilinear", Step::resize([160; 2])),
        ("resize to 160, bicubic", Step::resize([160; 2]).filter(Bicubic)),
    ];
    for (name, step) in once {
        println!("{name}\t{:.0}", time(vec![step])? - time(Vec::new())?);
    }
    let operations = [
        ("rotate, nearest", Step::rotate(20.0..=20.0)),
        ("rotate, bilinear", Step::rotate(20.0..=20.0).filter(Bilinear)),
        ("rotate, bicubic", Step::rotate(20.0..=20.0).filter(Bicubic)),
        ("shear, bicubic", Step::shear_x(0.2..=0.2).filter(Bicubic)),
        ("brightness", Step::brightness(1.5..=1.5)),
        ("contrast", Step::contrast(1.5..=1.5)),
        ("saturation", Step::saturation(1.5..=1.5)),
        ("hue", Step::hue(0.1..=0.1)),
        ("sharpness", Step::sharpness(1.5..=1.5)),
        ("blur", Step::blur(1.5..=1.5)),
        ("solarize", Step::solarize(128)),
        ("equalize", Step::equalize()),
        ("autocontrast", Step::autocontrast()),
    ];
    let base = repeated(&[Step::flip_vertically()])?;
    for (name, step) in operations {
        println!(
            "{name}\t{:.0}",
            (repeated(&[step, Step::flip_vertically()])? - base) / REPEATS as f64
        );
    }
    Ok(())
}
