//! Batches, the pooled arrays inside them, and the collators that fill those.

mod array;
mod budget;
mod collate;
mod pool;

pub use array::{Array, DType, Element};
pub use collate::{Collator, Collect, Rows};

pub(crate) use budget::{Budget, Ticket};
pub(crate) use collate::{RowSource, WriteRow};
pub(crate) use pool::{Block, HostMemory, Pool};
