//! Reads an epoch of pictures by path or URL, and saves its place, so that a second run goes on
//! from there, on any copy of the data.
//!
//! `cargo run --release --features storage --example from_bucket -- LIST STATE.json [STEPS]`

use std::time::Instant;

use batchline::vision::{ImageList, Images};
use batchline::{BoxError, Loader, State};

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [list, state_file, rest @ ..] = &arguments[..] else {
        return Err("usage: from_bucket LIST STATE.json [STEPS]".into());
    };
    let steps = rest.first().map_or(Ok(usize::MAX), |steps| steps.parse())?;
    let saved = std::fs::exists(state_file)?.then(|| std::fs::read(state_file)).transpose()?;
    let saved: Option<State> = saved.map(|json| serde_json::from_slice(&json)).transpose()?;

    let start = Instant::now();
    let builder = Loader::builder(ImageList::open(list)?).batch_size(64).resume(saved);
    let mut loader = builder.collate(Images::train(224)).build()?;
    for (number, batch) in loader.epoch().into_iter().take(steps).enumerate() {
        let step = batch?.step();
        if number == 0 {
            println!("step {step} came after {:.2?}", start.elapsed());
        }
    }
    std::fs::write(state_file, serde_json::to_vec(&loader.state())?)?;
    println!("{}", loader.stats());
    Ok(())
}
