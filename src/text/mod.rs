//! Corpora and token windows for pretraining; padding and packing for documents.

mod boundaries;
mod column;
mod corpus;
mod corpus_writer;
mod digest;
mod document;
mod extras;
mod header;
mod megatron;
mod packed;
mod packed_row;
mod packing;
mod padding;
mod plan;
mod shards;
#[cfg(feature = "tokenize")]
mod tokenize;
mod tokens;
mod upload;
mod widen;
mod windows;

pub use column::TokenColumn;
pub use corpus::Corpus;
pub use corpus_writer::CorpusWriter;
pub use document::{Conversation, Document, Prompted};
pub use packed::{Overlong, Packed};
pub use packed_row::PackedRow;
pub use packing::{PackedBatch, Packing};
pub use padding::{PaddedBatch, Padding};
#[cfg(feature = "tokenize")]
pub use tokenize::Tokenize;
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
