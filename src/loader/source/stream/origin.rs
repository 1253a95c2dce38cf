//! Where a stream's records come from.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::runtime::Handle;

use super::block::Block;
use crate::Result;
use crate::batch::Mark;
use crate::dataset::Link;

pub(crate) trait Origin: Send + Sync {
    /// What a saved state knows each shard by. A live source has none.
    fn hashes(&self) -> Vec<u64> {
        Vec::new()
    }

    fn shard_name(&self, shard: usize) -> String {
        format!("shard {shard}")
    }

    fn links(&self) -> &[Arc<Link>] {
        &[]
    }

    /// A sample as a message should call it.
    fn describe(&self, index: u64) -> String;

    /// Gives a lane's blocks from `from` on, until the lane is dry. This runs on its thread.
    fn feed(&self, route: &Route, from: Mark, to: &mut dyn Intake) -> Result<()>;
}

/// Which records a lane gets.
#[derive(Clone)]
#[cfg_attr(not(feature = "import"), expect(dead_code))]
pub(crate) struct Route {
    pub lane: u64,
    pub lanes: u64,
    /// `None` leaves the shards in their order.
    pub seed: Option<u64>,
    /// `None` for an endless stream.
    pub epoch: Option<u64>,
    /// How many samples of a live source may wait in one place.
    pub queued: usize,
    pub runtime: Handle,
}

/// Takes a lane's blocks. A method fails once the lane is no longer wanted.
pub(crate) trait Intake {
    fn push(&mut self, block: Block) -> Result<()>;

    /// Passes on all that it has, and blocks until `more` is ready.
    fn pause(&mut self, more: BoxFuture<'_, ()>) -> Result<()>;
}
