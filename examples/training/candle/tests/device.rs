//! The device conformance suite on candle, on the GPU if the `cuda` feature is on.

#[path = "../../../../tests/common/mod.rs"]
mod common;
#[path = "../../../../tests/device/conformance.rs"]
mod conformance;
#[path = "../../../../tests/common/recorder.rs"]
mod recorder;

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

/// Uploads the same ids as each narrow signed type.
fn narrow_ids(mut candle: Candle) -> [Result<Tensor, batchline::BoxError>; 3] {
    [
        candle.upload(Array::from_slice(&[2i8, 0, -1], &[3]).unwrap()),
        candle.upload(Array::from_slice(&[2i16, 0, -1], &[3]).unwrap()),
        candle.upload(Array::from_slice(&[2i32, 0, -1], &[3]).unwrap()),
    ]
}

#[test]
fn widened_integers_can_index() {
    let device = candle_core::Device::cuda_if_available(0).unwrap();
    let table = Tensor::new(&[10f32, 11.0, 12.0], &device).unwrap();
    for ids in narrow_ids(Candle::new(&device).unwrap().widen_integers(true)).map(Result::unwrap) {
        let rows = table.index_select(&ids.narrow(0, 0, 2).unwrap(), 0).unwrap();
        assert_eq!(rows.to_vec1::<f32>().unwrap(), [12.0, 10.0]);
        assert_eq!(ids.to_vec1::<i64>().unwrap(), [2, 0, -1]);
    }
}

#[test]
fn narrow_integers_on_cuda_give_one_warning_that_names_the_setting() {
    #[cfg(feature = "cuda")]
    let gpu = candle_core::Device::new_cuda(0).unwrap();
    // candle's placeholder refuses every upload, which comes after the warning.
    #[cfg(not(feature = "cuda"))]
    let gpu = candle_core::Device::Cuda(candle_core::CudaDevice);
    let warnings = |device, widen| {
        let candle = Candle::new(device).unwrap().widen_integers(widen);
        recorder::traced(|| narrow_ids(candle)).1.matches("`Candle::widen_integers(true)`").count()
    };
    assert_eq!(warnings(&gpu, false), 1);
    assert_eq!(warnings(&gpu, true), 0);
    assert_eq!(warnings(&candle_core::Device::Cpu, false), 0);
}
