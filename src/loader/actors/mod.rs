//! The loader's threads. Each is handed what it needs, and sees nothing else.

mod io;
mod messages;
mod sampler;
mod tuner;
mod upload;
mod watchdog;
mod worker;

pub(super) use io::start_runtime;
pub(super) use messages::{Contents, Entry, Inbox, Loaded, Queue, Restart, Slot, actor_died};
pub(super) use sampler::{MOST_QUEUED, SamplerActor};
pub(super) use tuner::{Chosen, TunerActor};
pub(crate) use upload::Transfer;
pub(super) use upload::UploadActor;
pub(super) use watchdog::Watchdog;
pub(super) use worker::Worker;
