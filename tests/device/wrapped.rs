//! A user's device around `Cuda`, on the stand-in driver.

use batchline::batch::Element;
use batchline::device::{Cuda, CudaArray, Device, Fence, PinnedMemory};
use batchline::{Array, BoxError};

use crate::conformance::{SMALL, Stamp, builder};
use crate::recorder::traced;
use crate::stand_in::{self, ask};

/// Batches of 1 MiB.
const LARGE: Stamp = Stamp { width: 1 << 16, ..SMALL };
const ADVICE: &str = "must forward `Device::pinned_memory`";

struct Wrapper {
    cuda: Cuda,
    forwards: bool,
}

impl Device for Wrapper {
    type Array<T: Element> = CudaArray<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<CudaArray<T>, BoxError> {
        self.cuda.upload(array)
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        self.cuda.finish()
    }

    fn pinned_memory(&self) -> Option<PinnedMemory> {
        self.cuda.pinned_memory().filter(|_| self.forwards)
    }
}

/// Whether any batch was copied from where it was written, and how often the advice was given.
fn epoch(stamp: Stamp, forwards: bool) -> (bool, usize) {
    let (is_direct, log) = traced(|| {
        let device = Wrapper { cuda: Cuda::new(0).unwrap(), forwards };
        let mut loader = builder(24).collate(stamp).prefetch_to(device).build().unwrap();
        let batches = loader.epoch().into_iter().map(Result::unwrap);
        batches.filter(|batch| ask("was_copied_from", batch.3) == 1).count() > 0
    });
    (is_direct, log.matches(ADVICE).count())
}

#[test]
fn a_wrapper_that_forwards_keeps_pinned_memory() {
    let _watchdog = crate::common::watchdog();
    stand_in::run(&[], || assert_eq!(epoch(LARGE, true), (true, 0)));
}

#[test]
fn a_wrapper_that_does_not_is_told_once_if_its_arrays_are_large() {
    let _watchdog = crate::common::watchdog();
    stand_in::run(&[], || {
        assert_eq!(epoch(LARGE, false).1, 1);
        assert_eq!(epoch(SMALL, false).1, 0);
    });
}

#[test]
fn an_array_that_no_loader_made_is_no_wrappers_fault() {
    let _watchdog = crate::common::watchdog();
    stand_in::run(&[], || {
        let array = Array::from_slice(&vec![7u8; 2 << 20], &[2 << 20]).unwrap();
        let (uploaded, log) = traced(|| Cuda::new(0).unwrap().upload(array).unwrap());
        assert_eq!(uploaded.to_vec().unwrap()[0], 7);
        assert!(!log.contains(ADVICE), "{log}");
    });
}
