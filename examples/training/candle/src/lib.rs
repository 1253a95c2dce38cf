//! What the candle programs share.

pub mod checkpoint;

use batchline::{BoxError, KeyedRng, Node};
use candle_core::{DType, Device, Result, Tensor, Var};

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

/// The mean over the ranks. All add in the same order, so their weights stay equal to the bit.
pub fn average(node: &Node, gradient: &Tensor) -> std::result::Result<Tensor, BoxError> {
    if node.topology().local_size() == 1 {
        return Ok(gradient.clone());
    }
    let mut bytes = Vec::new();
    gradient.write_bytes(&mut bytes)?;
    let parts = (node.blocking_all_gather_bytes(&bytes)?.iter())
        .map(|part| Tensor::from_raw_buffer(part, DType::F32, gradient.dims(), gradient.device()))
        .collect::<Result<Vec<_>>>()?;
    Ok(Tensor::stack(&parts, 0)?.mean(0)?)
}
