//! A loader beside a trainer that captures a CUDA graph, on the stand-in driver.

use batchline::batch::{Rows, bf16};
use batchline::device::{Cast, Cuda, Device, Normalization, Normalized};
use batchline::{Array, BoxError, Collator};
use cudarc::driver::sys::CUresult;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL as GLOBAL;
use cudarc::driver::{CudaContext, DriverError, result};

use crate::conformance::{Stamp, builder};
use crate::stand_in;

/// Runs `work` while this thread captures a stream of its own in global mode.
fn capture(work: impl FnOnce(&CudaContext)) -> Result<(), DriverError> {
    let context = CudaContext::new(0).unwrap();
    let stream = context.new_stream().unwrap();
    stream.begin_capture(GLOBAL).unwrap();
    work(&context);
    // SAFETY: the stream is capturing, and the stand-in makes no graph to free.
    unsafe { result::stream::end_capture(stream.cu_stream()) }.map(drop)
}

/// Stamps of changing size, so that buffers are freed, and pixels, so that a kernel is loaded.
struct Everything;

impl Collator<u64> for Everything {
    type Output = (<Stamp as Collator<u64>>::Output, Cast<Normalized, bf16>);

    fn collate(&self, rows: &mut Rows<'_, u64>) -> Result<Self::Output, BoxError> {
        let pixels = Normalization::new(&[0.5], &[0.5])?.apply(rows.zeros(&[1, 8])?, 0)?;
        Ok((Stamp { width: 2000, changes: true }.collate(rows)?, pixels.dtype()))
    }
}

fn a_capture_holds_through_a_loaders_whole_life(settings: &[(&str, &str)]) {
    let _watchdog = crate::common::watchdog();
    stand_in::run(settings, || {
        let held = capture(|_| {
            let to_gpu = builder(200).collate(Everything).prefetch_to(Cuda::new(0).unwrap());
            let mut loader = to_gpu.build().unwrap();
            assert_eq!(loader.epoch().into_iter().map(Result::unwrap).count(), 50);
            let kept = loader.epoch().into_iter().next().unwrap().unwrap();
            drop(loader);
            assert_eq!(kept.1.to_vec().unwrap(), [bf16::NEG_ONE; 8]);
            // A device that is dropped in the middle of a batch waits for its copies.
            Cuda::new(0).unwrap().upload(Array::from_slice(&[1u8], &[1]).unwrap()).unwrap();
        });
        assert_eq!(held, Ok(()));
    });
}

#[test]
fn a_loader_leaves_a_capture_alone() {
    a_capture_holds_through_a_loaders_whole_life(&[]);
}

#[test]
fn so_it_does_without_the_stream_ordered_allocator() {
    a_capture_holds_through_a_loaders_whole_life(&[("STAND_IN_NO_POOLS", "1")]);
}

#[test]
fn the_trainers_own_unsafe_call_is_still_caught_afterwards() {
    let _watchdog = crate::common::watchdog();
    stand_in::run(&[], || {
        let held = capture(|context| {
            let mut cuda = Cuda::new(0).unwrap();
            cuda.upload(Array::from_slice(&[1u8], &[1]).unwrap()).unwrap();
            cuda.finish().unwrap().wait().unwrap();
            drop(cuda);
            assert_eq!(
                context.synchronize().unwrap_err().0,
                CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
            );
        });
        assert_eq!(held.unwrap_err().0, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    });
}
