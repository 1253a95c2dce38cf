//! Who am I: this rank's place in the job.

mod job;
mod launch;
mod place;
#[cfg(test)]
mod tests;

pub(crate) use launch::{Launch, Launcher};
pub use place::Topology;
