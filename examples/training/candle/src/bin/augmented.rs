//! Trains on digits with a recipe: small turns and shifts, erasing, Mixup and soft labels.

use std::path::PathBuf;

use batchline::dataset::Subset;
use batchline::interop::Candle;
use batchline::sampler::Global;
use batchline::vision::{Filter, ImageList, Recipe, Step};
use batchline::{BoxError, KeyedRng, Loader};
use candle_core::{D, DType, Device};
use candle_nn::{AdamW, Optimizer, ops::log_softmax};
use candle_training::Perceptron;

const EPOCHS: u32 = 5;

fn main() -> Result<(), BoxError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: augmented IDX_FOLDER")?);
    let (train, test) = Subset::split(ImageList::new(digits::read(&folder)?)?, 0.2, 0)?;
    let steps = [
        Step::rotate(-10.0..=10.0).filter(Filter::Bilinear),
        Step::pad(1),
        Step::random_crop([28, 28]),
        Step::erase(0.02..=0.1, 0.3..=3.3).chance(0.25),
    ];
    let recipe = Recipe::new(steps).evaluation_steps([]).normalize_grey(0.1307, 0.3081);
    let recipe = recipe.classes(digits::CLASSES).mixup(0.2).label_smoothing(0.1);

    let device = Device::cuda_if_available(0)?;
    let loader = |dataset, sampler, recipe: Recipe| {
        let builder = Loader::builder(dataset).sampler(sampler).batch_size(64);
        builder.collate(recipe).prefetch_to(Candle::new(&device)?).build()
    };
    let mut test = loader(test, Global::eval(), recipe.evaluation())?;
    let mut train = loader(train, Global::train(), recipe)?;
    let model =
        Perceptron::new([digits::PIXELS, 128, digits::CLASSES], &mut KeyedRng::new(0), &device)?;
    let mut optimizer = AdamW::new_lr(model.variables().map(Clone::clone).into(), 0.002)?;

    for epoch in 1..=EPOCHS {
        for batch in train.epoch() {
            let batch = batch?.into_data();
            let targets = batch.soft_labels.ok_or("the recipe has no classes")?;
            let scores = log_softmax(&model.forward(&batch.pixels.flatten_from(1)?)?, D::Minus1)?;
            optimizer.backward_step(&(scores * targets)?.sum(D::Minus1)?.mean_all()?.neg()?)?;
        }
        let (mut right, mut total) = (0, 0);
        for batch in test.epoch() {
            let batch = batch?;
            let guesses = model.forward(&batch.pixels.flatten_from(1)?)?.argmax(D::Minus1)?;
            let hits = guesses.to_dtype(DType::I64)?.eq(&batch.labels)?.to_dtype(DType::U32)?;
            right += hits.sum_all()?.to_scalar::<u32>()?;
            total += batch.indices().len();
        }
        println!("epoch {epoch}: {right} of {total} test digits right");
    }
    Ok(())
}
