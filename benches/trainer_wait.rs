//! How long a trainer waits when its step takes 1.25 times the loader's time per batch.
//!
//! The trainer sleeps through each step, as one does while its GPU works. Epochs are short, and
//! the time includes every epoch boundary and the wait for the very first batch.

use std::time::{Duration, Instant};

use batchline::batch::Element;
use batchline::device::Device;
use batchline::loader::Builder;
use batchline::{Array, BoxError, Collator, KeyedRng, Loader, Result, Topology};

const BATCH_SIZE: usize = 64;
const STEPS_PER_EPOCH: usize = 16;
const EPOCHS: u64 = 40;
const IMAGE: [usize; 3] = [3, 224, 224];

/// A device whose upload is a copy on the prefetch thread.
struct Copies;

impl Device for Copies {
    type Array<T: Element> = Vec<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Vec<T>, BoxError> {
        Ok(array.to_vec())
    }
}

/// Images of noise. As with real photos, one may cost four times as much as another.
fn images() -> Builder<u64, impl Collator<u64, Output = Array<u8>>> {
    Loader::builder((0..(BATCH_SIZE * STEPS_PER_EPOCH) as u64).collect::<Vec<_>>())
        .topology(Topology::single())
        .batch_size(BATCH_SIZE)
        .collate_array(&IMAGE, |id, pixels: &mut [u8]| {
            let mut rng = KeyedRng::new(id);
            for _ in 0..4 + rng.below(13) {
                for word in bytemuck::cast_slice_mut::<u8, u64>(pixels) {
                    *word ^= rng.next_u64();
                }
            }
            Ok(())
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
    for epoch in 0..EPOCHS {
        if restarts && epoch > 0 {
            loader = build()?;
        }
        trainer.epoch(&mut loader, epoch)?;
    }
    let waited = 100.0 * (1.0 - trainer.working.div_duration_f64(start.elapsed()));
    let step = trainer.working / trainer.steps;
    println!("{name:<36} {loading:>10.2?} {step:>10.2?} {waited:>7.2}%");
    Ok(())
}

fn main() -> Result<()> {
    println!("{EPOCHS} epochs of {STEPS_PER_EPOCH} batches; the target is a wait under 1%");
    println!("{:<36} {:>10} {:>10} {:>8}", "", "per batch", "step", "waited");
    report("batches on the host", false, || images().build())?;
    report("prefetch to a copying device", false, || images().prefetch_to(Copies).build())?;
    report("baseline: a new loader each epoch", true, || images().build())
}
