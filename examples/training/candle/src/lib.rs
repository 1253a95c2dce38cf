//! What the two candle programs share.

use batchline::KeyedRng;
use candle_core::{Device, Result, Tensor, Var};

/// Random weights that depend on `rng` alone, so that every rank and every run starts alike.
pub fn weights(rows: usize, columns: usize, rng: &mut KeyedRng, device: &Device) -> Result<Var> {
    let bound = (3.0 / rows as f64).sqrt();
    let values = (0..rows * columns).map(|_| rng.uniform(-bound, bound) as f32).collect();
    Var::from_vec(values, (rows, columns), device)
}

/// A network with one hidden layer.
pub struct Perceptron {
    hidden: Var,
    output: Var,
}

impl Perceptron {
    pub fn new(
        [inputs, hidden, outputs]: [usize; 3],
        rng: &mut KeyedRng,
        device: &Device,
    ) -> Result<Self> {
        let (hidden, output) =
            (weights(inputs, hidden, rng, device)?, weights(hidden, outputs, rng, device)?);
        Ok(Self { hidden, output })
    }

    pub fn forward(&self, inputs: &Tensor) -> Result<Tensor> {
        inputs.matmul(&self.hidden)?.relu()?.matmul(&self.output)
    }

    pub fn variables(&self) -> [&Var; 2] {
        [&self.hidden, &self.output]
    }
}
