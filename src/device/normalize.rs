//! Pixels that travel as bytes and arrive as floats.

use std::array::from_fn;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::batch::{Element, FloatElement, Lease};
use crate::{Array, Error, Result};

/// The map from a byte `x` of channel `c` to `(x / 255 - mean[c]) / std[c]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalization {
    coefficients: Arc<[[f32; 2]]>,
}

impl Normalization {
    /// Takes a mean and a standard deviation for each channel, on the scale of 0 to 1.
    pub fn new(mean: &[f32], std: &[f32]) -> Result<Self> {
        let coefficients: Arc<[_]> =
            mean.iter().zip(std).map(|(mean, std)| [1.0 / (255.0 * std), -mean / std]).collect();
        let is_usable =
            |&[scale, bias]: &[f32; 2]| scale.is_normal() && scale > 0.0 && bias.is_finite();
        if mean.is_empty() || mean.len() != std.len() || !coefficients.iter().all(is_usable) {
            return Err(Error::config(format!(
                "each channel needs a finite mean and a positive std, not {mean:?} and {std:?}"
            )));
        }
        Ok(Self { coefficients })
    }

    /// Marks `pixels`, whose channels lie along `axis`, to be normalized when they are uploaded.
    pub fn apply(&self, pixels: Array<u8>, axis: usize) -> Result<Normalized> {
        let channels = self.coefficients.len();
        if pixels.shape().get(axis) != Some(&channels) {
            let shape = pixels.shape();
            return Err(Error::config(format!(
                "axis {axis} of the shape {shape:?} does not have {channels} channels"
            )));
        }
        Ok(Normalized { pixels, axis, normalization: self.clone() })
    }
}

/// A part of a payload that is uploaded as `u8` and arrives as `f32` of the same shape.
#[derive(Debug)]
pub struct Normalized {
    pixels: Array<u8>,
    axis: usize,
    normalization: Normalization,
}

impl Normalized {
    /// Makes it arrive as [`bf16`](crate::batch::bf16) or [`f16`](struct@crate::batch::f16).
    pub fn dtype<F: FloatElement>(self) -> Cast<Self, F> {
        Cast::new(self)
    }

    /// The bytes.
    pub fn pixels(&self) -> &Array<u8> {
        &self.pixels
    }

    /// The bytes, to keep until a copy has read them.
    pub fn into_pixels(self) -> Array<u8> {
        self.pixels
    }

    /// The axis along which the channels lie.
    pub fn axis(&self) -> usize {
        self.axis
    }

    /// Each channel's `[scale, bias]`: a byte `x` becomes `x * scale + bias`.
    pub fn coefficients(&self) -> &[[f32; 2]] {
        &self.normalization.coefficients
    }

    /// How many neighbouring elements share a channel.
    pub(super) fn run_length(&self) -> usize {
        self.pixels.shape()[self.axis + 1..].iter().product::<usize>().max(1)
    }

    /// The floats, worked out on the host.
    pub fn to_array(&self) -> Result<Array<f32>> {
        self.map(self.coefficients(), |[scale, bias], byte| f32::from(byte) * scale + bias)
    }

    /// [`to_array`](Self::to_array), rounded. A table spares rounding each element.
    pub(super) fn to_array_of<F: FloatElement>(&self) -> Result<Array<F>> {
        let mut tables = vec![[F::default(); 256]; self.coefficients().len()];
        for (table, [scale, bias]) in tables.iter_mut().zip(self.coefficients()) {
            F::round_all(&from_fn::<_, 256, _>(|byte| byte as f32 * scale + bias), table);
        }
        self.map(&tables, |table, byte| table[usize::from(byte)])
    }

    /// Converts each byte, given its channel's entry of `channels`.
    fn map<C, T: Element>(
        &self,
        channels: &[C],
        convert: impl Fn(&C, u8) -> T,
    ) -> Result<Array<T>> {
        let mut floats = Array::new(self.pixels.shape(), Lease::unpooled)?;
        let runs = floats.chunks_mut(self.run_length()).zip(self.pixels.chunks(self.run_length()));
        for ((floats, bytes), channel) in runs.zip(channels.iter().cycle()) {
            for (float, &byte) in floats.iter_mut().zip(bytes) {
                *float = convert(channel, byte);
            }
        }
        Ok(floats)
    }
}

/// A payload, or its collator, whose normalized pixels arrive as `F` instead of `f32`; see
/// [`Normalized::dtype`].
#[derive(Clone, Debug)]
pub struct Cast<P, F> {
    pub(crate) inner: P,
    element: PhantomData<F>,
}

impl<P, F> Cast<P, F> {
    pub(crate) fn new(inner: P) -> Self {
        Self { inner, element: PhantomData }
    }
}
