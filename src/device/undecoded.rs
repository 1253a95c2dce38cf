//! Pictures that travel as JPEG and arrive as pixels.

use std::fmt;
use std::marker::PhantomData;

use crate::batch::Element;
use crate::picture::Program;
use crate::{Error, ErrorKind, Result};

/// Makes a small batch of `f32`, and the values that the host renders of it.
pub(crate) type Trial = fn() -> Result<(Program, Vec<f32>)>;

/// A batch's pixels of type `T`, still to be decoded. A device that wraps `Cuda` passes
/// them on in [`Device::decode`](super::Device::decode).
pub struct Undecoded<T> {
    pub(super) program: Program,
    /// For a device to check itself by, before it decodes anything else.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(super) trial: Trial,
    element: PhantomData<T>,
}

impl<T: Element> Undecoded<T> {
    pub(crate) fn new(program: Program, trial: Trial) -> Self {
        Self { program, trial, element: PhantomData }
    }

    /// The error of a device that cannot decode.
    pub(crate) fn refuse(self) -> Error {
        let message = "this device cannot decode pictures: `decode_on_device` needs `Cuda`, `Candle` with the feature `candle-cuda`, or a device that forwards `Device::decode` to one of them";
        Error::new(ErrorKind::Unsupported, message)
    }
}

impl<T: Element> fmt::Debug for Undecoded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Undecoded<{:?}>{:?}", T::DTYPE, self.program.shape)
    }
}
