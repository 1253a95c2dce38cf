//! A builder's outcome, and starting a loader from it.

use std::sync::Arc;

use super::actors::Transfer;
use super::assemble::Collate;
use super::delivery::Delivery;
use super::handle::Loader;
use super::pipeline::{Options, Pipeline};
use super::settings::Settings;
use super::source::{
    AnyDataset, BadSamples, Change, Course, Demand, Indexed, Ingredient, Mixing, Origin, Outline,
    Source, Streamed,
};
use super::tuning::Limits;
use crate::batch::{Cursor, Hashes};
use crate::sampler::Schedule;
use crate::{Error, ErrorKind, Result, State};

/// What a loader reads.
pub(super) enum Input {
    Dataset(Arc<dyn AnyDataset>),
    Stream(Arc<dyn Origin>),
    Mix(Result<(Vec<Ingredient>, Vec<Change>)>),
}

/// A loader over a dataset, of which any number can be started.
#[derive(Clone)]
pub(crate) struct Blueprint {
    pub(crate) schedule: Arc<Schedule>,
    /// Where the first pass starts.
    pub(crate) from: Cursor,
    options: Options,
    dataset: Arc<dyn AnyDataset>,
    bad_samples: BadSamples,
    collate: Arc<Collate>,
}

impl Blueprint {
    pub(super) fn new(
        settings: &Settings,
        dataset: Arc<dyn AnyDataset>,
        collate: Arc<Collate>,
    ) -> Result<Self> {
        settings.stream.refuse()?;
        let topology = settings.topology()?;
        let mut options = settings.options(topology)?;
        let (resumed, now) = (settings.resume.as_ref(), (dataset.len(), dataset.hashes()));
        // Between lazy epochs the data may change, and so it may between a save and a resume.
        let between_epochs = resumed.filter(|state| options.is_lazy && state.is_epoch_start());
        let saved = between_epochs.map(|State { identity, .. }| {
            // A state from before the dataset had a digest shows no change by lacking one.
            let digest = identity.hashes.digest.or(now.1.digest);
            (identity.len, Hashes { digest, ..identity.hashes })
        });
        let (len, hashes) = saved.unwrap_or(now);
        let spec = settings.spec(len, topology)?;
        let locality = dataset.locality();
        let mut schedule = Schedule::new(settings.sampler(len, &locality), spec, hashes, resumed)?;
        if (len, hashes) != now {
            tracing::warn!(
                "the dataset is not what it was when the state was saved (it had {len} samples and \
                 has {}); `lazy_epochs` lets it change between epochs",
                now.0
            );
            schedule = schedule.for_dataset(now.0, now.1);
        }
        let from = resumed.map_or_else(Cursor::default, |state| state.cursor);
        // A failure is reported below.
        if let Some(Ok(pass)) = (locality.remote_bytes() > 0).then(|| schedule.pass(from)) {
            let demand = Demand::new(&locality, &pass.spec, &pass.plan);
            demand.prepare();
            options.limits.fetch_ahead = options.limits.fetch_ahead.or(demand.fetch_ahead());
        }
        let (schedule, bad_samples) = (Arc::new(schedule), settings.bad_samples);
        let blueprint = Self { schedule, from, options, dataset, bad_samples, collate };
        match (blueprint.first_outline(&blueprint.source()), settings.data_parallel) {
            (Err(error), Some((rank, size))) if error.kind() == ErrorKind::Config => {
                Err(error.context(format_args!("under `data_parallel({rank}, {size})`")))
            }
            (outline, _) => outline.map(|_| blueprint),
        }
    }

    #[cfg_attr(not(feature = "burn"), expect(dead_code))]
    pub(crate) fn limits(&mut self) -> &mut Limits {
        &mut self.options.limits
    }

    fn source(&self) -> Indexed {
        Indexed::new(self.dataset.clone(), self.schedule.clone(), self.bad_samples)
    }

    fn first_outline(&self, source: &Indexed) -> Result<Outline> {
        match self.options.is_lazy && self.schedule.spec().dataset_len() == 0 {
            // A replay buffer may be empty until its first epoch is asked for.
            true => Ok(source.outline_of_nothing(self.from)),
            false => source.outline(self.from),
        }
    }

    /// `T` must be the collator's output, or else what `transfer` makes of it.
    pub(crate) fn start<T>(&self, transfer: Option<Transfer>) -> Result<Loader<T>> {
        let source = Arc::new(self.source());
        let first = self.first_outline(&source)?;
        start(source, first, self.collate.clone(), self.options, transfer)
    }
}

impl Input {
    /// `T` must be the collator's output, or else what `transfer` makes of it.
    pub(super) fn start<T>(
        self,
        settings: &Settings,
        collate: Arc<Collate>,
        transfer: Option<Transfer>,
    ) -> Result<Loader<T>> {
        let Settings { stream, bad_samples, resume, sampler, .. } = settings;
        let endless = |advice| {
            let topology = settings.topology()?;
            match sampler {
                Some(_) => {
                    Err(Error::config(format!("a stream or a mix takes no `sampler`; {advice}")))
                }
                None => Ok((settings.options(topology)?, settings.spec(0, topology)?)),
            }
        };
        match self {
            Self::Dataset(dataset) => Blueprint::new(settings, dataset, collate)?.start(transfer),
            Self::Stream(origin) => {
                let (options, spec) = endless("`lanes` and `shuffle_window` set its order")?;
                let source = Streamed::new(Course::new(
                    origin,
                    stream,
                    spec,
                    *bad_samples,
                    resume.as_ref(),
                )?);
                let first = source.first_outline()?;
                start(Arc::new(source), first, collate, options, transfer)
            }
            Self::Mix(mix) => {
                let (mut options, spec) =
                    endless("a source's builder takes one, and the mix's `lanes`")?;
                let source = Mixing::new(mix?, stream, spec, *bad_samples, resume.as_ref())?;
                options.limits.fetch_ahead = options.limits.fetch_ahead.or(source.fetch_ahead());
                let first = source.first_outline();
                start(Arc::new(source), first, collate, options, transfer)
            }
        }
    }
}

fn start<T>(
    source: Arc<dyn Source>,
    first: Outline,
    collate: Arc<Collate>,
    options: Options,
    transfer: Option<Transfer>,
) -> Result<Loader<T>> {
    let pipeline = Pipeline::start(source.clone(), collate, options, transfer)?;
    Ok(Loader::new(Delivery::new(source, pipeline, first, options.is_lazy)))
}
