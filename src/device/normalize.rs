//! Pixels that travel as bytes and arrive as floats.

use std::sync::Arc;

use crate::batch::Lease;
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
        let mut floats = Array::new(self.pixels.shape(), Lease::unpooled)?;
        let runs = floats.chunks_mut(self.run_length()).zip(self.pixels.chunks(self.run_length()));
        for ((floats, bytes), [scale, bias]) in runs.zip(self.coefficients().iter().cycle()) {
            for (float, &byte) in floats.iter_mut().zip(bytes) {
                *float = f32::from(byte) * scale + bias;
            }
        }
        Ok(floats)
    }
}
