//! What every back end must do. Batches are stamped with their samples' ids, go through two
//! slots, and are compared element by element with what the stamps should be.

use std::time::Duration;

use batchline::batch::{Element, FloatElement, Rows, bf16, f16};
use batchline::device::{Device, Normalization, Normalized, OnHost, ValidMask};
use batchline::sampler::Global;
use batchline::{Array, Batch, BoxError, Collator, Loader, Topology};

/// The result of a read that has been queued. Calling it waits for the device.
pub type Pending<T> = Box<dyn FnOnce() -> Vec<T>>;
pub type On<B, T> = <<B as Backend>::Device as Device>::Array<T>;

/// A device, and the trainer's side of it.
pub trait Backend {
    type Device: Device;

    fn device(&self) -> Self::Device;

    fn shape<T: Element>(array: &On<Self, T>) -> Vec<usize>;

    /// Queues a read of `array` as a trainer queues a kernel, without waiting for it.
    fn read<T: Element>(&self, array: &On<Self, T>) -> Pending<T>;

    /// The device and pinned bytes in use, if the back end can tell.
    fn memory(&self) -> Option<u64> {
        None
    }
}

/// Declares the suite's tests. `$run` makes the back end and passes it to its argument.
#[macro_export]
macro_rules! conformance_suite {
    ($run:path) => {
        $crate::conformance_suite!(
            $run: a_trainer_that_waits_for_each_step
            a_trainer_far_ahead_of_its_device
            a_slow_trainer
            slow_copies
            changing_shapes
            passes_dropped_early
            kept_batches_outlive_the_loader
            padding_is_masked
            odd_sizes_and_pageable_arrays
            bytes_are_normalized_on_arrival
            halves_arrive_as_they_are_or_rounded_from_the_f32
            device_memory_counts_against_the_limit
            memory_is_flat_over_100_cycles
        );
    };
    ($run:path: $($test:ident)+) => {$(
        #[test]
        fn $test() {
            let _watchdog = $crate::common::watchdog();
            $run($crate::conformance::$test);
        }
    )+};
}

pub const BATCH_SIZE: usize = 4;

/// Rows of `width` stamps, or of up to five times as many if the shape `changes`.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub width: usize,
    pub changes: bool,
}

pub const SMALL: Stamp = Stamp { width: 1024, changes: false };

impl Stamp {
    fn width(self, ids: &[u64]) -> usize {
        self.width * if self.changes { 1 + ids[0] as usize % 5 } else { 1 }
    }

    fn row(id: u64, width: usize) -> impl Iterator<Item = u32> {
        (0..width as u32).map(move |at| ((id as u32) << 20) ^ at)
    }
}

impl Collator<u64> for Stamp {
    /// The stamps, the ids, the mask, and the address that the stamps were written to.
    type Output = (Array<u32>, Array<i64>, ValidMask, OnHost<usize>);

    fn collate(&self, rows: &mut Rows<'_, u64>) -> Result<Self::Output, BoxError> {
        let width = self.width(rows.indices());
        let mut stamps = rows.recycled(&[rows.len(), width])?;
        let mut ids = rows.recycled(&[rows.len()])?;
        rows.for_each(|row, id, _| {
            stamps.row_mut(row).iter_mut().zip(Self::row(id, width)).for_each(|(to, x)| *to = x);
            ids[row] = id as i64;
            Ok(())
        })?;
        let address = stamps.as_ptr().addr();
        Ok((stamps, ids, ValidMask, OnHost(address)))
    }
}

pub type Stamped<B> = (On<B, u32>, On<B, i64>, On<B, u8>, usize);

pub fn builder(samples: u64) -> batchline::loader::Builder<u64> {
    Loader::builder((0..samples).collect::<Vec<_>>())
        .topology(Topology::single())
        .batch_size(BATCH_SIZE)
        .workers(2)
}

pub fn loader<B: Backend>(backend: &B, samples: u64, stamp: Stamp) -> Loader<Stamped<B>> {
    builder(samples).collate(stamp).prefetch_to(backend.device()).build().unwrap()
}

/// Queues reads of a whole batch, and returns the check of their results.
pub fn queue_check<B: Backend>(
    backend: &B,
    batch: &Batch<Stamped<B>>,
    stamp: Stamp,
) -> Box<dyn FnOnce()> {
    let (indices, valid) = (batch.indices().to_vec(), batch.valid().to_vec());
    let (stamps, ids, mask, _) = &**batch;
    let width = stamp.width(&indices);
    assert_eq!(B::shape(stamps), [indices.len(), width]);
    let (stamps, ids, mask) = (backend.read(stamps), backend.read(ids), backend.read(mask));
    Box::new(move || {
        let expected = indices.iter().flat_map(|&id| Stamp::row(id, width));
        assert!(stamps().into_iter().eq(expected), "the batch {indices:?} is corrupt");
        assert!(ids().into_iter().eq(indices.iter().map(|&id| id as i64)), "ids are corrupt");
        assert!(mask().into_iter().eq(valid.into_iter().map(u8::from)), "the mask is corrupt");
    })
}

/// Runs two epochs, dropping each batch once its reads are queued, and checking `lag` steps late.
fn train(backend: &impl Backend, samples: u64, stamp: Stamp, lag: usize, step: Duration) {
    let mut loader = loader(backend, samples, stamp);
    let mut on_host = builder(samples).build().unwrap();
    let mut checks = std::collections::VecDeque::new();
    for _ in 0..2 {
        let mut order = Vec::new();
        for batch in loader.epoch() {
            let batch = batch.unwrap();
            std::thread::sleep(step);
            order.extend_from_slice(batch.indices());
            checks.push_back(queue_check(backend, &batch, stamp));
            drop(batch);
            checks.drain(..checks.len().saturating_sub(lag)).for_each(|check| check());
        }
        let expected = on_host.epoch().into_iter().flat_map(|batch| batch.unwrap().to_vec());
        assert_eq!(order, expected.collect::<Vec<_>>());
        assert_eq!(order.len() as u64, samples);
    }
    checks.into_iter().for_each(|check| check());
}

pub fn a_trainer_that_waits_for_each_step(backend: &impl Backend) {
    train(backend, 200, SMALL, 0, Duration::ZERO);
}

pub fn a_trainer_far_ahead_of_its_device(backend: &impl Backend) {
    train(backend, 200, SMALL, usize::MAX, Duration::ZERO);
}

pub fn a_slow_trainer(backend: &impl Backend) {
    train(backend, 60, SMALL, 3, Duration::from_millis(5));
}

pub fn slow_copies(backend: &impl Backend) {
    train(backend, 24, Stamp { width: 1 << 17, changes: false }, 4, Duration::ZERO);
}

/// Buffers that no batch fits are freed while the trainer's reads of them are still queued.
pub fn changing_shapes(backend: &impl Backend) {
    train(backend, 200, Stamp { width: 2000, changes: true }, usize::MAX, Duration::ZERO);
}

pub fn passes_dropped_early(backend: &impl Backend) {
    let mut checks = Vec::new();
    for _ in 0..3 {
        let mut loader = loader(backend, 40, SMALL);
        for steps in [0, 1, 5, 2, 0, 10, 3] {
            for batch in loader.epoch().into_iter().take(steps) {
                checks.push(queue_check(backend, &batch.unwrap(), SMALL));
            }
        }
    }
    assert_eq!(checks.len(), 63);
    checks.into_iter().for_each(|check| check());
}

pub fn kept_batches_outlive_the_loader(backend: &impl Backend) {
    let limited = builder(80).memory_limit(1).collate(SMALL);
    let mut loader = limited.prefetch_to(backend.device()).build().unwrap();
    let batches: Vec<_> = loader.epoch().into_iter().map(Result::unwrap).collect();
    drop(loader);
    assert_eq!(batches.len(), 20);
    let checks: Vec<_> = batches.iter().map(|batch| queue_check(backend, batch, SMALL)).collect();
    drop(batches);
    checks.into_iter().for_each(|check| check());
}

pub fn padding_is_masked(backend: &impl Backend) {
    let mut counted = 0;
    let mut rows = 0;
    for rank in 0..2 {
        let sharded = builder(13)
            .topology(Topology::new(rank, 2).unwrap())
            .sampler(Global::eval())
            .collate(SMALL);
        for batch in sharded.prefetch_to(backend.device()).build().unwrap().epoch() {
            let batch = batch.unwrap();
            queue_check(backend, &batch, SMALL)();
            counted += backend.read(&batch.2)().into_iter().sum::<u8>();
            rows += batch.indices().len();
        }
    }
    assert_eq!(counted, 13);
    assert!(rows > 13, "no row was padding");
}

pub fn odd_sizes_and_pageable_arrays<B: Backend>(backend: &B) {
    let bytes = |id: u64| (0..id).map(|at| (at + id) as u8).collect::<Vec<_>>();
    let collate = move |ids: Vec<u64>| -> Vec<_> {
        ids.iter().map(|&id| Array::from_slice(&bytes(id), &[id as usize]).unwrap()).collect()
    };
    let mut loader = builder(72).collate(collate).prefetch_to(backend.device()).build().unwrap();
    let mut reads = Vec::new();
    for batch in loader.epoch() {
        let batch = batch.unwrap();
        for (&id, array) in batch.indices().iter().zip(batch.iter()) {
            reads.push((id, backend.read::<u8>(array)));
        }
    }
    assert_eq!(reads.len(), 72);
    reads.into_iter().for_each(|(id, read)| assert_eq!(read(), bytes(id)));
}

pub fn bytes_are_normalized_on_arrival<B: Backend>(backend: &B) {
    const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
    const STD: [f32; 3] = [0.229, 0.224, 0.225];
    let pixel = |id: u64, at: usize| (id as usize * 31 + at * 7) as u8;
    // The last is larger than a CUDA launch's grid.
    let cases = [([1, 3, 5, 7], 1, 12), ([1, 5, 7, 3], 3, 12), ([1, 3, 600, 601], 1, 1)];
    for (shape, axis, samples) in cases {
        let len: usize = shape.iter().product();
        let run_length: usize = shape[axis + 1..].iter().product();
        let normalization = Normalization::new(&MEAN, &STD).unwrap();
        let collate = move |ids: Vec<u64>| -> Normalized {
            let pixels: Vec<u8> = (0..len).map(|at| pixel(ids[0], at)).collect();
            normalization.apply(Array::from_slice(&pixels, &shape).unwrap(), axis).unwrap()
        };
        let images = builder(samples).batch_size(1).collate(collate);
        let mut reads = Vec::new();
        for batch in images.prefetch_to(backend.device()).build().unwrap().epoch() {
            let batch = batch.unwrap();
            assert_eq!(B::shape::<f32>(&batch), shape);
            reads.push((batch.indices()[0], backend.read::<f32>(&batch)));
        }
        assert_eq!(reads.len() as u64, samples);
        for (id, read) in reads {
            for (at, float) in read().into_iter().enumerate() {
                let channel = at / run_length % 3;
                let expected = (f32::from(pixel(id, at)) / 255.0 - MEAN[channel]) / STD[channel];
                assert!((float - expected).abs() < 1e-5, "element {at}: {float}, not {expected}");
            }
        }
    }
}

fn check_halves<B: Backend, F: FloatElement>(backend: &B, round: fn(f32) -> F) {
    // Scales that are powers of two leave a device no freedom in the `f32`. The channels hold
    // ordinary values, ties of each type, `f16`'s subnormals, and its overflow.
    let scales = [1.0 / 64.0, 1.0, 1.0, 0.5f32.powi(25), 0.5f32.powi(21), 1.0, 1.0];
    let biases = [-2.1179, 256.0, -4096.0, 0.0, -0.5f32.powi(14), 65400.0, -1e30];
    let std = scales.map(|scale| 1.0 / (255.0 * scale));
    let mean: Vec<_> = biases.iter().zip(std).map(|(bias, std)| -bias * std).collect();
    let normalization = Normalization::new(&mean, &std).unwrap();
    // An odd number of elements ends in the middle of a word.
    for (shape, axis) in [([7, 257], 0), ([257, 7], 1)] {
        let bytes: Vec<u8> = (0..7 * 257).map(|at| at as u8).collect();
        let normalization = normalization.clone();
        let pixels =
            move || normalization.apply(Array::from_slice(&bytes, &shape).unwrap(), axis).unwrap();
        let expected: Vec<F> = pixels().to_array().unwrap().iter().map(|&x| round(x)).collect();
        let on_host = expected.clone();
        let collate = move |_: Vec<u64>| {
            (Array::from_slice(&on_host, &shape).unwrap(), pixels().dtype::<F>())
        };
        let mut loader = builder(4).collate(collate).prefetch_to(backend.device()).build().unwrap();
        let (copied, made) = loader.epoch().into_iter().next().unwrap().unwrap().into_data();
        for array in [copied, made] {
            assert_eq!(B::shape::<F>(&array), shape);
            assert_eq!(backend.read::<F>(&array)(), expected, "{:?}", F::DTYPE);
        }
    }
}

pub fn halves_arrive_as_they_are_or_rounded_from_the_f32(backend: &impl Backend) {
    check_halves(backend, bf16::from_f32);
    check_halves(backend, f16::from_f32);
}

const SMALL_BYTES: u64 = (BATCH_SIZE * SMALL.width * size_of::<u32>()) as u64;

pub fn device_memory_counts_against_the_limit(backend: &impl Backend) {
    let limited = builder(40).memory_limit(1).collate(SMALL);
    let mut loader = limited.prefetch_to(backend.device()).build().unwrap();
    for batch in loader.epoch() {
        queue_check(backend, &batch.unwrap(), SMALL)();
    }
    // Only the oldest batch gets past such a limit: once on the host and once on the device.
    let peak = loader.stats().peak_bytes() as u64;
    assert!((2 * SMALL_BYTES..3 * SMALL_BYTES).contains(&peak), "{peak}");
}

pub fn memory_is_flat_over_100_cycles(backend: &impl Backend) {
    let stamp = Stamp { width: 1 << 13, changes: false };
    let batch_bytes = (BATCH_SIZE * stamp.width * size_of::<u32>()) as u64;
    // Left to itself, a loader on a busy machine deepens its prefetch.
    let [mut train, mut validate] = [12, 8].map(|samples| {
        builder(samples).prefetch(4).collate(stamp).prefetch_to(backend.device()).build().unwrap()
    });
    let mut usage = Vec::new();
    for cycle in 0..100 {
        let steps = train.epoch().into_iter().take(2 + cycle % 2).chain(validate.epoch());
        for (step, batch) in steps.enumerate() {
            let batch = batch.unwrap();
            if step == cycle % 4 {
                queue_check(backend, &batch, stamp)();
            }
        }
        usage.extend(backend.memory());
    }
    // How full the pipelines are depends on timing. A leak would add a batch or more each cycle.
    if let (Some(early), Some(late)) = (usage.iter().take(20).max(), usage.iter().skip(80).min()) {
        assert!(*late <= early + 16 * batch_bytes, "{usage:?}");
    }
}
