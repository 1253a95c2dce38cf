//! How the text batches go to a device.

use std::fmt;

use super::{PackedBatch, PaddedBatch, Token, TokenBatch};
use crate::Result;
use crate::device::{Device, Upload, Uploader, ValidMask};

// An array of another element type would narrow the bounds under which these batches are `Sync`.
macro_rules! on_device {
    ($($host:ident => $device:ident { $($field:ident: $element:ty),+; $($extra:ident),+ })+) => {$(
        #[doc = concat!("A [`", stringify!($host), "`] on the device `D`.")]
        #[non_exhaustive]
        pub struct $device<D: Device, T: Token> {
            $(
                #[doc = concat!("See [`", stringify!($host), "::", stringify!($field), "`].")]
                pub $field: D::Array<$element>,
            )+
            $(
                #[doc = concat!("See [`", stringify!($host), "::", stringify!($extra), "`].")]
                pub $extra: Option<D::Array<T>>,
            )+
            /// For each row, 1 if it counts and 0 if it only fills up.
            pub valid: D::Array<u8>,
        }

        impl<D: Device, T: Token> Upload<D> for $host<T> {
            type Output = $device<D, T>;

            fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
                let Self { $($field,)+ $($extra),+ } = self;
                Ok($device {
                    $($field: $field.upload(to)?,)+
                    $($extra: $extra.upload(to)?,)+
                    valid: ValidMask.upload(to)?,
                })
            }
        }

        impl<D: Device, T: Token> fmt::Debug for $device<D, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($device)).finish_non_exhaustive()
            }
        }
    )+};
}

on_device! {
    TokenBatch => DeviceTokenBatch { inputs: T, targets: T; segment_ids, positions, cumulative_lengths }
    PaddedBatch => DevicePaddedBatch { tokens: T, attention_mask: u8, loss_mask: u8; labels }
    PackedBatch => DevicePackedBatch {
        tokens: T, segment_ids: T, positions: T, loss_mask: u8; labels, cumulative_lengths
    }
}
