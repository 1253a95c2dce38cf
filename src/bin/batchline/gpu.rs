//! Whether a GPU takes uploads, how fast, and whether it decodes as the host does.

use std::time::Instant;

use batchline::device::Cuda;
use batchline::sampler::Global;
use batchline::vision::{ImageSample, Images, Picture};
use batchline::{BoxError, Loader, Topology};
use serde::Serialize;

const BATCH_BYTES: usize = 16 << 20;
/// The first pin and allocate their buffers, and are not timed.
const WARM_UP: usize = 8;
const BATCHES: usize = 32;

#[derive(Serialize)]
pub struct Gpu {
    pub name: String,
    pub upload_bytes_per_s: Option<f64>,
    pub decodes: bool,
    /// What is wrong with it.
    #[serde(skip)]
    pub fault: Option<BoxError>,
}

/// This rank's own GPU, or the first where the launcher shows each rank only one.
pub fn open(local_rank: u32) -> batchline::Result<Cuda> {
    Cuda::new(local_rank).or_else(|_| Cuda::new(0))
}

/// An error is the reason why there is no GPU.
pub fn examine(local_rank: u32) -> batchline::Result<Gpu> {
    let (first, second) = (open(local_rank)?, open(local_rank)?);
    let (name, speed, decoded) = (first.to_string(), upload(first), decode(second));
    let (upload_bytes_per_s, decodes) = (speed.as_ref().ok().copied(), decoded.is_ok());
    Ok(Gpu { name, upload_bytes_per_s, decodes, fault: speed.err().or(decoded.err()) })
}

fn upload(cuda: Cuda) -> Result<f64, BoxError> {
    let (name, pattern) = (cuda.to_string(), |at: usize| (at % 251) as u8);
    let steps = Loader::builder(Vec::from_iter(0..WARM_UP + BATCHES)).topology(Topology::single());
    let steps = steps.sampler(Global::eval()).batch_size(1).workers(1);
    let batches = steps.collate_with(move |rows| {
        let (step, mut bytes) = (rows.collect()?, rows.recycled::<u8>(&[BATCH_BYTES])?);
        if step == [0] {
            bytes.iter_mut().enumerate().for_each(|(at, byte)| *byte = pattern(at));
        }
        // Copies run in order, so reading the small array waits for the large one.
        Ok((bytes, rows.zeros::<u8>(&[1])?))
    });
    let (mut loader, mut ends) = (batches.lazy_epochs(true).prefetch_to(cuda).build()?, Vec::new());
    for batch in loader.epoch() {
        let batch = batch?;
        if batch.step() == 0 && !batch.0.to_vec()?.into_iter().eq((0..BATCH_BYTES).map(pattern)) {
            return Err(format!("{name} gave back other bytes than were uploaded").into());
        }
        batch.1.to_vec()?;
        ends.push(Instant::now());
    }
    Ok((BATCHES * BATCH_BYTES) as f64
        / (ends[WARM_UP + BATCHES - 1] - ends[WARM_UP - 1]).as_secs_f64())
}

/// Building such a loader tries the kernels on a built-in picture.
fn decode(cuda: Cuda) -> Result<(), BoxError> {
    let samples = vec![ImageSample::from(Picture::new(1, 1, vec![0; 3])?)];
    let builder = Loader::builder(samples).topology(Topology::single()).lazy_epochs(true);
    builder.collate(Images::eval(1).decode_on_device()).prefetch_to(cuda).build()?;
    Ok(())
}
