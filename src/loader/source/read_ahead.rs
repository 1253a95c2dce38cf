//! Telling a dataset which runs of samples come next, as far ahead as there is room for.

use std::sync::atomic::Ordering::Relaxed;

use crate::dataset::{Fetch, Locality};
use crate::sampler::{EpochSpec, Plan, Runs};
use crate::storage::{CHUNK, SEGMENT};
use crate::sys::memory::available_memory;

/// Enough to keep all connections busy, and a disk.
const REMOTE_LEAD: u64 = 256 << 20;
const LOCAL_LEAD: u64 = 64 << 20;
/// The lead is topped up in this many steps.
const STEPS: u64 = 16;
const MOST_FETCHES_AHEAD: u64 = 16;

/// What a pass asks of the cache, or of the page cache.
pub(crate) struct Demand<'a> {
    locality: &'a Locality,
    spec: &'a EpochSpec,
    runs: Option<&'a Runs>,
    sample: u64,
    /// For all ranks of this machine; `None` if all data is local.
    cache: Option<u64>,
}

impl<'a> Demand<'a> {
    pub(crate) fn new(locality: &'a Locality, spec: &'a EpochSpec, plan: &'a Plan) -> Self {
        Self {
            runs: plan.runs().filter(|_| locality.is_in_order()),
            sample: (locality.bytes() / spec.dataset_len().max(1)).max(1),
            cache: locality.links().iter().map(|link| link.room.load(Relaxed)).min(),
            locality,
            spec,
        }
    }

    /// The ranks that read other runs than this one does, itself included: in all, and here.
    fn groups(&self, runs: &Runs) -> (u64, u64) {
        let topology = self.spec.topology();
        let groups = u64::from(topology.world_size()) / runs.readers;
        (groups, groups.min(topology.local_size().into()))
    }

    /// The bytes that one rank's windows take up.
    fn working_set(&self, runs: &Runs) -> u64 {
        let window = runs.window.saturating_mul(self.sample).saturating_add(2 * CHUNK);
        runs.count.saturating_mul(window)
    }

    /// For how many batches to fetch ahead, so that the cache keeps what they bring until it is read.
    pub(crate) fn fetch_ahead(&self) -> Option<usize> {
        let (spec, edges) = (self.spec, if self.runs.is_some() { 0 } else { CHUNK });
        let batch = (self.locality.sample_bytes() + edges).saturating_mul(spec.batch_size() as u64);
        let share = self.cache? / u64::from(spec.topology().local_size()) / 8;
        Some((share / batch.max(1)).clamp(1, MOST_FETCHES_AHEAD) as usize)
    }

    /// Tells the downloads what to expect, and warns if they will cost much more than the data.
    pub(crate) fn prepare(&self) {
        let (Some(cache), spec) = (self.cache, self.spec) else { return };
        let (bytes, topology) = (self.locality.remote_bytes(), spec.topology());
        let machines = u64::from(topology.world_size().div_ceil(topology.local_size()));
        let Some(runs) = self.runs else {
            let touched = (self.locality.sample_bytes() + CHUNK)
                .saturating_mul(spec.dataset_len() / machines);
            if bytes <= cache {
                let links = self.locality.links();
                links.iter().for_each(|link| link.takes_neighbours.store(touched > bytes, Relaxed));
            } else if touched > cache {
                let cost = touched as f64 * (1.0 - cache as f64 / bytes as f64);
                tracing::warn!(
                    "this order is a full shuffle of {} of remote data, and the cache holds {}: each \
                     machine will download about {} an epoch; use the `lanes` sampler, or a larger cache",
                    size(bytes),
                    size(cache),
                    size(cost as u64)
                );
            }
            return;
        };
        // Twice, since what has been used up stays for as long as what is still to be read.
        let needed = self.working_set(runs).saturating_mul(2 * self.groups(runs).1).min(bytes);
        if needed > cache {
            tracing::warn!(
                "this order needs room for {}, and the cache holds {}, so data will be \
                 downloaded many times; use a larger cache, or fewer lanes or a smaller window",
                size(needed),
                size(cache)
            );
        }
        if let times @ 2.. = machines.min(runs.readers) {
            tracing::warn!(
                "under this order the machines together download the data {times} times an epoch; \
                 with the `lanes` sampler and a multiple of {} lanes, each takes only its part",
                topology.world_size()
            );
        }
    }

    /// `None` if the order has no runs, or there is no room to read ahead in.
    pub(super) fn read_ahead(&self) -> Option<ReadAhead> {
        let runs = self.runs.filter(|_| self.locality.bytes() > 0)?;
        let (room, most) = match self.cache {
            Some(cache) => (cache, REMOTE_LEAD),
            None => (available_memory()? / 2, LOCAL_LEAD),
        };
        let (groups, groups_here) = self.groups(runs);
        // What is read ahead must outlast what is read meanwhile.
        let spare = (room / groups_here).checked_sub(self.working_set(runs))? / 3;
        let spare = if self.locality.bytes() <= room { u64::MAX } else { spare };
        Some(ReadAhead {
            locality: self.locality.clone(),
            lead: (spare.min(most) / self.sample).saturating_mul(groups),
            fills_requests: spare / runs.count >= SEGMENT / 2,
            told: None,
        })
    }
}

fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog(1000) as usize).clamp(2, 5);
    format!("{:.1} {}B", bytes as f64 / 1000f64.powi(power as i32), ["M", "G", "T", "P"][power - 2])
}

pub(super) struct ReadAhead {
    locality: Locality,
    /// In positions.
    lead: u64,
    fills_requests: bool,
    /// The position up to which the dataset knows.
    told: Option<u64>,
}

impl ReadAhead {
    /// What to start when the batch at `position` is planned.
    pub(super) fn at(&mut self, position: u64, runs: &Runs) -> Option<Fetch> {
        let (from, to) = (self.told.unwrap_or(position), position.saturating_add(self.lead));
        if to.saturating_sub(from) <= self.lead / STEPS {
            return None;
        }
        // In steps, so that the runs are in the order in which they are needed.
        let (mut found, step) = (Vec::new(), self.lead.div_ceil(STEPS).max(1));
        for start in (from.max(position)..to).step_by(step as usize) {
            let is_first = self.told.replace(to).is_none();
            (runs.find)(start..to.min(start.saturating_add(step)), is_first, &mut found);
        }
        if !self.fills_requests {
            found.iter_mut().for_each(|run| run.end = run.soon.end);
        }
        self.locality.read_ahead(&found)
    }
}
