//! Collectives across machines, on the engines that clusters already run.
//!
//! ```
//! use batchline::{Cluster, Node};
//!
//! let node = Node::blocking_from_env()?;
//! let cluster = Cluster::blocking_join(&node)?;
//! let correct_here = 93u64;
//! let correct: u64 = cluster.blocking_all_gather(&correct_here)?.iter().sum();
//! # assert_eq!(correct, 93);
//! # Ok::<(), batchline::Error>(())
//! ```

mod agreement;
mod builder;
mod engine;
mod handle;
mod link;
mod message;
#[cfg(feature = "mpi")]
mod mpi;
mod names;
mod store;
mod transport;

pub use builder::ClusterBuilder;
pub use handle::Cluster;
pub use store::TorchStore;
pub use transport::Transport;
