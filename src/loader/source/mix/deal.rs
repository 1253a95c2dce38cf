//! Taking a rank's rows from the parts of a mix.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::draws::Draws;
use super::part::{Indexed, Kind, Part, Round};
use crate::batch::{Hint, MixRecord, SOURCE_SHIFT};
use crate::dataset::{Fetch, InHand, MemoryHint, fetch_by_part, hints_by_part};
use crate::loader::source::crew::Crew;
use crate::loader::source::job::{Samples, Skipped};
use crate::loader::source::stream::{Dealt, Hand, Lane, Seat, Spares, TRIES_IN_BATCH, Window};
use crate::rng::Key;
use crate::sampler::IndexBatch;
use crate::{Error, KeyedRng, Result};

/// What is fixed about a mix.
pub(super) struct Parts {
    /// In the order in which they were given.
    pub list: Vec<Part>,
    pub record: Arc<MixRecord>,
    pub seat: Seat,
    pub key: Key,
}

impl Parts {
    /// The part that a row is from, and its index there.
    pub fn locate(&self, index: u64) -> Option<(&Part, u64)> {
        Some((self.list.get((index >> SOURCE_SHIFT) as usize)?, index % (1 << SOURCE_SHIFT)))
    }

    pub fn draws_at(&self, lane: u64, position: u64) -> Draws {
        Draws::at(&self.record, self.key, lane, self.seat.rows_before(position, lane))
    }

    /// The lanes of all sources have one set of numbers in the hints.
    pub fn hint_lane(&self, source: usize, lane: u64) -> u64 {
        source as u64 * self.seat.lanes + lane
    }
}

/// Where a rank stands in its lanes.
pub(super) struct Dealer {
    parts: Arc<Parts>,
    draws: BTreeMap<u64, Draws>,
    rounds: Vec<Vec<Round>>,
    /// By their numbers in the hints, each with the rows that it has given.
    lanes: BTreeMap<u64, (Lane, u64)>,
    /// Also those of lanes that are not open, whose source may get a weight again.
    hints: BTreeMap<u64, Hint>,
}

/// One batch's rows.
pub(super) struct Taken {
    pub rows: IndexBatch,
    pub samples: Arc<dyn Samples>,
    pub skipped: Skipped,
    pub ahead: Option<Fetch>,
}

impl Dealer {
    pub fn new(parts: &Arc<Parts>, position: u64, hints: &[Hint], crew: &Crew) -> Result<Self> {
        let Parts { seat, record, .. } = &**parts;
        let own = hints.iter().filter(|hint| hint.lane % seat.lanes % seat.groups == seat.group);
        let mut dealer = Self {
            parts: Arc::clone(parts),
            draws: seat.own_lanes().map(|lane| (lane, parts.draws_at(lane, position))).collect(),
            rounds: parts.list.iter().map(|_| Vec::new()).collect(),
            lanes: BTreeMap::new(),
            hints: own.map(|&hint| (hint.lane, hint)).collect(),
        };
        // Started as they are needed, the lanes would fill their first windows one after another.
        let weights = record.weights.iter().rfind(|(start, _)| *start <= position);
        let has_share = |source: usize| {
            weights.is_some_and(|(_, ends)| {
                ends[source] > source.checked_sub(1).map_or(0, |at| ends[at])
            })
        };
        for (part, &source) in parts.list.iter().zip(&record.given).filter(|it| has_share(*it.1)) {
            for lane in seat.own_lanes() {
                dealer.lane(part, source, lane, dealer.draws[&lane].drawn[source], crew)?;
            }
        }
        Ok(dealer)
    }

    /// A stream's lane. If it is not open, it is started after its first `rows`.
    fn lane(
        &mut self,
        part: &Part,
        source: usize,
        lane: u64,
        rows: u64,
        crew: &Crew,
    ) -> Result<Option<&mut (Lane, u64)>> {
        let Kind::Stream(plan) = &part.kind else { return Ok(None) };
        let number = self.parts.hint_lane(source, lane);
        Ok(Some(match self.lanes.entry(number) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert((
                plan.start(lane, rows, self.hints.get(&number).copied(), None, crew)?,
                rows,
            )),
        }))
    }

    /// The source of a position, and its draws in that lane before it.
    fn draw(&mut self, position: u64) -> Result<(usize, u64)> {
        let Parts { record, key, seat, .. } = &*self.parts;
        let (lane, turn) = (position % seat.lanes, position / seat.lanes);
        let drawn = self.draws.get_mut(&lane).and_then(|draws| {
            draws.advance_to(turn).or_else(|| {
                *draws = Draws::at(record, *key, lane, turn);
                draws.advance_to(turn)
            })
        });
        drawn.ok_or_else(|| Error::config(format!("the mix has no position {position}")))
    }

    pub fn deal(
        &mut self,
        positions: impl ExactSizeIterator<Item = u64>,
        skip_budget: u64,
        crew: &Crew,
    ) -> Result<Taken> {
        let (parts, count) = (Arc::clone(&self.parts), positions.len());
        let (mut rows, mut hand) = (IndexBatch::with_room(count), Hand::with_room(count));
        let (mut skipped, mut ahead) = (Skipped::default(), Vec::new());
        let mut entered = |window: &Arc<Window>, is_new| {
            skipped.enter(window.failures.iter().filter(|_| is_new), skip_budget)
        };
        self.lanes.values_mut().for_each(|(lane, _)| lane.in_hand = None);
        for position in positions {
            let ((source, before), lane) = (self.draw(position)?, position % parts.seat.lanes);
            let name = &parts.record.sources[source].name;
            let named = |error: Error| error.context(format_args!("the source {name:?}"));
            let dropped = || named(Error::config("it has been dropped, but this epoch had it"));
            let given =
                parts.record.given.iter().position(|&it| it == source).ok_or_else(dropped)?;
            let part = &parts.list[given];
            let index = match (&part.kind, self.lane(part, source, lane, before, crew)?) {
                (Kind::Stream(plan), Some((lane, taken))) => {
                    // Those before it were other ranks'.
                    for row in std::mem::replace(taken, before + 1)..=before {
                        let own = (row == before).then_some(&mut hand);
                        lane.take_row(plan.row_len, own, crew, &mut entered).map_err(named)?;
                    }
                    hand.index(rows.indices.len())
                }
                (Kind::Indexed(indexed), _) => {
                    hand.ends.push(hand.parts.len());
                    let own = before.saturating_mul(parts.seat.lanes).saturating_add(lane);
                    let index =
                        indexed.index(own, &mut self.rounds[given], &mut ahead).map_err(named)?;
                    Some((given as u64) << SOURCE_SHIFT | index)
                }
                _ => None,
            };
            rows.push(index.ok_or_else(|| named(Error::data("it has ended")))?, position, true);
        }
        let spares = parts.list.iter().find_map(|part| match &part.kind {
            Kind::Stream(plan) => Some(Arc::clone(plan.spares(crew)) as Arc<dyn Spares>),
            Kind::Indexed(_) => None,
        });
        let dealt = spares.map(|spares| Arc::new(Dealt { hand, spares }));
        Ok(Taken {
            rows,
            samples: Arc::new(Rows { parts, dealt }),
            skipped,
            ahead: Fetch::all(ahead),
        })
    }

    pub fn hints(&mut self) -> Vec<Hint> {
        let open = self
            .lanes
            .iter()
            .map(|(&number, (lane, _))| (number, Hint { lane: number, ..lane.hint }));
        self.hints.extend(open.filter(|(_, hint)| hint.before > 0));
        self.hints.values().copied().collect()
    }
}

/// The way to one job's samples.
struct Rows {
    parts: Arc<Parts>,
    /// Present if the mix has streams.
    dealt: Option<Arc<Dealt>>,
}

impl Rows {
    fn in_dataset(&self, index: u64) -> Option<(usize, u64)> {
        let (part, own) = self.parts.locate(index)?;
        matches!(part.kind, Kind::Indexed(_)).then_some(((index >> SOURCE_SHIFT) as usize, own))
    }

    fn indexed(&self, part: usize) -> Option<&Indexed> {
        let Kind::Indexed(indexed) = &self.parts.list[part].kind else { return None };
        Some(indexed)
    }
}

impl Samples for Rows {
    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        fetch_by_part(
            indices,
            |index| self.in_dataset(index),
            |part, own| self.indexed(part)?.dataset.fetch(own),
        )
    }

    fn memory_hints(&self, indices: &[u64], found: &mut Vec<MemoryHint>) {
        hints_by_part(
            indices,
            |index| self.in_dataset(index),
            found,
            |part, own, found| {
                self.indexed(part).inspect(|it| it.dataset.memory_hints(own, found));
            },
        );
    }

    fn stand_in(&self, rows: &IndexBatch, tries: u64, rng: &mut KeyedRng) -> Result<u64> {
        let near = rows.indices[rng.below(rows.indices.len() as u64) as usize];
        let indexed =
            self.in_dataset(near).and_then(|(part, own)| Some((self.indexed(part)?, own)));
        match (indexed, &self.dealt) {
            (Some((indexed, own)), _) => Ok(near - own + rng.below(indexed.dataset.len())),
            (None, Some(dealt)) if tries >= TRIES_IN_BATCH || rows.indices.len() == 1 => {
                dealt.stand_in(rows, TRIES_IN_BATCH, rng)
            }
            (None, _) => Ok(near),
        }
    }

    fn in_hand(self: Arc<Self>) -> Option<InHand> {
        self.dealt.clone().map(|dealt| dealt as _)
    }
}
