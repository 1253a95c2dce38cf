//! The thread on which downloads run, whoever waits for them.

use std::sync::mpsc;
use std::thread;

use futures::FutureExt;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::sys::detach::spawn_detached;
use crate::sys::fork::{Owned, Owner};
use crate::{Error, ErrorKind, Result};

const DISK_THREADS: usize = 4;

pub(super) struct Runtime {
    handle: Handle,
    owner: Owner,
    _stop: Owned<oneshot::Sender<()>>,
}

impl Runtime {
    pub(super) fn start() -> Result<Self> {
        let ((stop, stopped), (started, handle)) = (oneshot::channel(), mpsc::sync_channel(1));
        let run = move || {
            let mut builder = Builder::new_current_thread();
            builder.enable_all().max_blocking_threads(DISK_THREADS).thread_name("bl-cache");
            match builder.build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    let _ = runtime.block_on(stopped);
                }
                Err(cause) => drop(started.send(Err(cause))),
            }
        };
        let failed = |cause| Error::io("starting the thread for downloads", cause);
        spawn_detached(thread::Builder::new().name("bl-storage".into()), run).map_err(failed)?;
        let (handle, owner) = (handle.recv().map_err(died)?.map_err(failed)?, Owner::new());
        Ok(Self { handle, _stop: owner.bind(stop), owner })
    }

    /// Fails in a child of `fork`, which lacks the thread.
    pub(super) fn check(&self) -> Result<()> {
        self.owner.check("Storage")
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(work);
    }

    /// Runs `work` here, for a caller on any executor. Dropping the future ends it.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.check()?;
        let (task, outcome) = work.remote_handle();
        self.spawn(task);
        outcome.await
    }
}

pub(super) fn died(_: impl Sized) -> Error {
    Error::new(ErrorKind::Disconnected, "the thread for downloads has died")
}
