//! An array's memory, on the host or on a GPU, whatever the type of its elements.

use batchline::batch::Element;
use batchline::device::{Cuda, CudaArray, Upload, Uploader};
use batchline::{Array, Result};

use super::kind::Kind;

pub trait Memory: Send {
    /// Python may write there too.
    fn address(&mut self) -> u64;

    fn is_on_gpu(&self) -> bool {
        false
    }

    fn upload(self: Box<Self>, to: &mut Uploader<'_, Cuda>) -> Result<Box<dyn Memory>>;

    fn copy_to_host(&self) -> Result<Box<dyn Memory>>;

    /// Readies the memory for the consumer's CUDA stream, as DLPack numbers them.
    fn use_on_stream(&mut self, _stream: isize) -> Result<()> {
        Ok(())
    }
}

impl<T: Element> Memory for Array<T> {
    fn address(&mut self) -> u64 {
        self.as_mut_ptr().expose_provenance() as u64
    }

    fn upload(self: Box<Self>, to: &mut Uploader<'_, Cuda>) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Upload::upload(*self, to)?))
    }

    fn copy_to_host(&self) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Array::from_slice(self, self.shape())?))
    }
}

impl<T: Element> Memory for CudaArray<T> {
    fn address(&mut self) -> u64 {
        self.device_ptr()
    }

    fn is_on_gpu(&self) -> bool {
        true
    }

    fn upload(self: Box<Self>, _: &mut Uploader<'_, Cuda>) -> Result<Box<dyn Memory>> {
        Ok(self)
    }

    fn copy_to_host(&self) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Array::from_slice(&self.to_vec()?, self.shape())?))
    }

    #[allow(unsafe_code, reason = "DLPack passes a stream as a number")]
    fn use_on_stream(&mut self, stream: isize) -> Result<()> {
        match stream {
            // No waiting is wanted, or it is a default stream, which is the loader's trainer's.
            ..=2 => Ok(()),
            // SAFETY: the consumer vouches for its stream.
            handle => unsafe { CudaArray::use_on_stream(self, handle as usize) },
        }
    }
}

/// Memory, and how to read it.
pub struct Tensor {
    pub memory: Box<dyn Memory>,
    pub kind: Kind,
    pub shape: Vec<usize>,
}

impl<T: Element> From<Array<T>> for Tensor {
    fn from(array: Array<T>) -> Self {
        Self { kind: Kind::of(T::DTYPE), shape: array.shape().into(), memory: Box::new(array) }
    }
}

impl<T: Element> From<CudaArray<T>> for Tensor {
    fn from(array: CudaArray<T>) -> Self {
        Self { kind: Kind::of(T::DTYPE), shape: array.shape().into(), memory: Box::new(array) }
    }
}
