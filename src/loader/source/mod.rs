//! Where work comes from. The actors and the trainer's end know only [`Source`].

mod crew;
mod indexed;
mod job;
mod mix;
mod read_ahead;
mod stream;

pub(super) use crew::{Chore, Crew};
pub(super) use indexed::{AnyDataset, Indexed};
pub use job::Drawn;
pub(super) use job::{
    BadSamples, End, Job, Keys, Label, Outline, Samples, Skipped, Source, Turn, Verdict, Vote,
};
pub(super) use mix::{Change, Content, Ingredient, Mixing};
pub(crate) use read_ahead::Demand;
pub use stream::Collective;
#[cfg(feature = "import")]
pub(super) use stream::sample_in_hand;
pub(super) use stream::{
    CountStage, Course, Live, Origin, Ranks, StreamSettings, Streamed, load_kept, load_packed,
};
