//! The CUDA back end, on the stand-in driver or, with `BATCHLINE_REAL_GPU=1`, on GPU 0.

use std::sync::Arc;
use std::time::{Duration, Instant};

use batchline::batch::{Element, Rows};
use batchline::device::{Cuda, CudaArray};
use batchline::{Array, BoxError, Collator, ErrorKind};
use cudarc::driver::{CudaContext, CudaStream, DevicePtr, result};

use crate::conformance::{self, Backend, Pending, SMALL, builder, loader, queue_check};
use crate::stand_in::{self, ask, is_real_gpu};

pub struct Trainer(Arc<CudaStream>);

impl Trainer {
    fn new(stream: fn(&Arc<CudaContext>) -> Arc<CudaStream>) -> Self {
        let context = CudaContext::new(0).unwrap();
        // SAFETY: the trainer has one stream. Automatic waits could hide one that is missing.
        unsafe { context.disable_event_tracking() };
        Self(stream(&context))
    }
}

impl Backend for Trainer {
    type Device = Cuda;

    fn device(&self) -> Cuda {
        #[cfg(feature = "cudarc")]
        if !self.0.cu_stream().is_null() {
            return Cuda::on_stream(&self.0).unwrap();
        }
        Cuda::new(0).unwrap()
    }

    fn shape<T: Element>(array: &CudaArray<T>) -> Vec<usize> {
        array.shape().to_vec()
    }

    fn read<T: Element>(&self, array: &CudaArray<T>) -> Pending<T> {
        let len: usize = array.shape().iter().product();
        let (bytes, stream) = (len * size_of::<T>(), Arc::clone(&self.0));
        // SAFETY: the copy fills all that is read, and the array is that long.
        let copy = unsafe {
            let copy = stream.alloc::<u8>(bytes.max(1)).unwrap();
            let to = copy.device_ptr(&stream).0;
            result::memcpy_dtod_async(to, array.device_ptr(), bytes, stream.cu_stream()).unwrap();
            copy
        };
        Box::new(move || {
            let read = stream.clone_dtoh(&copy).unwrap();
            stream.synchronize().unwrap();
            bytemuck::pod_collect_to_vec(&read[..bytes])
        })
    }

    fn memory(&self) -> Option<u64> {
        let (free, total) = self.0.context().mem_get_info().unwrap();
        // A real driver's figure moves in steps of many megabytes, and with other processes.
        (!is_real_gpu()).then(|| (total - free) as u64 + ask("pinned_bytes", 0))
    }
}

pub fn on_any_gpu(test: impl FnOnce()) {
    if is_real_gpu() { test() } else { stand_in::run(&[], test) }
}

#[test]
#[cfg(feature = "cli")]
fn simulation() {
    on_any_gpu(|| crate::simulation::run(&Trainer::new(CudaContext::default_stream), true));
}

mod default_stream {
    use super::*;

    fn run(test: fn(&Trainer)) {
        on_any_gpu(|| test(&Trainer::new(CudaContext::default_stream)));
    }

    crate::conformance_suite!(run);

    #[test]
    fn a_further_stream_waits_for_its_batch_and_is_waited_for() {
        run(|trainer| {
            let further = Trainer::new(|context| context.new_stream().unwrap());
            let (stream, mut checks) = (further.0.cu_stream() as usize, Vec::new());
            for batch in loader(trainer, 200, SMALL).epoch() {
                let mut batch = batch.unwrap();
                // SAFETY: the stream outlives the loop.
                unsafe { batch.1.use_on_stream(stream).unwrap() };
                let expected: Vec<_> = batch.indices().iter().map(|&id| id as i64).collect();
                let read = further.read(&batch.1);
                match batch.step() {
                    0 => assert_eq!(read(), expected),
                    _ => checks.push((read, expected)),
                }
            }
            // All that the loader has queued runs first.
            trainer.0.synchronize().unwrap();
            assert_eq!(checks.len(), 49);
            checks.into_iter().for_each(|(read, expected)| assert_eq!(read(), expected));
        });
    }

    #[test]
    #[cfg(feature = "image")]
    fn ready_made_images() {
        run(|trainer| {
            crate::ready_made::images(trainer);
            crate::decoding::a_trainer_far_ahead_of_the_decoder(trainer);
        });
    }
}

mod per_thread_stream {
    use super::*;

    fn run(test: fn(&Trainer)) {
        on_any_gpu(|| test(&Trainer::new(CudaContext::per_thread_stream)));
    }

    crate::conformance_suite!(run);

    #[test]
    fn a_batch_may_be_dropped_on_another_thread() {
        run(|trainer| {
            let mut checks = Vec::new();
            for batch in loader(trainer, 200, SMALL).epoch() {
                let batch = batch.unwrap();
                checks.push(queue_check(trainer, &batch, SMALL));
                std::thread::spawn(|| drop(batch)).join().unwrap();
            }
            assert_eq!(checks.len(), 50);
            checks.into_iter().for_each(|check| check());
        });
    }
}

#[cfg(feature = "cudarc")]
mod created_stream {
    use batchline::device::Device;
    use cudarc::driver::sys::CUresult;

    use super::*;

    fn run(test: fn(&Trainer)) {
        on_any_gpu(|| test(&Trainer::new(|context| context.new_stream().unwrap())));
    }

    crate::conformance_suite!(run);

    #[test]
    #[cfg(feature = "image")]
    fn a_trainer_far_ahead_of_the_decoder() {
        let _watchdog = crate::common::watchdog();
        run(crate::decoding::a_trainer_far_ahead_of_the_decoder);
    }

    #[test]
    fn an_array_can_be_read_back_or_given_to_cudarc() {
        run(|trainer| {
            let mut slices = Vec::new();
            for batch in loader(trainer, 40, SMALL).epoch() {
                let batch = batch.unwrap();
                let expected: Vec<_> = batch.indices().iter().map(|&id| id as i64).collect();
                let ids = batch.into_data().1;
                assert_eq!(ids.to_vec().unwrap(), expected);
                slices.push((ids.into_slice().unwrap(), expected));
            }
            assert_eq!(slices.len(), 10);
            for (slice, expected) in slices {
                assert_eq!(trainer.0.clone_dtoh(&slice).unwrap(), expected);
            }
        });
    }

    /// As a user's `Upload` or wrapping `Device` may do, on the upload thread.
    #[test]
    fn an_array_taken_before_its_fence_waits_for_its_copy() {
        run(|trainer| {
            let mut cuda = trainer.device();
            let mut upload = |x: u32| cuda.upload(Array::from_slice(&[x; 8], &[8]).unwrap());
            assert_eq!(upload(1).unwrap().to_vec().unwrap(), [1; 8]);
            let slice = upload(2).unwrap().into_slice().unwrap();
            assert_eq!(trainer.0.clone_dtoh(&slice).unwrap(), [2; 8]);
            // A batch that fails part-way frees its slices, which must not overtake their copies.
            drop(upload(3).unwrap().into_slice().unwrap());
            trainer.0.synchronize().unwrap();
            cuda.finish().unwrap().wait().unwrap();
            trainer.0.synchronize().unwrap();
        });
    }

    #[test]
    fn an_error_left_on_the_trainers_context_is_no_panic() {
        run(|_| {
            let context = CudaContext::new(0).unwrap();
            let mut cuda = Cuda::on_stream(&context.new_stream().unwrap()).unwrap();
            let array = cuda.upload(Array::from_slice(&[1u8], &[1]).unwrap()).unwrap();
            cuda.finish().unwrap().wait().unwrap();
            context.record_err(CUresult::CUDA_ERROR_INVALID_VALUE.result());
            assert_eq!(array.into_slice().unwrap_err().kind(), ErrorKind::Device);
        });
    }
}

#[test]
fn a_gpu_without_the_stream_ordered_allocator() {
    stand_in::run(&[("STAND_IN_NO_POOLS", "1")], || {
        conformance::changing_shapes(&Trainer::new(CudaContext::default_stream));
    });
}

#[test]
fn copies_start_where_the_collator_wrote_and_never_block_the_trainers_thread() {
    stand_in::run(&[], || {
        let trainer = Trainer::new(CudaContext::default_stream);
        let mut loader = loader(&trainer, 2000, SMALL);
        let mut steps = 0;
        for batch in loader.epoch() {
            let address = batch.unwrap().3;
            steps += u64::from(ask("was_copied_from", address) == 1);
        }
        // The pool may have freed a block by the time that the question is asked.
        assert!(steps > 400, "{steps}");
        assert_eq!(ask("waits_of_this_thread", 0), 0);
        assert_eq!(ask("pageable_uploads", 0), 0);
        // Without pools there would be six for each of the 500 batches.
        assert!(ask("allocations", 0) < 500, "{}", ask("allocations", 0));
    });
}

#[test]
fn no_driver_is_an_error() {
    // SAFETY: this only asks whether the library can be loaded.
    if unsafe { libloading::Library::new("libcuda.so.1") }.is_ok() || cfg!(windows) {
        return eprintln!("skipped: this machine may have a driver");
    }
    let error = Cuda::new(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert!(error.to_string().starts_with("no NVIDIA driver"), "{error}");
}

#[test]
fn no_such_device_is_an_error() {
    on_any_gpu(|| {
        for ordinal in [1000, u32::MAX] {
            let error = Cuda::new(ordinal).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Device);
            assert!(error.to_string().contains(&format!("no CUDA device {ordinal}")), "{error}");
        }
    });
}

fn runs_out_of_memory(limit: &str, action: &str) {
    stand_in::run(&[(limit, "1000000")], || {
        let mut loader = loader(
            &Trainer::new(CudaContext::default_stream),
            40,
            conformance::Stamp { width: 1 << 16, ..SMALL },
        );
        let results: Vec<_> = loader.epoch().into_iter().collect();
        let [Err(error)] = &results[..] else { panic!("{} results", results.len()) };
        assert_eq!(error.kind(), ErrorKind::Device, "{error}");
        assert!(error.to_string().contains(&format!("out of memory while {action}")), "{error}");
    });
}

#[test]
fn no_device_memory_is_an_error() {
    runs_out_of_memory("STAND_IN_DEVICE_BYTES", "allocating 1048576 bytes");
}

#[test]
fn no_pinned_memory_is_an_error() {
    runs_out_of_memory("STAND_IN_PINNED_BYTES", "pinning 1048576 bytes");
}

/// Batches that cost nothing to make, so that only their upload is timed.
struct Blank(usize);

impl Collator<u64> for Blank {
    type Output = Array<u8>;

    fn collate(&self, rows: &mut Rows<'_, u64>) -> Result<Array<u8>, BoxError> {
        rows.collect()?;
        Ok(rows.recycled(&[self.0])?)
    }
}

/// Prints upload bandwidth beside a bare pinned copy's, and how long a trainer waits.
#[test]
fn report() {
    on_any_gpu(|| {
        let (bytes, steps) = if is_real_gpu() { (256 * 3 * 224 * 224, 400) } else { (1 << 16, 20) };
        let Trainer(stream) = Trainer::new(CudaContext::default_stream);
        let gigabytes_per_second =
            |time: Duration| bytes as f64 * f64::from(steps) / time.as_secs_f64() / 1e9;

        // SAFETY: the host memory is written first, and the device memory is never read.
        let (mut host, mut device) = unsafe {
            let host = stream.context().alloc_pinned_with_flags::<u8>(bytes, 0).unwrap();
            (host, stream.alloc::<u8>(bytes).unwrap())
        };
        host.as_mut_slice().unwrap().fill(1);
        let mut bare_copies = || {
            let start = Instant::now();
            (0..steps).for_each(|_| stream.memcpy_htod(&host, &mut device).unwrap());
            stream.synchronize().unwrap();
            start.elapsed()
        };
        let bare = bare_copies().min(bare_copies());

        let blanks = builder(steps.into()).batch_size(1).collate(Blank(bytes));
        let mut loader = blanks.prefetch_to(Cuda::new(0).unwrap()).build().unwrap();
        // Each of these epochs starts with as many batches uploaded as it leaves for the next.
        let mut epoch = |step: Option<Duration>| {
            let (start, mut working, mut batches) = (Instant::now(), Duration::ZERO, 0);
            for batch in loader.epoch() {
                assert_eq!(batch.unwrap().shape(), [bytes]);
                batches += 1;
                if let Some(step) = step {
                    // Waiting for the stream counts a late copy as well as a late batch.
                    stream.synchronize().unwrap();
                    let since = Instant::now();
                    std::thread::sleep(step);
                    working += since.elapsed();
                }
            }
            stream.context().synchronize().unwrap();
            assert_eq!(batches, steps);
            (start.elapsed(), working)
        };
        epoch(None);
        let (ours, _) = epoch(None);
        let (total, working) = epoch(Some(ours.mul_f64(1.25) / steps));

        println!("\n{}, batches of {bytes} bytes", stream.context().name().unwrap());
        println!("bare pinned copy  {:.2} GB/s", gigabytes_per_second(bare));
        println!("batchline         {:.2} GB/s", gigabytes_per_second(ours));
        println!("ratio             {:.3}", bare.div_duration_f64(ours));
        let waited = 100.0 * (1.0 - working.div_duration_f64(total));
        println!("a trainer whose step takes 1.25 uploads waited {waited:.2}% of the time");
    });
}
