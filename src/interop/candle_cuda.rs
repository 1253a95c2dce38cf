//! Uploaded CUDA memory as candle tensors, with no copy.

use std::mem;

use candle_core::op::BackpropOp;
use candle_core::{CudaDevice, CudaStorage, Storage, Tensor};

use crate::batch::{DType, Element, FloatElement, bf16, f16};
#[cfg(feature = "image")]
use crate::device::Undecoded;
use crate::device::{Cuda, CudaArray, Device, Fence, Normalized, PinnedMemory};
use crate::{Array, BoxError, Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct CudaTensors {
    cuda: Cuda,
    gpu: CudaDevice,
    this_batch: Vec<Tensor>,
}

/// candle frees a tensor on the trainer's stream. Even in a batch that is given up, that stream
/// must first wait for the copy, so the fence is dropped before the tensors.
struct Guarded {
    fence: Fence,
    _tensors: Vec<Tensor>,
}

impl Guarded {
    fn wait(self) -> Result<(), BoxError> {
        self.fence.wait()
    }
}

impl CudaTensors {
    pub(super) fn new(gpu: &CudaDevice) -> Result<Self> {
        let cuda = Cuda::on_stream(&gpu.cuda_stream())?;
        Ok(Self { cuda, gpu: gpu.clone(), this_batch: Vec::new() })
    }

    fn wrap<T: Element>(&mut self, array: CudaArray<T>) -> Result<Tensor> {
        let (shape, gpu) = (array.shape().to_vec(), self.gpu.clone());
        let storage = match T::DTYPE {
            DType::U8 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<u8>(), gpu),
            DType::I16 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<i16>(), gpu),
            DType::U32 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<u32>(), gpu),
            DType::I32 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<i32>(), gpu),
            DType::I64 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<i64>(), gpu),
            DType::F32 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<f32>(), gpu),
            DType::F64 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<f64>(), gpu),
            DType::F16 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<f16>(), gpu),
            DType::BF16 => CudaStorage::wrap_cuda_slice(array.into_slice_of::<bf16>(), gpu),
            other => {
                return Err(Error::new(ErrorKind::Unsupported, format!("candle has no {other:?}")));
            }
        };
        let tensor = Tensor::from_storage(Storage::Cuda(storage), shape, BackpropOp::none(), false);
        self.this_batch.push(tensor.clone());
        Ok(tensor)
    }
}

impl Device for CudaTensors {
    type Array<T: Element> = Tensor;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Tensor, BoxError> {
        let uploaded = self.cuda.upload(array)?;
        Ok(self.wrap(uploaded)?)
    }

    fn normalize_as<F: FloatElement>(&mut self, pixels: Normalized) -> Result<Tensor, BoxError> {
        let uploaded = self.cuda.normalize_as::<F>(pixels)?;
        Ok(self.wrap(uploaded)?)
    }

    #[cfg(feature = "image")]
    fn decode<T: Element>(&mut self, pictures: Undecoded<T>) -> Result<Tensor, BoxError> {
        let decoded = self.cuda.decode(pictures)?;
        Ok(self.wrap(decoded)?)
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        let fence = self.cuda.finish()?;
        let guarded = Guarded { fence, _tensors: mem::take(&mut self.this_batch) };
        Ok(Fence::new(move || guarded.wait()))
    }

    fn pinned_memory(&self) -> Option<PinnedMemory> {
        self.cuda.pinned_memory()
    }
}
