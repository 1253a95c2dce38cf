//! What one stream's lanes are started from.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::dealer::Seat;
use super::lane::Lane;
use super::origin::{Origin, Route};
use super::settings::StreamSettings;
use super::stages::Stages;
use super::supply::{FirstSamples, Supply};
use super::windowing::Shape;
use crate::batch::Hint;
use crate::loader::source::crew::Crew;
use crate::rng::{Key, Purpose};
use crate::sampler::EpochSpec;
use crate::{Error, Result};

// Saved states refer to the order that these give, so they may never change.
const MOST_DEFAULT_LANES: u64 = 16;
const DEFAULT_WINDOW: usize = 1000;
const BYTES_PER_SAMPLE: u64 = 8 << 10;
const LEAST_WINDOW_BYTES: u64 = 8 << 20;

/// Each that a rank reads is a thread.
const MOST_OWN_LANES: u64 = 4096;

pub(crate) fn default_lanes(shards: u64) -> u64 {
    1 << shards.clamp(1, MOST_DEFAULT_LANES).ilog2()
}

pub(crate) struct LanePlan {
    pub stages: Arc<Stages>,
    pub seat: Seat,
    /// Empty for a live source.
    pub hashes: Vec<u64>,
    pub row_len: u32,
    /// All that the order depends on, but for the seed and the shards.
    pub description: String,
    shape: Shape,
    /// `None` leaves the shards in their order.
    seed: Option<u64>,
    /// How many samples of a live source may wait in one place.
    queued: usize,
    spares: OnceLock<Arc<FirstSamples>>,
}

impl LanePlan {
    /// `tag` is added to the samples' indices.
    pub fn new(
        origin: Arc<dyn Origin>,
        settings: &StreamSettings,
        spec: &EpochSpec,
        tag: u64,
    ) -> Result<Self> {
        let (hashes, topology, seed) = (origin.hashes(), spec.topology(), spec.seed());
        let (shards, is_live) = (hashes.len() as u64, hashes.is_empty());
        settings.check_lanes(shards)?;
        let (rank, ranks) = (u64::from(topology.rank()), u64::from(topology.world_size()));
        let lanes = settings.lanes.unwrap_or(default_lanes(shards));
        let seat = if is_live { Seat::new(1, 0, 1) } else { Seat::new(lanes, rank, ranks) };
        check_seat(seat, shards, ranks)?;
        origin.links().iter().for_each(|link| link.readers.store(lanes / seat.groups, Relaxed));

        let window = if is_live { 0 } else { settings.window.unwrap_or(DEFAULT_WINDOW) };
        let usual_bytes = (window as u64).saturating_mul(BYTES_PER_SAMPLE).max(LEAST_WINDOW_BYTES);
        let (bytes, queued) =
            (settings.window_bytes.unwrap_or(usual_bytes), spec.batch_size().clamp(16, 1024));
        let shape = Shape {
            samples: if window > 1 { window } else { DEFAULT_WINDOW },
            bytes,
            key: (window > 1).then(|| Key::new(Purpose::Window, seed)),
            // Then a lane has most likely met each shard that it ever will.
            most_barren: settings.steps.map_or(u64::MAX, |_| 4 * shards + 256),
            tag,
        };
        let mut description = match is_live {
            true => "live(".to_owned(),
            false => {
                format!("shards(lanes={lanes}, shuffle_window={window}, shuffle_bytes={bytes}, ")
            }
        };
        description += if settings.steps.is_some() { "endless" } else { "single pass" };
        description.extend(settings.stages.iter().flat_map(|stage| [", ", stage.name]));
        description.extend(settings.row_len.map(|len| format!("={len}")));

        let key = Key::new(Purpose::Count, seed).with(if is_live { rank } else { 0 });
        Ok(Self {
            stages: Arc::new(Stages { origin, list: settings.stages.clone(), key }),
            seat,
            hashes,
            row_len: settings.row_len.unwrap_or(1) as u32,
            description: description + ")",
            shape: if is_live {
                Shape { samples: queued, bytes: u64::MAX, ..shape }
            } else {
                shape
            },
            seed: (window > 0).then_some(seed),
            queued,
            spares: OnceLock::new(),
        })
    }

    pub fn is_live(&self) -> bool {
        self.hashes.is_empty()
    }

    /// Through all shards once, in their order.
    fn plain_route(&self, crew: &Crew) -> Route {
        let (queued, runtime) = (self.queued, crew.runtime.clone());
        Route { lane: 0, lanes: 1, seed: None, epoch: Some(0), queued, runtime }
    }

    /// Starts a lane after its first `rows`, in the pass of `epoch` or else endless.
    pub fn start(
        &self,
        lane: u64,
        rows: u64,
        hint: Option<Hint>,
        epoch: Option<u64>,
        crew: &Crew,
    ) -> Result<Lane> {
        let Self { seat: Seat { lanes, groups, .. }, shape, seed, .. } = *self;
        let taken = rows.saturating_mul(self.row_len.into());
        let supply = Supply {
            stages: Arc::clone(&self.stages),
            route: Route { lane, lanes, seed, epoch, ..self.plain_route(crew) },
            shape: Shape { key: shape.key.map(|key| key.with(epoch.unwrap_or(0))), ..shape },
            from: Hint { lane, ..hint.filter(|hint| hint.before <= taken).unwrap_or_default() },
            taken,
            most_chores: (2 * crew.workers / (lanes / groups) as usize).max(2),
        };
        Lane::start(supply, crew)
    }

    pub fn spares(&self, crew: &Crew) -> &Arc<FirstSamples> {
        self.spares.get_or_init(|| {
            Arc::new(FirstSamples {
                stages: Arc::clone(&self.stages),
                route: (!self.is_live()).then(|| self.plain_route(crew)),
                row_len: self.row_len,
                tag: self.shape.tag,
                found: OnceLock::new(),
            })
        })
    }
}

fn check_seat(Seat { lanes, groups, members, .. }: Seat, shards: u64, ranks: u64) -> Result<()> {
    if lanes / groups > MOST_OWN_LANES {
        let message = format!(
            "each rank would read {} lanes, and {MOST_OWN_LANES} is the most",
            lanes / groups
        );
        return Err(Error::config(message));
    }
    if members > 1 {
        let advice = match shards < ranks {
            true => format!("there are only {shards} shard(s), so split the data into more"),
            false => format!("set `lanes` to a multiple of {ranks} when a run starts"),
        };
        tracing::warn!(
            "with {lanes} lane(s) on {ranks} ranks, each shard is read and filtered by {members} \
             ranks, of which each keeps its part; {advice}"
        );
    }
    Ok(())
}
