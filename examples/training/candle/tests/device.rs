//! The device conformance suite on candle, on the GPU if the `cuda` feature is on.

#[path = "../../../../tests/common/mod.rs"]
mod common;
#[path = "../../../../tests/device/conformance.rs"]
mod conformance;

use batchline::Array;
use batchline::batch::{Element, bf16, f16};
use batchline::device::Device;
use batchline::interop::Candle;
use candle_core::{DType, Tensor};
use conformance::{Backend, Pending};

struct Trainer(candle_core::Device);

impl Backend for Trainer {
    type Device = Candle;

    fn device(&self) -> Candle {
        Candle::new(&self.0).unwrap()
    }

    fn shape<T: Element>(tensor: &Tensor) -> Vec<usize> {
        tensor.dims().to_vec()
    }

    fn read<T: Element>(&self, tensor: &Tensor) -> Pending<T> {
        assert!(tensor.device().same_device(&self.0));
        let copy = tensor.copy().unwrap();
        Box::new(move || {
            let mut bytes = Vec::new();
            copy.write_bytes(&mut bytes).unwrap();
            bytemuck::pod_collect_to_vec(&bytes)
        })
    }
}

fn run(test: fn(&Trainer)) {
    test(&Trainer(candle_core::Device::cuda_if_available(0).unwrap()));
}

conformance_suite!(run);

#[test]
fn element_types_that_candle_lacks_are_widened() {
    fn upload<T: Element>(value: T) -> Result<Tensor, batchline::BoxError> {
        Candle::new(&candle_core::Device::Cpu)?.upload(Array::from_slice(&[value], &[1])?)
    }

    assert_eq!(upload(-128i8).unwrap().to_vec1::<i16>().unwrap(), [-128]);
    assert_eq!(upload(u16::MAX).unwrap().to_vec1::<u32>().unwrap(), [65_535]);
    assert_eq!(upload(1u64 << 62).unwrap().to_vec1::<i64>().unwrap(), [1 << 62]);
    assert!(upload(u64::MAX).unwrap_err().to_string().contains("does not fit"));
    let kept = [upload(1i16), upload(1i32), upload(1f64)].map(|tensor| tensor.unwrap().dtype());
    assert_eq!(kept, [DType::I16, DType::I32, DType::F64]);
    let halves = [upload(bf16::ONE), upload(f16::ONE)].map(|tensor| tensor.unwrap().dtype());
    assert_eq!(halves, [DType::BF16, DType::F16]);
}
