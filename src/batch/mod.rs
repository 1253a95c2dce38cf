//! Batches, the pooled arrays inside them, and the collators that fill those.

mod array;
mod bin;
mod block;
mod budget;
mod collate;
mod element;
mod envelope;
mod pool;
mod state;
mod stored;
mod summary;

pub use array::Array;
pub use collate::{Collator, Collect, Rows};
pub use element::{DType, Element, FloatElement};
pub use envelope::Batch;
pub use half::{bf16, f16};
pub use state::State;
pub use summary::Summary;

pub(crate) use bin::{Bin, Held, Put};
#[cfg(feature = "cuda")]
pub(crate) use block::Block;
pub(crate) use block::{HostMemory, size_class};
pub(crate) use budget::{Budget, Ticket};
pub(crate) use collate::{RowSource, WriteRow};
pub(crate) use pool::{Lease, Pool};
pub(crate) use state::{Cursor, Identity};
