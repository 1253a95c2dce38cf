//! What the builder collects, and the checks on it.

use std::sync::Arc;
use std::time::Duration;

use super::fetcher::Retries;
use super::pipeline::Options;
use super::source::{BadSamples, StreamSettings};
use super::tuning::Limits;
use crate::dataset::Locality;
use crate::sampler::{EpochSpec, Global, Lanes, Sampler};
use crate::{Error, Result, State, Topology};

/// Far above any use, and low enough that queues sized from these counts stay small.
pub(super) const MAX_COUNT: usize = 4096;
const MEMORY_PER_WORKER: usize = 512 << 20;

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) batch_size: usize,
    pub(super) drop_last: bool,
    pub(super) accumulate: Option<usize>,
    pub(super) seed: u64,
    pub(super) sampler: Option<Arc<dyn Sampler>>,
    pub(super) topology: Option<Topology>,
    pub(super) data_parallel: Option<(u32, u32)>,
    pub(super) resume: Option<State>,
    pub(super) lazy_epochs: bool,
    pub(super) workers: Option<usize>,
    pub(super) prefetch: Option<usize>,
    pub(super) fetch_ahead: Option<usize>,
    pub(super) retries: Retries,
    pub(super) memory_limit: Option<usize>,
    pub(super) timeout: Option<Duration>,
    pub(super) bad_samples: BadSamples,
    pub(super) stream: StreamSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 1,
            drop_last: false,
            accumulate: None,
            seed: 0,
            sampler: None,
            topology: None,
            data_parallel: None,
            resume: None,
            lazy_epochs: false,
            workers: None,
            prefetch: None,
            fetch_ahead: None,
            retries: Retries::default(),
            memory_limit: None,
            timeout: None,
            bad_samples: BadSamples::Refuse,
            stream: StreamSettings::default(),
        }
    }
}

impl Settings {
    /// The first that is set of those that a mix has, and its sources have not.
    pub(super) fn of_whole_loader(&self) -> Option<&'static str> {
        // Without `..`, so that a new setting has to be placed.
        let Self {
            batch_size,
            drop_last,
            accumulate,
            seed,
            sampler: _,
            topology,
            data_parallel,
            resume,
            lazy_epochs,
            workers,
            prefetch,
            fetch_ahead,
            retries,
            memory_limit,
            timeout,
            bad_samples,
            stream,
        } = self;
        let settings = [
            ("batch_size", *batch_size != 1),
            ("drop_last", *drop_last),
            ("accumulate", accumulate.is_some()),
            ("seed", *seed != 0),
            ("topology", topology.is_some()),
            ("data_parallel", data_parallel.is_some()),
            ("resume", resume.is_some()),
            ("lazy_epochs", *lazy_epochs),
            ("workers", workers.is_some()),
            ("prefetch", prefetch.is_some()),
            ("fetch_ahead", fetch_ahead.is_some()),
            ("retry_fetches", retries.count > 0),
            ("memory_limit", memory_limit.is_some()),
            ("timeout", timeout.is_some()),
            ("skip_bad_samples", matches!(bad_samples, BadSamples::Count(_))),
            ("skip_bad_share", matches!(bad_samples, BadSamples::Share(_))),
            ("lanes", stream.lanes.is_some()),
            ("steps_per_epoch", stream.steps.is_some()),
            ("single_pass", stream.ranks.is_some()),
        ];
        settings.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }

    /// The real topology, which CPUs are shared out by.
    pub(super) fn topology(&self) -> Result<Topology> {
        self.topology.map_or_else(Topology::from_env, Ok)
    }

    pub(super) fn options(&self, topology: Topology) -> Result<Options> {
        for (name, value, least) in [
            ("workers", self.workers, 1),
            ("prefetch", self.prefetch, 1),
            ("fetch_ahead", self.fetch_ahead, 0),
            ("accumulate", self.accumulate, 1),
        ] {
            if let Some(value) = value.filter(|value| !(least..=MAX_COUNT).contains(value)) {
                let message = format!("`{name}` is {value}, not from {least} to {MAX_COUNT}");
                return Err(Error::config(message));
            }
        }
        if self.batch_size == 0 {
            return Err(Error::config("the batch size must be at least 1"));
        }
        if let BadSamples::Share(share) = self.bad_samples
            && !(0.0..=1.0).contains(&share)
        {
            return Err(Error::config(format!("the share of bad samples is {share}, not 0 to 1")));
        }
        self.check_timeout()?;
        let cores = match self.workers {
            // Whoever sets the workers may know better than we do what this rank's share is.
            Some(_) => crate::topology::cpu_share(1),
            None => default_workers(crate::topology::cpu_share(ranks_on_machine(topology))),
        };
        let Self { workers, prefetch, fetch_ahead, timeout, retries, .. } = *self;
        let memory = (self.memory_limit)
            .unwrap_or(workers.unwrap_or(cores).saturating_mul(MEMORY_PER_WORKER));
        let limits = Limits { workers, prefetch, fetch_ahead, cores, memory, on_device: 0 };
        let may_skip = !matches!(self.bad_samples, BadSamples::Refuse);
        Ok(Options { limits, timeout, retries, may_skip, is_lazy: self.lazy_epochs })
    }

    fn check_timeout(&self) -> Result<()> {
        let Retries { count, first_pause } = self.retries;
        match self.timeout {
            Some(Duration::ZERO) => {
                Err(Error::config("the timeout must be above zero; leave it unset for none"))
            }
            Some(timeout) if count > 0 && first_pause >= timeout => Err(Error::config(format!(
                "`retry_fetches` first pauses for {first_pause:?}, so no retry can help within \
                 the `timeout` of {timeout:?}"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn sampler(&self, dataset_len: u64, locality: &Locality) -> Arc<dyn Sampler> {
        self.sampler.clone().unwrap_or_else(|| match locality.is_sharded() {
            true => Arc::new(Lanes::for_size(dataset_len, locality.bytes())),
            false => Arc::new(Global::train()),
        })
    }

    /// What the sampler plans from.
    pub(super) fn spec(&self, dataset_len: u64, topology: Topology) -> Result<EpochSpec> {
        let spec = EpochSpec::new(dataset_len)
            .with_seed(self.seed)
            .with_batch_size(self.batch_size)
            .with_drop_last(self.drop_last)
            .with_topology(self.data_topology(topology)?);
        Ok(self.accumulate.into_iter().fold(spec, EpochSpec::with_accumulation))
    }

    /// The ranks that the order is dealt to.
    fn data_topology(&self, real: Topology) -> Result<Topology> {
        let Some((rank, size)) = self.data_parallel else { return Ok(real) };
        let setting = format!("`data_parallel({rank}, {size})`");
        let dealt = Topology::new(rank, size).map_err(|error| error.context(&setting))?;
        // A process that no known launcher started may still be one of many.
        let (world, is_known) =
            (real.world_size(), self.topology.is_some() || real.world_size() > 1);
        if is_known && !world.is_multiple_of(size) {
            return Err(Error::config(format!(
                "{setting} does not fit the `topology`: its {world} rank(s) cannot form {size} \
                 groups of equal size"
            )));
        }
        // Which of these ranks share a machine is not known.
        if real.local_size() < world { dealt.with_local(0, 1) } else { Ok(dealt) }
    }
}

/// A topology that was made by hand need not be true to the machine; a launcher's is.
fn ranks_on_machine(topology: Topology) -> usize {
    let launched = Topology::from_env().ok().filter(|launched| launched.world_size() > 1);
    launched.filter(|_| topology.world_size() > 1).unwrap_or(topology).local_size() as usize
}

fn default_workers(cpus: usize) -> usize {
    if cpus <= 4 { cpus } else { (cpus - cpus.div_ceil(8)).min(32) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn large_machines_leave_the_trainer_room() {
        assert_eq!([1, 2, 4, 8, 16, 128].map(super::default_workers), [1, 2, 4, 7, 14, 32]);
    }
}
