//! A driver call that fails is blamed for itself, and never costs a wait.

use batchline::device::{Cuda, CudaArray, Device, Fence};
use batchline::{Array, ErrorKind};

use crate::recorder::traced;
use crate::stand_in;

/// Large enough that the pools keep only two.
const LEN: usize = 1 << 16;

fn batch(cuda: &mut Cuda, value: u8) -> (CudaArray<u8>, Fence) {
    let array = cuda.upload(Array::from_slice(&[value; LEN], &[LEN]).unwrap()).unwrap();
    (array, cuda.finish().unwrap())
}

#[test]
fn a_failed_free_is_a_warning_and_not_the_next_uploads_error() {
    let _watchdog = crate::common::watchdog();
    stand_in::run(&[("STAND_IN_REFUSE_FREES", "1")], || {
        let mut cuda = Cuda::new(0).unwrap();
        let ((), log) = traced(|| {
            for (array, fence) in [1, 2, 3, 4].map(|value| batch(&mut cuda, value)) {
                array.to_vec().unwrap();
                fence.wait().unwrap();
            }
        });
        assert_eq!(batch(&mut cuda, 5).0.to_vec().unwrap(), [5; LEN]);
        for action in ["freeing pinned memory", "freeing memory on the GPU"] {
            assert!(log.contains(action), "{log}");
        }
    });
}

#[test]
fn a_refused_wait_is_an_error_and_its_pinned_memory_is_not_refilled() {
    let _watchdog = crate::common::watchdog();
    stand_in::run(&[("STAND_IN_REFUSE_EVENT_WAITS", "1")], || {
        let mut cuda = Cuda::new(0).unwrap();
        let [first, _second] = [1, 2].map(|value| {
            let (array, fence) = batch(&mut cuda, value);
            fence.wait().unwrap();
            array
        });
        let finished = cuda.finish();
        cuda.upload(Array::from_slice(&[3u8; LEN], &[LEN]).unwrap()).unwrap();
        assert!(first.to_vec().unwrap() == [1; LEN], "the first batch was overwritten");
        let error = finished.unwrap_err().downcast::<batchline::Error>().unwrap();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains("waiting for a copy"), "{error}");
    });
}

#[test]
#[cfg(feature = "cudarc")]
fn an_error_that_the_trainers_drops_left_stays_the_trainers() {
    use cudarc::driver::CudaContext;
    use cudarc::driver::sys::CUresult;

    let _watchdog = crate::common::watchdog();
    stand_in::run(&[], || {
        let context = CudaContext::new(0).unwrap();
        let mut cuda = Cuda::on_stream(&context.new_stream().unwrap()).unwrap();
        let leave_error = || context.record_err(CUresult::CUDA_ERROR_INVALID_VALUE.result());
        leave_error();
        let (array, fence) = batch(&mut cuda, 1);
        fence.wait().unwrap();
        assert!(context.check_err().is_err());
        assert_eq!(array.to_vec().unwrap(), [1; LEN]);
        leave_error();
        let error = array.to_vec().unwrap_err().to_string();
        assert!(error.contains("an earlier drop"), "{error}");
    });
}
