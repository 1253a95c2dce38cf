//! A mix as a [`Source`].

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::deal::{Dealer, Parts, Taken};
use super::part::{Ingredient, Kind, Part};
use super::weights::{self, Change};
use crate::batch::{Cursor, Hashes, Identity, MixRecord, SOURCE_SHIFT, StreamState};
use crate::dataset::Traffic;
use crate::loader::source::crew::Crew;
use crate::loader::source::job::{
    BadSamples, Drawn, Job, Jobs, Keys, Label, Outline, Progress, Source, Turn,
};
use crate::loader::source::stream::{Calendar, Seat, StreamSettings, cannot_resume};
use crate::rng::{Key, Purpose};
use crate::sampler::EpochSpec;
use crate::sys::lock::Lock;
use crate::{Error, ErrorKind, Result, State};

const MOST_LANES: u64 = 1 << 16;
const MOST_SAMPLES: u64 = 1 << 63;

pub(crate) struct Mixing {
    parts: Arc<Parts>,
    calendar: Calendar,
    /// With the position that it stands at, between two batches.
    open: Mutex<Option<(Dealer, u64)>>,
}

/// The positions before a state, over all epochs. A state may lie past the mix's end.
fn position_of(state: &State) -> u64 {
    let start = state.stream.as_ref().map_or(0, |stream| stream.start);
    start.saturating_add(state.cursor.position).min(MOST_SAMPLES)
}

fn check(ingredients: &[Ingredient], settings: &StreamSettings) -> Result<()> {
    let mut names = HashSet::new();
    Err(Error::config(match ingredients.len() {
        count if !(1..=1 << (64 - SOURCE_SHIFT)).contains(&count) => {
            format!("a mix cannot have {count} sources")
        }
        _ if let Some(again) = ingredients.iter().find(|it| !names.insert(&it.name)) => {
            format!("the mix has two sources named {:?}", again.name)
        }
        _ if let Some(name) = settings.of_one_stream() => {
            format!("`{name}` is for one stream; give it to that source's builder")
        }
        _ if settings.ranks.is_some() => "a mix is endless, and has no `single_pass`".into(),
        _ if let Some(lanes) = settings.lanes.filter(|it| !(1..=MOST_LANES).contains(it)) => {
            format!("`lanes` is {lanes}, not from 1 to {MOST_LANES}")
        }
        _ => return Ok(()),
    }))
}

/// By default an epoch has as many samples as the datasets, in whole optimizer steps.
fn default_steps(parts: &[Part], spec: &EpochSpec) -> Result<u64> {
    let len_of = |part: &Part| match &part.kind {
        Kind::Indexed(indexed) => Ok(indexed.len),
        Kind::Stream(_) => Err(Error::config("a mix with a stream needs `steps_per_epoch`")),
    };
    let samples =
        parts.iter().try_fold(0u64, |sum, part| len_of(part).map(|len| sum.saturating_add(len)))?;
    let (accumulation, ranks) =
        (spec.accumulation().unwrap_or(1) as u64, spec.topology().world_size());
    Ok(samples.div_ceil(spec.batch_size() as u64).div_ceil(accumulation * u64::from(ranks))
        * accumulation)
}

impl Mixing {
    pub(crate) fn new(
        (ingredients, schedule): (Vec<Ingredient>, Vec<Change>),
        settings: &StreamSettings,
        spec: EpochSpec,
        bad_samples: BadSamples,
        resumed: Option<&State>,
    ) -> Result<Self> {
        check(&ingredients, settings)?;
        let of_mix = |state: &State| {
            let saved =
                state.stream.as_ref().and_then(|it| Some((Arc::clone(it), it.mix.clone()?)));
            let saved = saved.filter(|(_, record)| (1..=MOST_LANES).contains(&record.lanes));
            saved.ok_or_else(|| cannot_resume("it is not that of a `Mix`"))
        };
        let (stream, saved): (_, Option<Arc<MixRecord>>) = resumed.map(of_mix).transpose()?.unzip();
        let liked = || ingredients.iter().filter_map(|it| it.content.lanes()).min();
        let lanes =
            settings.lanes.or(saved.as_ref().map(|it| it.lanes)).or_else(liked).unwrap_or(1);
        let part = |(number, ingredient): (u64, Ingredient)| {
            let name = format!("the source {:?}", ingredient.name);
            Part::new(ingredient, number, lanes, &spec).map_err(|error| error.context(name))
        };
        let list = (0..).zip(ingredients).map(part).collect::<Result<Vec<_>>>()?;
        let from = (saved.as_deref(), resumed.map_or(0, position_of));
        let record = Arc::new(weights::record(&list, &schedule, lanes, from)?);

        let (seed, topology) = (spec.seed(), spec.topology());
        let steps = Some(settings.steps.map_or_else(|| default_steps(&list, &spec), Ok)?);
        let (sampler, hashes) = ("mix".to_owned(), Hashes::default());
        let identity = Identity { seed, len: 0, hashes, sampler, layout: None, carry: Vec::new() };
        let constant = StreamState { mix: Some(Arc::clone(&record)), ..StreamState::default() };
        let mut calendar = Calendar::new(spec, steps, bad_samples, identity, constant)?;
        resumed
            .zip(stream.as_deref())
            .map_or(Ok(()), |(state, stream)| calendar.resume(state, stream))?;
        let seat = Seat::new(lanes, topology.rank().into(), topology.world_size().into());
        Ok(Self {
            parts: Arc::new(Parts { list, record, seat, key: Key::new(Purpose::Mix, seed) }),
            calendar,
            open: Mutex::default(),
        })
    }

    pub(crate) fn first_outline(&self) -> Outline {
        self.calendar.outline(self.calendar.first.cursor)
    }

    /// For how many batches the caches of data by URL have room.
    pub(crate) fn fetch_ahead(&self) -> Option<usize> {
        let of =
            |part: &Part| if let Kind::Indexed(it) = &part.kind { it.fetch_ahead } else { None };
        self.parts.list.iter().filter_map(of).min()
    }

    fn job(&self, cursor: &mut Cursor, step: u64, outline: &Outline, crew: &Crew) -> Result<Turn> {
        let (spec, mut open) = (&self.calendar.spec, self.open.locked());
        let first = self.calendar.start_of(cursor.epoch).saturating_add(cursor.position);
        let too_far = || Error::new(ErrorKind::Limit, "a mix holds at most 2^63 samples");
        let end = first
            .checked_add(self.calendar.step_len())
            .filter(|&end| end < MOST_SAMPLES)
            .ok_or_else(too_far)?;
        let mut dealer = match open.take().filter(|(_, position)| *position == first) {
            Some((dealer, _)) => dealer,
            None => {
                let hints = outline.start.stream.as_ref().map_or(&[][..], |stream| &stream.hints);
                Dealer::new(&self.parts, first, hints, crew)?
            }
        };
        // A rank keeps its lanes, wherever a run with other ranks has stopped.
        let (rank, ranks) =
            (u64::from(spec.topology().rank()), u64::from(spec.topology().world_size()));
        let own = first + (rank + ranks - first % ranks) % ranks;
        let positions = (0..spec.batch_size()).map(|row| own + row as u64 * ranks);
        let Taken { rows, samples, skipped, ahead } =
            dealer.deal(positions, outline.skip_budget, crew)?;
        let stream = StreamState { hints: dealer.hints(), ..StreamState::default() };
        *open = Some((dealer, end));
        let label = self.calendar.label(
            cursor,
            step,
            stream,
            Progress { skipped, reached: end, goes_on: true },
        );
        // Keyed without the epoch, a sample does not depend on where the epochs end.
        Ok(Turn::Job(Job { rows, samples, keys: Keys::new(spec), label, ahead }))
    }
}

impl Source for Mixing {
    fn outline(&self, from: Cursor) -> Result<Outline> {
        Ok(self.calendar.outline(from))
    }

    fn jobs<'a>(&'a self, mut from: Cursor, crew: &'a Crew) -> Result<Jobs<'a>> {
        let outline = self.outline(from)?;
        Ok(Box::new(
            outline.steps.clone().map(move |step| self.job(&mut from, step, &outline, crew)),
        ))
    }

    fn move_state(&self, state: &mut State, to: Cursor) {
        *state = self.calendar.state_at(to);
    }

    fn note_delivered(&self, label: &Label) {
        self.calendar.note_delivered(label);
    }

    fn traffic(&self) -> Option<Traffic> {
        let links = self.parts.list.iter().flat_map(|part| match &part.kind {
            Kind::Indexed(indexed) => indexed.locality.links(),
            Kind::Stream(plan) => plan.stages.origin.links().to_vec(),
        });
        let mut links = Vec::from_iter(links);
        links.sort_by_key(Arc::as_ptr);
        links.dedup_by_key(|link| Arc::as_ptr(link));
        Traffic::of(&links)
    }

    fn describe(&self, index: u64) -> String {
        let Some((part, own)) = self.parts.locate(index) else { return format!("sample {index}") };
        let sample = match &part.kind {
            Kind::Indexed(indexed) => indexed.dataset.describe(own),
            Kind::Stream(plan) => plan.stages.origin.describe(own),
        };
        format!("{sample} in the source {:?}", part.record.name)
    }

    fn drawn(&self, state: &State) -> Vec<Drawn> {
        let Parts { list, record, seat, .. } = &*self.parts;
        let mut counts = vec![0; record.sources.len()];
        for lane in 0..seat.lanes {
            let drawn = self.parts.draws_at(lane, position_of(state)).drawn;
            counts.iter_mut().zip(drawn).for_each(|(count, drawn)| *count += drawn);
        }
        let of_part = |(part, &source): (&Part, &usize)| {
            let samples = counts[source];
            let epochs = match &part.kind {
                Kind::Indexed(indexed) => samples as f64 / indexed.len as f64,
                Kind::Stream(plan) => {
                    let hints = state.stream.iter().flat_map(|stream| &stream.hints);
                    let own = hints.filter(|hint| hint.lane / seat.lanes == source as u64);
                    let (turns, lanes) =
                        own.fold((0.0, 0.0), |(sum, n), it| (sum + it.mark.turn as f64, n + 1.0));
                    turns / f64::max(lanes, 1.0) * seat.lanes as f64 / plan.hashes.len() as f64
                }
            };
            let tokens = part.tokens_per_sample.map(|each| each.saturating_mul(samples));
            Drawn { name: part.record.name.clone(), samples, tokens, epochs }
        };
        list.iter().zip(&record.given).map(of_part).collect()
    }
}
