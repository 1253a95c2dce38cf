//! Your own dataset in a plain loop: no runtime, no conversion, no serde.

use batchline::{BoxError, Dataset, KeyedRng, Loader};

struct Sine;

impl Dataset for Sine {
    type Item = (f64, f64);

    fn len(&self) -> u64 {
        10_000
    }

    fn get(&self, index: u64) -> Result<(f64, f64), BoxError> {
        let x = index as f64 / 1000.0;
        Ok((x, x.sin()))
    }
}

fn augment((x, y): (f64, f64), rng: &mut KeyedRng) -> (f64, f64) {
    (x + rng.uniform(-0.01, 0.01), y)
}

fn columns(samples: Vec<(f64, f64)>) -> (Vec<f64>, Vec<f64>) {
    samples.into_iter().unzip()
}

fn main() -> batchline::Result<()> {
    let mut loader =
        Loader::builder(Sine).batch_size(64).seed(7).map(augment).collate(columns).build()?;
    for _ in 0..10 {
        for batch in loader.epoch() {
            let (inputs, targets) = batch?.into_data();
            assert_eq!(inputs.len(), targets.len());
        }
    }
    println!("{}", loader.stats());
    Ok(())
}
