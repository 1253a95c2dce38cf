//! The kinds of collective.

use super::barrier::{Call, MAX_RANKS};

/// What ranks compare, to find that they have made different calls.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    Join,
    Barrier,
    Broadcast,
    BroadcastBytes,
    Scatter,
    AllGather,
    AllGatherBytes,
    SharedSeed,
    Share,
    /// A step of an operation across machines.
    ClusterBroadcast,
    ClusterGather,
}

impl Operation {
    pub(super) fn describe(code: u32, root: u32) -> String {
        let rooted = |name| format!("{name} from local rank {root}");
        match code {
            0 => "join".into(),
            1 => "barrier".into(),
            2 => rooted("broadcast"),
            3 => rooted("broadcast_bytes"),
            4 => rooted("scatter"),
            5 => "all_gather".into(),
            6 => "all_gather_bytes".into(),
            7 => "shared_seed".into(),
            8 => "share".into(),
            _ => "an operation of Cluster".into(),
        }
    }

    pub(super) fn call(self, root: u32) -> Call {
        Call { operation: self as u32, root: root.min(MAX_RANKS) }
    }
}
