//! Who am I: this rank's place in the job.

mod cpus;
mod detect;
mod job;
mod launch;
mod launchers;
mod place;
mod reader;
mod slurm;
#[cfg(test)]
mod tests;

pub(crate) use cpus::cpu_share;
pub use launch::Launch;
pub(crate) use launchers::Launcher;
pub use place::Topology;
