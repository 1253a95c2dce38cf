//! Trains a classifier of digits under burn's own trainer.

use std::path::PathBuf;
use std::sync::Arc;

use batchline::interop::BurnLoader;
use batchline::sampler::Global;
use batchline::{Array, BoxError, Loader};
use burn::data::dataloader::DataLoader;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::train::metric::{AccuracyMetric, LossMetric};
use burn::train::{
    ClassificationOutput, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
};

type Digits = (Tensor<2>, Tensor<1, Int>);

#[derive(Module, Debug)]
struct Model {
    hidden: Linear,
    output: Linear,
}

impl InferenceStep for Model {
    type Input = Digits;
    type Output = ClassificationOutput;

    fn step(&self, (images, labels): Digits) -> ClassificationOutput {
        let logits = self.output.forward(relu(self.hidden.forward(images)));
        let criterion = CrossEntropyLossConfig::new().init(&logits.device());
        ClassificationOutput::new(criterion.forward(logits.clone(), labels.clone()), logits, labels)
    }
}

impl TrainStep for Model {
    type Input = Digits;
    type Output = ClassificationOutput;

    fn step(&self, digits: Digits) -> TrainOutput<ClassificationOutput> {
        let output = InferenceStep::step(self, digits);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

fn to_tensors((images, labels): (Array<f32>, Array<i64>), _: &[bool], device: &Device) -> Digits {
    (Tensor::from_data(images, device), Tensor::from_data(labels, device))
}

fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let (Some(folder), Some(logs)) = (arguments.next(), arguments.next()) else {
        return Err("usage: burn-training IDX_FOLDER LOG_FOLDER".into());
    };
    let (train, test) = digits::split(digits::read(&folder)?)?;
    let loader = |dataset, sampler| {
        let builder = Loader::builder(dataset).sampler(sampler).batch_size(96);
        BurnLoader::new(builder.collate_with(digits::collate), to_tensors).map(Arc::new)
    };
    let (train, test) = (loader(train, Global::train())?, loader(test, Global::eval())?);

    let device = Device::default().autodiff();
    device.seed(0);
    let model = Model {
        hidden: LinearConfig::new(digits::PIXELS, 64).init(&device),
        output: LinearConfig::new(64, digits::CLASSES).init(&device),
    };
    let trained = SupervisedTraining::new(logs, train, test.clone())
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .num_epochs(3)
        .summary()
        .launch(Learner::new(model, AdamConfig::new().init(), 5e-3));
    if let Some(error) = trained.error {
        return Err(error.into());
    }

    let (model, mut right) = (trained.model.valid(), 0);
    for batch in test.iter() {
        let ClassificationOutput { output, targets, .. } = InferenceStep::step(&model, batch?);
        right +=
            output.argmax(1).squeeze_dim::<1>(1).equal(targets).int().sum().into_scalar::<i64>();
    }
    println!("{right} of {} test digits right", test.num_items());
    Ok(())
}
