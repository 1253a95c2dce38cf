//! The thread on which downloads run, whoever waits for them.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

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

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Unlike an executor's `block_on`, it also works inside one.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
    // Inside a tokio task, a used-up budget would otherwise keep it pending for ever.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    WAKER.with(|waker| {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(value) => return value,
                Poll::Pending => thread::park(),
            }
        }
    })
}
