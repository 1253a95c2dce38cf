//! Trains a classifier of digits, alone or as the ranks of one machine.

use std::path::PathBuf;

use batchline::device::ValidMask;
use batchline::interop::Candle;
use batchline::node::Node;
use batchline::sampler::Global;
use batchline::{BoxError, KeyedRng, Loader};
use candle_core::{D, DType, Device, Tensor};
use candle_training::{Perceptron, average};

const EPOCHS: u32 = 3;
const GLOBAL_BATCH_SIZE: usize = 96;
const LEARNING_RATE: f64 = 0.5;

fn main() -> Result<(), BoxError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: classifier IDX_FOLDER")?);
    let node = Node::blocking_from_env()?;
    let topology = node.topology();
    if topology.local_size() != topology.world_size() {
        return Err("a Node averages gradients within one machine only".into());
    }
    let device = Device::cuda_if_available(topology.local_rank() as usize)?;
    let (train, test) = digits::split(node.blocking_share(move || digits::read(&folder))?)?;

    let loader = |dataset, sampler| {
        Loader::builder(dataset)
            .sampler(sampler)
            .batch_size(GLOBAL_BATCH_SIZE.div_ceil(topology.world_size() as usize))
            .collate_with(|rows| {
                digits::collate(rows).map(|(images, labels)| (images, labels, ValidMask))
            })
            .prefetch_to(Candle::new(&device)?)
            .build()
    };
    let (mut train, mut test) = (loader(train, Global::train())?, loader(test, Global::eval())?);
    let model =
        Perceptron::new([digits::PIXELS, 64, digits::CLASSES], &mut KeyedRng::new(0), &device)?;

    for epoch in 1..=EPOCHS {
        let learning_rate = LEARNING_RATE / f64::from(epoch);
        for batch in train.epoch() {
            let (images, labels, _) = batch?.into_data();
            let loss = candle_nn::loss::cross_entropy(&model.forward(&images)?, &labels)?;
            let gradients = loss.backward()?;
            for variable in model.variables() {
                let gradient = average(&node, gradients.get(variable).ok_or("no gradient")?)?;
                variable.set(&variable.sub(&(gradient * learning_rate)?)?)?;
            }
        }

        // The mask leaves out the rows that only keep the ranks in step, so the score is exact.
        let mut score = [0, 0];
        for batch in test.epoch() {
            let (images, labels, valid) = batch?.into_data();
            let guesses = model.forward(&images)?.argmax(D::Minus1)?.to_dtype(DType::I64)?;
            score[0] += count(&guesses.eq(&labels)?.mul(&valid)?)?;
            score[1] += count(&valid)?;
        }
        let scores = node.blocking_all_gather(&score)?;
        let [right, total] = [0, 1].map(|at| scores.iter().map(|score| score[at]).sum::<u32>());
        if node.is_leader() {
            println!("epoch {epoch}: {right} of {total} test digits right");
        }
    }
    Ok(())
}

fn count(flags: &Tensor) -> candle_core::Result<u32> {
    flags.to_dtype(DType::U32)?.sum_all()?.to_scalar()
}
