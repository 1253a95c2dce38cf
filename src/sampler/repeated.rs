//! Repeated augmentation: each sample several times in a row.

use super::base::check_positive;
use super::{EpochSpec, Plan, Sampler};
use crate::Result;
use crate::rng::{Permutation, Purpose};

/// Shuffles, and gives each sample to several positions in a row, as DeiT's `RASampler` does.
///
/// Each repeat has a generator of its own, and so its own augmentation. An epoch is as long as the
/// dataset, so it holds only a part of the samples, which differs from epoch to epoch.
#[derive(Clone, Debug)]
pub struct Repeated {
    repeats: u64,
}

impl Repeated {
    /// Each sample `repeats` times.
    pub fn new(repeats: u64) -> Self {
        Self { repeats }
    }
}

impl Sampler for Repeated {
    fn describe(&self) -> String {
        format!("repeated(repeats={})", self.repeats)
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        let (len, repeats) = (spec.dataset_len(), self.repeats);
        check_positive("number of repeats", repeats)?;
        let permutation = Permutation::keyed(len, spec.key(Purpose::Order));
        Ok(Plan::from_order(spec, len, move |positions| {
            positions.iter_mut().for_each(|position| *position /= repeats);
            permutation.apply(positions);
        }))
    }
}
