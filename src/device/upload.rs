//! From a payload on the host to the same payload on a device.

use std::fmt;

use super::backend::{Device, Fence};
use super::normalize::{Cast, Normalized};
#[cfg(feature = "image")]
use super::undecoded::Undecoded;
use crate::batch::{Element, FloatElement, Ticket, size_class};
use crate::error::catch;
use crate::{Array, BoxError, Error, ErrorKind, Result};

/// A payload that can go to the device `D`.
///
/// Arrays, the ready-made batch types, [`ValidMask`], [`Normalized`] and [`OnHost`] can, and so can
/// tuples, options and vectors of them.
///
/// ```
/// use batchline::device::{Device, Upload, Uploader};
/// use batchline::{Array, Result};
///
/// struct Clips<Samples> {
///     samples: Samples,
///     speakers: Vec<String>,
/// }
///
/// impl<D: Device> Upload<D> for Clips<Array<f32>> {
///     type Output = Clips<D::Array<f32>>;
///
///     fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
///         Ok(Clips { samples: self.samples.upload(to)?, speakers: self.speakers })
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    note = "to prefetch to a device, collate into `Array`s, or implement `Upload` for your payload"
)]
pub trait Upload<D: Device>: Send + 'static {
    /// The payload that the trainer gets.
    type Output: Send + 'static;

    /// Uploads each part in turn. Do not compute on the results here: their copies are only sure
    /// to come before work that is queued after the batch is delivered.
    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output>;

    /// Whether `device` can take such a payload, asked once when the loader is built. A payload
    /// with parts may ask them, to fail then and not at its first batch.
    fn check_device(_device: &mut D) -> Result<(), BoxError>
    where
        Self: Sized,
    {
        Ok(())
    }
}

/// One batch's way to a device. It counts what passes against the loader's memory limit.
pub struct Uploader<'a, D> {
    device: &'a mut D,
    valid: &'a [bool],
    ticket: &'a mut Ticket,
}

impl<D: Device> Uploader<'_, D> {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.ticket.reserve(size_class(bytes)?)
    }

    fn normalize<F: Element>(
        &mut self,
        pixels: Normalized,
        start: impl FnOnce(&mut D, Normalized) -> Result<D::Array<F>, BoxError>,
    ) -> Result<D::Array<F>> {
        let bytes = pixels.pixels().len();
        self.reserve(bytes)?;
        self.reserve(bytes.saturating_mul(size_of::<F>()))?;
        start(self.device, pixels)
            .map_err(|cause| device_error(format!("normalizing {bytes} bytes"), cause))
    }
}

#[cfg(feature = "image")]
impl<D: Device> Uploader<'_, D> {
    pub(crate) fn decode<T: Element>(&mut self, pictures: Undecoded<T>) -> Result<D::Array<T>> {
        let program = &pictures.program;
        let pixels =
            program.shape.iter().fold(size_of::<T>(), |bytes, &len| bytes.saturating_mul(len));
        for bytes in [program.rows.len(), program.table.len(), program.scratch_bytes, pixels] {
            self.reserve(bytes)?;
        }
        self.device.decode(pictures).map_err(|cause| device_error("decoding on the device", cause))
    }
}

impl<D> fmt::Debug for Uploader<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Uploader").field("rows", &self.valid.len()).finish_non_exhaustive()
    }
}

fn device_error(action: impl Into<String>, cause: BoxError) -> Error {
    let kind = cause.downcast_ref::<Error>().map_or(ErrorKind::Device, Error::kind);
    Error::new(kind, action).with_source(cause)
}

pub(crate) fn check_device<D: Device, P: Upload<D>>(device: &mut D) -> Result<()> {
    catch(|| P::check_device(device)).map_err(|cause| device_error("checking the device", cause))
}

/// Uploads `payload`, and returns the step that hands it over on the trainer's thread.
pub(crate) fn upload_batch<D: Device, P: Upload<D>>(
    device: &mut D,
    payload: P,
    valid: &[bool],
    ticket: &mut Ticket,
) -> Result<impl FnOnce() -> Result<P::Output> + Send + 'static + use<D, P>> {
    let output = catch(|| Ok(payload.upload(&mut Uploader { device, valid, ticket })));
    let fence = catch(|| device.finish());
    let output = output.map_err(|cause| device_error("uploading", cause))??;
    let fence: Fence = fence.map_err(|cause| device_error("finishing an upload", cause))?;
    Ok(move || {
        catch(|| fence.wait()).map_err(|cause| device_error("waiting for an upload", cause))?;
        Ok(output)
    })
}

impl<D: Device, T: Element> Upload<D> for Array<T> {
    type Output = D::Array<T>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        let bytes = self.as_bytes().len();
        to.reserve(bytes)?;
        (to.device.upload(self))
            .map_err(|cause| device_error(format!("uploading {bytes} bytes"), cause))
    }
}

impl<D: Device> Upload<D> for Normalized {
    type Output = D::Array<f32>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        to.normalize::<f32>(self, D::normalize)
    }
}

impl<D: Device, F: FloatElement> Upload<D> for Cast<Normalized, F> {
    type Output = D::Array<F>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        to.normalize::<F>(self.inner, D::normalize_as::<F>)
    }
}

/// A part of a payload that arrives as the batch's validity mask: a `u8` for each row, 1 if the
/// row counts and 0 if it only fills up.
#[derive(Clone, Copy, Debug, Default)]
pub struct ValidMask;

impl<D: Device> Upload<D> for ValidMask {
    type Output = D::Array<u8>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        Array::<u8>::from_slice(bytemuck::cast_slice(to.valid), &[to.valid.len()])?.upload(to)
    }
}

/// A part of a payload that stays on the host and arrives as it is, such as file names.
#[derive(Clone, Copy, Debug, Default)]
pub struct OnHost<T>(pub T);

impl<D: Device, T: Send + 'static> Upload<D> for OnHost<T> {
    type Output = T;

    fn upload(self, _: &mut Uploader<'_, D>) -> Result<T> {
        Ok(self.0)
    }
}

impl<D: Device, P: Upload<D>> Upload<D> for Option<P> {
    type Output = Option<P::Output>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        self.map(|part| part.upload(to)).transpose()
    }

    fn check_device(device: &mut D) -> Result<(), BoxError> {
        P::check_device(device)
    }
}

impl<D: Device, P: Upload<D>> Upload<D> for Vec<P> {
    type Output = Vec<P::Output>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        self.into_iter().map(|part| part.upload(to)).collect()
    }

    fn check_device(device: &mut D) -> Result<(), BoxError> {
        P::check_device(device)
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),+))+) => {$(
        impl<D: Device, $($part: Upload<D>),+> Upload<D> for ($($part,)+) {
            type Output = ($($part::Output,)+);

            fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
                Ok(($(self.$at.upload(to)?,)+))
            }

            fn check_device(device: &mut D) -> Result<(), BoxError> {
                $($part::check_device(device)?;)+
                Ok(())
            }
        }
    )+};
}

tuples! {
    (P0 0)
    (P0 0, P1 1)
    (P0 0, P1 1, P2 2)
    (P0 0, P1 1, P2 2, P3 3)
    (P0 0, P1 1, P2 2, P3 3, P4 4)
    (P0 0, P1 1, P2 2, P3 3, P4 4, P5 5)
}
