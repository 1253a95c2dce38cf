//! Trains a small character model that can be killed at any moment and goes on where it was.

use std::path::PathBuf;

use batchline::batch::DType;
use batchline::interop::Candle;
use batchline::text::{TokenWindows, Tokens};
use batchline::{BoxError, KeyedRng, Loader};
use candle_core::{Device, Tensor, Var};
use candle_nn::{Optimizer, SGD};
use candle_training::checkpoint::{restore, save};
use candle_training::{Perceptron, weights};

const VOCABULARY: usize = 65;
const EMBEDDING: usize = 16;
/// How many characters the model sees when it guesses the next.
const CONTEXT: usize = 4;
const WINDOW: usize = 32;
const STEPS: u64 = 250;
const STEPS_PER_CHECKPOINT: u64 = 25;

struct Model {
    embedding: Var,
    head: Perceptron,
}

impl Model {
    fn new(device: &Device) -> candle_core::Result<Self> {
        let rng = &mut KeyedRng::new(0);
        let embedding = weights(VOCABULARY, EMBEDDING, rng, device)?;
        Ok(Self {
            embedding,
            head: Perceptron::new([CONTEXT * EMBEDDING, 64, VOCABULARY], rng, device)?,
        })
    }

    fn loss(&self, inputs: &Tensor, targets: &Tensor) -> candle_core::Result<Tensor> {
        let guesses = WINDOW - CONTEXT + 1;
        let contexts = (0..CONTEXT).map(|shift| inputs.narrow(1, shift, guesses));
        let contexts =
            Tensor::stack(&contexts.collect::<Result<Vec<_>, _>>()?, 2)?.flatten_all()?;
        let features = self.embedding.embedding(&contexts)?.reshape(((), CONTEXT * EMBEDDING))?;
        let targets = targets.narrow(1, CONTEXT - 1, guesses)?.flatten_all()?;
        candle_nn::loss::cross_entropy(&self.head.forward(&features)?, &targets)
    }

    fn variables(&self) -> [(&str, &Var); 3] {
        let [hidden, output] = self.head.variables();
        [("embedding", &self.embedding), ("hidden", hidden), ("output", output)]
    }
}

fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let (Some(tokens), Some(checkpoint)) = (arguments.next(), arguments.next()) else {
        return Err("usage: characters U16_TOKEN_FILE CHECKPOINT".into());
    };
    let device = Device::cuda_if_available(0)?;
    let model = Model::new(&device)?;
    let mut optimizer = SGD::new(model.variables().map(|(_, var)| var.clone()).into(), 1.0)?;
    let (steps_taken, state) = restore(&checkpoint, &model.variables(), &device)?;

    let loader = Loader::builder(TokenWindows::open(&[tokens], DType::U16, WINDOW)?)
        .batch_size(16)
        .collate(Tokens::<u32>::new())
        .prefetch_to(Candle::new(&device)?)
        .resume(state)
        .build()?;
    for (step, batch) in (steps_taken + 1..=STEPS).zip(loader.into_batches()) {
        let batch = batch?;
        let loss = model.loss(&batch.inputs, &batch.targets)?;
        optimizer.backward_step(&loss)?;
        println!("step {step}, epoch {}: loss {}", batch.epoch(), loss.to_scalar::<f32>()?);
        if step % STEPS_PER_CHECKPOINT == 0 {
            save(&checkpoint, &model.variables(), step, &batch.state())?;
        }
    }
    Ok(())
}
