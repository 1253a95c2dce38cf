//! The thread that runs the fetches.

use std::sync::mpsc;

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::messages::actor_died;
use crate::loader::threads::Spawner;
use crate::{Error, Result};

const BLOCKING_THREADS: usize = 32;

/// Gives the runtime, and what stops it when dropped. The runtime is made and dropped on its own
/// thread, because dropping it within the trainer's runtime would panic.
pub(crate) fn start_runtime(spawner: &Spawner) -> Result<(Handle, oneshot::Sender<()>)> {
    let (stop, stopped) = oneshot::channel();
    let (started, handle) = mpsc::sync_channel(1);
    spawner.spawn("io", move || {
        let built = runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("bl-blocking")
            .build();
        match built {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => drop(started.send(Err(cause))),
        }
    })?;
    let handle = handle.recv().map_err(|_| actor_died("I/O"))?;
    Ok((handle.map_err(|cause| Error::io("starting the loader's runtime", cause))?, stop))
}
