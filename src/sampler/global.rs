//! Every sample once an epoch: per job, or per machine.

use serde::Deserialize;

use super::runs::Runs;
use super::{EpochSpec, Plan, Sampler};
use crate::rng::{Key, Permutation, Purpose};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    shuffle: bool,
    extend: bool,
}

impl Settings {
    const TRAIN: Self = Self { shuffle: true, extend: false };
    const EVAL: Self = Self { shuffle: false, extend: true };

    fn describe(self, name: &str) -> String {
        format!("{name}(shuffle={}, extend={})", self.shuffle, self.extend)
    }

    fn plan(self, spec: &EpochSpec, key: Key) -> Plan {
        let permutation = self.shuffle.then(|| Permutation::keyed(spec.dataset_len(), key));
        Plan::from_order(spec, spec.dataset_len(), move |positions| {
            if let Some(permutation) = &permutation {
                permutation.apply(positions);
            }
        })
        .extend(self.extend)
        .with_runs(
            (!self.shuffle)
                .then(|| Runs::in_order(spec.dataset_len(), spec.topology().world_size())),
        )
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::TRAIN
    }
}

macro_rules! constructors {
    ($sampler:ident) => {
        impl $sampler {
            /// Shuffled, and cut to a multiple of the number of ranks.
            pub fn train() -> Self {
                Self(Settings::TRAIN)
            }

            /// In order, and padded with invalid rows, so that each sample counts exactly once.
            pub fn eval() -> Self {
                Self(Settings::EVAL)
            }

            /// Sets whether each epoch has a fresh random order.
            #[must_use]
            pub fn shuffle(self, shuffle: bool) -> Self {
                Self(Settings { shuffle, ..self.0 })
            }

            /// Sets whether the order is padded from its front, not cut, to fit the ranks.
            #[must_use]
            pub fn extend(self, extend: bool) -> Self {
                Self(Settings { extend, ..self.0 })
            }
        }
    };
}

/// One order for the whole job, dealt to all ranks. [`Global::train`] is a loader's default.
#[derive(Clone, Debug)]
pub struct Global(pub(super) Settings);

constructors!(Global);

impl Sampler for Global {
    fn describe(&self) -> String {
        self.0.describe("global")
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        Ok(self.0.plan(spec, spec.key(Purpose::Order)))
    }
}

/// Each machine goes through the whole dataset in an order of its own, dealt to its local ranks.
///
/// All machines must hold the same number of ranks, and know their node rank.
#[derive(Clone, Debug)]
pub struct Local(pub(super) Settings);

constructors!(Local);

impl Sampler for Local {
    fn describe(&self) -> String {
        self.0.describe("local")
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        let topology = spec.topology();
        let (here, world) = (topology.local_size(), topology.world_size());
        let (Some(machine), Some(machines)) = (topology.node_rank(), topology.node_count()) else {
            return Err(Error::config(
                "the local sampler needs the node rank and count, which this launcher does not tell: \
                 take the topology from `Cluster`, or set it with `Topology::with_node`",
            ));
        };
        if world % here != 0 || machines != world / here {
            return Err(Error::config(format!(
                "the local sampler needs machines of equal size, or their step counts would \
                 differ, but this one has {here} of the {world} ranks: use the global sampler"
            )));
        }
        let key = spec.key(Purpose::Order).with(machine.into());
        Ok(self.0.plan(spec, key).per_machine(spec, machine.into()))
    }
}
