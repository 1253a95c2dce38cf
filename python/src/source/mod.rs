//! What a loader reads.

mod base;
mod converted;
mod dataset;
mod images;
mod list;
mod live;
mod mix;
mod node;
mod shards;
mod storage;
mod table;
mod text;
mod writer;

pub use base::Source;
pub use dataset::Dataset;
pub use images::{ImageFolder, ImageList, ImageShards};
pub use list::List;
pub use live::Stream;
pub use mix::Mix;
pub use node::{Cluster, Node};
pub use shards::Shards;
pub use storage::Storage;
pub use table::{Columns, Encoding};
pub use text::{Corpus, Packed, TokenColumn, TokenWindows};
