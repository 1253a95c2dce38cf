//! Arrays as candle tensors.

use std::mem;

use candle_core::{DType as CandleType, Tensor};

#[cfg(feature = "candle-cuda")]
use super::candle_cuda::CudaTensors;
use crate::batch::{DType, Element, FloatElement, Lease};
#[cfg(feature = "candle-cuda")]
use crate::device::PinnedMemory;
use crate::device::{Device, Fence, Normalized};
use crate::{Array, BoxError, Error, Result};

/// A candle device, for a loader's `prefetch_to`: every array arrives as a [`Tensor`] on it.
///
/// candle lacks three element types, so `i8` arrives as `i16`, `u16` as `u32` and `u64` as `i64`.
/// See also [`widen_integers`](Self::widen_integers).
#[derive(Debug)]
pub struct Candle {
    device: candle_core::Device,
    widens: bool,
    has_warned: bool,
    #[cfg(feature = "candle-cuda")]
    cuda: Option<CudaTensors>,
}

impl Candle {
    /// Uploads to `device`, which must be the model's own or a clone of it.
    pub fn new(device: &candle_core::Device) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            widens: false,
            has_warned: false,
            #[cfg(feature = "candle-cuda")]
            cuda: match device {
                candle_core::Device::Cuda(gpu) => Some(CudaTensors::new(gpu)?),
                _ => None,
            },
        })
    }

    /// Makes `i8`, `i16` and `i32` arrive as `i64`; off by default. candle cannot index with the
    /// narrower types, and on CUDA it cannot even cast them.
    #[must_use]
    pub fn widen_integers(mut self, widen: bool) -> Self {
        self.widens = widen;
        self
    }

    fn warn_if_unusable(&mut self, dtype: DType) {
        let is_narrow = matches!(dtype, DType::I8 | DType::I16 | DType::I32) && !self.widens;
        if is_narrow && self.device.is_cuda() && !mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "an array of {dtype:?} arrives as a type that candle can neither cast nor index \
                 with on CUDA; `Candle::widen_integers(true)` makes it i64"
            );
        }
    }

    fn upload_as<T: Element>(
        &mut self,
        array: Array<T>,
        dtype: CandleType,
    ) -> Result<Tensor, BoxError> {
        #[cfg(feature = "candle-cuda")]
        if let Some(cuda) = &mut self.cuda {
            return cuda.upload(array);
        }
        // A tensor must own a `Vec`, so on the CPU this one copy cannot be avoided.
        Ok(Tensor::from_raw_buffer(array.as_bytes(), dtype, array.shape(), &self.device)?)
    }
}

/// Converts `array`, whose elements are of type `Narrow`, to a type that candle has.
fn widen<Narrow: Element, Wide: Element + TryFrom<Narrow>>(
    array: &Array<impl Element>,
) -> Result<Array<Wide>> {
    let mut widened = Array::new(array.shape(), Lease::unpooled)?;
    for (wide, &narrow) in
        widened.iter_mut().zip(bytemuck::cast_slice::<u8, Narrow>(array.as_bytes()))
    {
        *wide = Wide::try_from(narrow).map_err(|_| {
            Error::data(format!("{narrow:?} does not fit candle's {:?}", Wide::DTYPE))
        })?;
    }
    Ok(widened)
}

impl Device for Candle {
    type Array<T: Element> = Tensor;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Tensor, BoxError> {
        self.warn_if_unusable(T::DTYPE);
        match T::DTYPE {
            DType::I8 if self.widens => self.upload(widen::<i8, i64>(&array)?),
            DType::I16 if self.widens => self.upload(widen::<i16, i64>(&array)?),
            DType::I32 if self.widens => self.upload(widen::<i32, i64>(&array)?),
            DType::U8 => self.upload_as(array, CandleType::U8),
            DType::I16 => self.upload_as(array, CandleType::I16),
            DType::U32 => self.upload_as(array, CandleType::U32),
            DType::I32 => self.upload_as(array, CandleType::I32),
            DType::I64 => self.upload_as(array, CandleType::I64),
            DType::F32 => self.upload_as(array, CandleType::F32),
            DType::F64 => self.upload_as(array, CandleType::F64),
            DType::F16 => self.upload_as(array, CandleType::F16),
            DType::BF16 => self.upload_as(array, CandleType::BF16),
            DType::I8 => self.upload_as(widen::<i8, i16>(&array)?, CandleType::I16),
            DType::U16 => self.upload_as(widen::<u16, u32>(&array)?, CandleType::U32),
            DType::U64 => self.upload_as(widen::<u64, i64>(&array)?, CandleType::I64),
        }
    }

    fn normalize(&mut self, pixels: Normalized) -> Result<Tensor, BoxError> {
        self.normalize_as::<f32>(pixels)
    }

    fn normalize_as<F: FloatElement>(&mut self, pixels: Normalized) -> Result<Tensor, BoxError> {
        #[cfg(feature = "candle-cuda")]
        if let Some(cuda) = &mut self.cuda {
            return cuda.normalize_as::<F>(pixels);
        }
        let mut shape = vec![1; pixels.pixels().shape().len()];
        shape[pixels.axis()] = pixels.coefficients().len();
        let [scale, bias] = [0, 1].map(|part| {
            let values = pixels.coefficients().iter().map(|pair| pair[part]).collect();
            Tensor::from_vec(values, shape.as_slice(), &self.device)
        });
        let floats = self.upload(pixels.into_pixels())?.to_dtype(CandleType::F32)?;
        let dtype = match F::DTYPE {
            DType::F16 => CandleType::F16,
            DType::BF16 => CandleType::BF16,
            _ => CandleType::F32,
        };
        Ok(floats.broadcast_mul(&scale?)?.broadcast_add(&bias?)?.to_dtype(dtype)?)
    }

    #[cfg(all(feature = "candle-cuda", feature = "image"))]
    fn decode<T: Element>(
        &mut self,
        pictures: crate::device::Undecoded<T>,
    ) -> Result<Tensor, BoxError> {
        match &mut self.cuda {
            Some(cuda) => cuda.decode(pictures),
            None => Err(pictures.refuse().into()),
        }
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        #[cfg(feature = "candle-cuda")]
        if let Some(cuda) = &mut self.cuda {
            return cuda.finish();
        }
        // candle queued the copies on this thread's stream, which the trainer's does not wait for.
        if self.device.is_cuda() {
            self.device.synchronize()?;
        }
        Ok(Fence::default())
    }

    #[cfg(feature = "candle-cuda")]
    fn pinned_memory(&self) -> Option<PinnedMemory> {
        self.cuda.as_ref()?.pinned_memory()
    }
}
