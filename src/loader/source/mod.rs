//! Where work comes from. The actors and the trainer's end know only [`Source`].

mod indexed;
mod job;
mod read_ahead;

pub(super) use indexed::{AnyDataset, BadSamples, Indexed};
pub(super) use job::{Job, Keys, Label, Outline, Samples, Source};
pub(crate) use read_ahead::Demand;
