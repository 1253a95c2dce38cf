//! One source of a mix.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::{SOURCE_SHIFT, SourceRecord};
use crate::dataset::{Fetch, Locality, hash_words};
use crate::error::catch;
use crate::loader::source::indexed::AnyDataset;
use crate::loader::source::read_ahead::{Demand, ReadAhead};
use crate::loader::source::stream::{LanePlan, Origin, StreamSettings, default_lanes};
use crate::sampler::{EpochSpec, Global, Lanes, Plan, Sampler};
use crate::{Error, Result, Topology};

/// A source as its user gave it.
pub(crate) struct Ingredient {
    pub name: String,
    pub weight: f64,
    pub content: Content,
}

pub(crate) enum Content {
    Dataset(Arc<dyn AnyDataset>, Option<Arc<dyn Sampler>>),
    Stream(Arc<dyn Origin>, StreamSettings),
}

impl Content {
    /// How many lanes it would like, if it minds.
    pub(super) fn lanes(&self) -> Option<u64> {
        match self {
            Self::Dataset(dataset, _) => {
                dataset.locality().is_sharded().then(|| default_lanes(u64::MAX))
            }
            Self::Stream(origin, _) => Some(default_lanes(origin.hashes().len() as u64)),
        }
    }
}

pub(super) struct Part {
    pub record: SourceRecord,
    pub weight: f64,
    pub tokens_per_sample: Option<u64>,
    pub kind: Kind,
}

pub(super) enum Kind {
    Indexed(Indexed),
    Stream(LanePlan),
}

impl Part {
    pub fn new(
        Ingredient { name, weight, content }: Ingredient,
        number: u64,
        lanes: u64,
        spec: &EpochSpec,
    ) -> Result<Self> {
        // By its name, so that the other sources have no say in its order.
        let spec = spec.clone().with_seed(xxh3_64_with_seed(name.as_bytes(), spec.seed()));
        let (kind, tokens_per_sample, data, digest, order) = match content {
            Content::Dataset(dataset, sampler) => {
                let (indexed, hashes) =
                    (Indexed::new(dataset.clone(), sampler, lanes, spec)?, dataset.hashes());
                let (tokens, order) =
                    (indexed.locality.tokens_per_sample(), indexed.sampler.describe());
                let data = hash_words([dataset.len()].into_iter().chain(hashes.fingerprint));
                (Kind::Indexed(indexed), tokens, data, hashes.digest, order)
            }
            Content::Stream(origin, _) if origin.hashes().is_empty() => {
                return Err(Error::config(
                    "a live source cannot be mixed, since it cannot be resumed",
                ));
            }
            Content::Stream(origin, settings) => {
                let settings =
                    StreamSettings { lanes: Some(lanes), steps: Some(u64::MAX), ..settings };
                let plan = LanePlan::new(origin, &settings, &spec, number << SOURCE_SHIFT)?;
                let (data, order) =
                    (hash_words(plan.hashes.iter().copied()), plan.description.clone());
                (Kind::Stream(plan), settings.row_len.map(|len| len as u64), data, None, order)
            }
        };
        Ok(Self {
            record: SourceRecord { name, data, digest, order },
            weight,
            tokens_per_sample,
            kind,
        })
    }
}

/// A dataset in its sampler's order, epoch after epoch.
pub(super) struct Indexed {
    pub dataset: Arc<dyn AnyDataset>,
    pub locality: Locality,
    /// The positions in one of its epochs.
    pub len: u64,
    /// For data by URL, how many batches its cache has room for.
    pub fetch_ahead: Option<usize>,
    sampler: Arc<dyn Sampler>,
    spec: EpochSpec,
}

/// One of a dataset's epochs.
pub(super) struct Round {
    number: u64,
    plan: Plan,
    read_ahead: Option<ReadAhead>,
}

impl Indexed {
    fn new(
        dataset: Arc<dyn AnyDataset>,
        sampler: Option<Arc<dyn Sampler>>,
        lanes: u64,
        spec: EpochSpec,
    ) -> Result<Self> {
        let (len, locality) = (dataset.len(), dataset.locality());
        if !(1..1 << SOURCE_SHIFT).contains(&len) {
            return Err(Error::config(format!("it has {len} samples")));
        }
        let sampler = sampler.unwrap_or_else(|| match lanes {
            1 => Arc::new(Global::train()),
            _ => Arc::new(Lanes::for_size(len, locality.bytes()).lanes(lanes)),
        });
        let spec = spec.with_dataset_len(len);
        let plan = sampler.plan(&spec)?;
        let whole = || {
            Error::config(format!("{} does not give one order for all ranks", sampler.describe()))
        };
        let len = plan.order_len().filter(|&len| len > 0).ok_or_else(whole)?;
        let demand = Demand::new(&locality, &spec, &plan);
        demand.prepare();
        let fetch_ahead = demand.fetch_ahead();
        Ok(Self { dataset, locality, len, fetch_ahead, sampler, spec })
    }

    fn round(&self, number: u64) -> Result<Round> {
        // Each epoch starts in the lane where the one before ended.
        let own = self.spec.topology();
        let ranks = u64::from(own.world_size());
        let rank = (u64::from(own.rank()) + ranks - number.wrapping_mul(self.len) % ranks) % ranks;
        let (rank, here) = (rank as u32, own.local_size());
        let topology = Topology::new(rank, own.world_size())?.with_local(rank % here, here)?;
        let spec = self.spec.clone().with_epoch(number).with_topology(topology);
        let plan = self.sampler.plan(&spec)?;
        if plan.order_len() != Some(self.len) {
            return Err(Error::config("in a mix, a sampler's epochs must be equally long"));
        }
        Ok(Round {
            number,
            read_ahead: Demand::new(&self.locality, &spec, &plan).read_ahead(),
            plan,
        })
    }

    /// The index at a position of the endless order. `rounds` are the latest that were needed.
    pub fn index(
        &self,
        position: u64,
        rounds: &mut Vec<Round>,
        ahead: &mut Vec<Fetch>,
    ) -> Result<u64> {
        let (number, position) = (position / self.len, position % self.len);
        let planned = catch(|| {
            if !rounds.iter().any(|round| round.number == number) {
                // The lanes pass an epoch's end at different times.
                rounds.truncate(1);
                rounds.insert(0, self.round(number)?);
            }
            let at = usize::from(rounds[0].number != number);
            let Round { plan, read_ahead, .. } = &mut rounds[at];
            ahead.extend(
                read_ahead.as_mut().zip(plan.runs()).and_then(|(it, runs)| it.at(position, runs)),
            );
            Ok(plan.index_at(position)?)
        });
        planned.map_err(|cause| {
            Error::wrap(format!("its sampler failed in its epoch {number}"), cause)
        })
    }
}
