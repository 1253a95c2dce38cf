//! Batches, the pooled arrays inside them, and the collators that fill those.

mod array;
mod assembler;
mod block;
mod budget;
mod collate;
mod element;
mod envelope;
mod mix_record;
mod pool;
mod recycle;
mod rows;
mod stage;
mod state;
mod stored;
mod stream_state;
mod summary;
mod tuple;

pub use array::Array;
pub use collate::{Collator, Collect, Stack};
pub use element::{DType, Element, FloatElement};
pub use envelope::Batch;
pub use half::{bf16, f16};
pub use rows::Rows;
pub use state::State;
pub(crate) use summary::Dealing;
pub use summary::Summary;

pub(crate) use assembler::{Assembler, Attempt, CollatorKeys, Counted, Counts, Place, RowRunner};
#[cfg(feature = "cuda")]
pub(crate) use block::Block;
pub(crate) use block::{HostMemory, size_class};
pub(crate) use budget::{Budget, Ticket};
pub(crate) use collate::{FromRows, MapBatch};
pub(crate) use mix_record::{MixRecord, SOURCE_SHIFT, SourceRecord};
pub(crate) use pool::{Lease, Pool};
pub(crate) use recycle::{ReturnQueue, Returnable};
pub(crate) use rows::LoadRow;
pub(crate) use stage::{Stage, StageCell};
pub(crate) use state::{Cursor, Hashes, Identity};
pub(crate) use stream_state::{Hint, Mark, StreamState};
