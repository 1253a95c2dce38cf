//! A batch of drafts, and the launches that turn them into its pixels.

use std::ops::Range;

use super::draft::MOST_BYTES;
use crate::batch::Array;
use crate::picture::layout::{Batch, Job, Row, STAGES, Stage};
use crate::{Error, ErrorKind, Result};

/// Rows run in waves that share one scratch buffer. It holds any two, since partners go together.
const WAVE_BYTES: usize = 2 * MOST_BYTES;
/// A grid is at most 65,535 blocks high.
const WAVE_ROWS: usize = 1 << 15;

pub(crate) struct Program {
    /// The first `len` bytes are the drafts.
    pub(crate) rows: Array<u8>,
    pub(crate) len: usize,
    /// A [`Batch`], its [`Job`]s, and the values of noise.
    pub(crate) table: Array<u8>,
    pub(crate) launches: Vec<Launch>,
    /// A power of two, so that batches can share buffers.
    pub(crate) scratch_bytes: usize,
    pub(crate) shape: [usize; 4],
}

pub(crate) struct Launch {
    pub(crate) stage: usize,
    pub(crate) jobs: Range<usize>,
    /// Of the job that has most.
    pub(crate) items: usize,
    pub(crate) round: u32,
}

/// What a recipe adds to a batch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mixing<'a> {
    /// For each row, the one whose partner it is in turn; empty if no rows are mixed.
    pub(crate) partners: &'a [usize],
    pub(crate) quantiles: &'a [f32],
}

impl Program {
    /// `starts` has each row's place in `rows`.
    pub(crate) fn new(
        (rows, len): (Array<u8>, usize),
        starts: &[usize],
        mut batch: Batch,
        Mixing { partners, quantiles }: Mixing<'_>,
        allocate: impl FnOnce(usize) -> Result<Array<u8>>,
    ) -> Result<Self> {
        let [width, height, channels] =
            [batch.canvas[0], batch.canvas[1], batch.channels].map(|count| count as usize);
        if width * height > 1 << 30 {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("{width}×{height} is too large a row for a GPU"),
            ));
        }
        let head =
            |place: usize| bytemuck::from_bytes::<Row>(&rows[starts[place]..][..size_of::<Row>()]);
        let (mut jobs, mut launches) = (Vec::with_capacity(starts.len()), Vec::new());
        let (mut wave, mut scratch_bytes) = (Wave::default(), 0);
        for own in 0..starts.len() {
            let partner = partners.get(own).copied().unwrap_or(own);
            let pair = &[own, partner][..usize::from(partner >= own) + usize::from(partner > own)];
            let bytes: usize = pair.iter().map(|&place| head(place).scratch_bytes as usize).sum();
            if wave.bytes + bytes > WAVE_BYTES || wave.jobs.len() >= WAVE_ROWS {
                wave.launch(width * height, &mut launches);
            }
            for (&place, partner) in pair.iter().zip((jobs.len()..jobs.len() + pair.len()).rev()) {
                let (row, scratch) = (starts[place] as u64, wave.bytes as u32);
                jobs.push(Job {
                    row,
                    scratch,
                    place: place as u32,
                    partner: partner as u32,
                    unused: 0,
                });
                wave.add(head(place));
            }
            scratch_bytes = scratch_bytes.max(wave.bytes.next_power_of_two());
        }
        wave.launch(width * height, &mut launches);

        batch.quantiles = (size_of::<Batch>() + size_of_val(&jobs[..])) as u32;
        let parts = [
            bytemuck::bytes_of(&batch),
            bytemuck::cast_slice(&jobs),
            bytemuck::cast_slice(quantiles),
        ];
        let mut table = allocate(parts.iter().map(|part| part.len()).sum())?;
        parts.iter().fold(&mut table[..], |rest, part| {
            let (own, rest) = rest.split_at_mut(part.len());
            own.copy_from_slice(part);
            rest
        });
        let shape = match batch.is_interleaved {
            0 => [starts.len(), channels, height, width],
            _ => [starts.len(), height, width, channels],
        };
        Ok(Self { rows, len, table, launches, scratch_bytes, shape })
    }

    /// A batch of no rows.
    pub(crate) fn empty() -> Result<Self> {
        let nothing = || Array::from_slice(&[], &[0]);
        Ok(Self {
            rows: nothing()?,
            len: 0,
            table: nothing()?,
            launches: Vec::new(),
            scratch_bytes: 0,
            shape: [0; 4],
        })
    }
}

#[derive(Default)]
struct Wave {
    jobs: Range<usize>,
    bytes: usize,
    items: [u32; STAGES],
    rounds: u32,
}

impl Wave {
    fn add(&mut self, row: &Row) {
        self.jobs.end += 1;
        self.bytes += row.scratch_bytes as usize;
        self.items = std::array::from_fn(|stage| self.items[stage].max(row.items[stage]));
        self.rounds = self.rounds.max(row.edits.len);
    }

    /// Ends this wave and begins the next.
    fn launch(&mut self, canvas: usize, launches: &mut Vec<Launch>) {
        let (edit, store) = (Stage::Count as usize, Stage::Store as usize);
        self.items[store] = canvas as u32;
        let edits =
            (0..self.rounds).flat_map(|round| (edit..store).map(move |stage| (stage, round)));
        for (stage, round) in (0..edit).map(|stage| (stage, 0)).chain(edits).chain([(store, 0)]) {
            let (jobs, items) = (self.jobs.clone(), self.items[stage] as usize);
            launches.extend((items > 0).then_some(Launch { stage, jobs, items, round }));
        }
        *self = Self { jobs: self.jobs.end..self.jobs.end, ..Self::default() };
    }
}
