//! How long a trainer waits when its step takes 1.25 times the loader's time per batch.
//!
//! The trainer sleeps through each step, as one does while its GPU works. Epochs are short, and
//! every boundary counts. The first epoch also has the wait for the very first batch, and the page
//! faults of new buffers, so the share is given with and without it.

use std::time::{Duration, Instant};

use batchline::batch::Element;
use batchline::device::Device;
use batchline::loader::Builder;
use batchline::{Array, BoxError, Collator, Loader, Result, Topology};

const BATCH_SIZE: usize = 64;
const STEPS_PER_EPOCH: usize = 16;
const EPOCHS: u64 = 40;
const IMAGE_BYTES: usize = 3 * 224 * 224;
const SAMPLE_COST: Duration = Duration::from_micros(250);

/// A device whose upload is a copy on the upload thread.
struct Copies;

impl Device for Copies {
    type Array<T: Element> = Vec<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Vec<T>, BoxError> {
        Ok(array.to_vec())
    }
}

/// Each sample keeps its core busy for a fixed time, however fast the machine is just then.
fn images() -> Builder<u8, impl Collator<u8, Output = Array<u8>>> {
    Loader::builder(vec![1; BATCH_SIZE * STEPS_PER_EPOCH])
        .topology(Topology::single())
        .batch_size(BATCH_SIZE)
        .collate_with(|rows| {
            let mut images = rows.recycled(&[rows.len(), IMAGE_BYTES])?;
            rows.fill(images.rows_mut(), |pixels, shade, _| {
                let start = Instant::now();
                pixels.fill(shade);
                while start.elapsed() < SAMPLE_COST {}
                Ok(())
            })?;
            Ok(images)
        })
}

#[derive(Default)]
struct Trainer {
    step: Duration,
    steps: u32,
    working: Duration,
}

impl Trainer {
    fn epoch<T: 'static>(&mut self, loader: &mut Loader<T>, epoch: u64) -> Result<()> {
        for batch in loader.epoch_at(epoch) {
            let _batch = batch?;
            self.steps += 1;
            // Each sleep makes up for what the last one overshot.
            let start = Instant::now();
            std::thread::sleep((self.step * self.steps).saturating_sub(self.working));
            self.working += start.elapsed();
        }
        Ok(())
    }
}

fn time_per_batch<T: 'static>(mut loader: Loader<T>) -> Result<Duration> {
    Trainer::default().epoch(&mut loader, 0)?;
    let (mut trainer, start) = (Trainer::default(), Instant::now());
    (1..=EPOCHS / 2).try_for_each(|epoch| trainer.epoch(&mut loader, epoch))?;
    Ok(start.elapsed() / trainer.steps)
}

fn report<T: 'static>(
    name: &str,
    restarts: bool,
    build: impl Fn() -> Result<Loader<T>>,
) -> Result<()> {
    let loading = time_per_batch(build()?)?;
    let mut trainer = Trainer { step: loading.mul_f64(1.25), ..Trainer::default() };
    let start = Instant::now();
    let mut loader = build()?;
    trainer.epoch(&mut loader, 0)?;
    let (warm, worked_before) = (Instant::now(), trainer.working);
    for epoch in 1..EPOCHS {
        if restarts {
            loader = build()?;
        }
        trainer.epoch(&mut loader, epoch)?;
    }
    let [waited, waited_later] =
        [(start, trainer.working), (warm, trainer.working - worked_before)]
            .map(|(since, worked)| 100.0 * (1.0 - worked.div_duration_f64(since.elapsed())));
    let step = trainer.working / trainer.steps;
    println!("{name:<36} {loading:>10.2?} {step:>10.2?} {waited:>7.2}% {waited_later:>13.2}%");
    Ok(())
}

fn main() -> Result<()> {
    println!("{EPOCHS} epochs of {STEPS_PER_EPOCH} batches");
    println!(
        "{:<36} {:>10} {:>10} {:>8} {:>14}",
        "", "per batch", "step", "waited", "after epoch 0"
    );
    report("batches on the host", false, || images().build())?;
    report("prefetch to a copying device", false, || images().prefetch_to(Copies).build())?;
    report("baseline: a new loader each epoch", true, || images().build())
}
