//! Token windows for pretraining; padding and packing for documents.

mod digest;
mod document;
mod header;
mod megatron;
mod packed;
mod packing;
mod padding;
mod shards;
mod tokens;
mod upload;
mod widen;
mod windows;

pub(crate) use document::Copied;
pub use document::{Document, Prompted};
pub use packed::{Overlong, Packed, PackedRow};
pub use packing::{PackedBatch, Packing};
pub use padding::{PaddedBatch, Padding};
pub use tokens::{Inputs, TokenBatch, Tokens};
pub use upload::{DevicePackedBatch, DevicePaddedBatch, DeviceTokenBatch};
pub use windows::{TokenWindows, Window};

use crate::batch::Element;

/// What a batch holds its tokens as: `u32` or `i64`.
pub trait Token: Element + sealed::Sealed {}

impl Token for u32 {}
impl Token for i64 {}

mod sealed {
    pub trait Sealed {
        #[doc(hidden)]
        fn from_id(id: u32) -> Self;
    }

    impl Sealed for u32 {
        #[inline(always)]
        fn from_id(id: u32) -> Self {
            id
        }
    }

    impl Sealed for i64 {
        #[inline(always)]
        fn from_id(id: u32) -> Self {
            id.into()
        }
    }
}
