//! Starting named threads, and waiting a while for them to end.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use crate::sys::lock::Lock;
use crate::{Error, Result};

/// User code gets as much stack as it would on the main thread.
pub(super) const STACK_BYTES: usize = 8 << 20;
/// Parsers recurse once for each level of nesting.
const READER_STACK_BYTES: usize = 32 << 20;
/// How long dropping a loader waits for user code to return.
const GRACE: Duration = Duration::from_secs(1);

type Handles = Arc<Mutex<Vec<JoinHandle<()>>>>;

#[derive(Clone)]
pub(super) struct Spawner {
    handles: Handles,
    alive: mpsc::Sender<()>,
}

/// Joins the threads when dropped, unless one is stuck. Every [`Spawner`] must be on its way out.
pub(super) struct Threads {
    handles: Handles,
    /// In a mutex only so that a loader is `Sync`.
    all_ended: Mutex<mpsc::Receiver<()>>,
}

impl Threads {
    pub(super) fn new() -> (Self, Spawner) {
        let ((alive, all_ended), handles) = (mpsc::channel(), Handles::default());
        let spawner = Spawner { handles: Arc::clone(&handles), alive };
        (Self { handles, all_ended: Mutex::new(all_ended) }, spawner)
    }
}

impl Spawner {
    pub(super) fn spawn(&self, role: &str, run: impl FnOnce() + Send + 'static) -> Result<Thread> {
        self.spawn_with(STACK_BYTES, role, run)
    }

    pub(super) fn spawn_reader(
        &self,
        role: &str,
        run: impl FnOnce() + Send + 'static,
    ) -> Result<Thread> {
        self.spawn_with(READER_STACK_BYTES, role, run)
    }

    fn spawn_with(
        &self,
        stack: usize,
        role: &str,
        run: impl FnOnce() + Send + 'static,
    ) -> Result<Thread> {
        let alive = self.alive.clone();
        let subscriber = tracing::dispatcher::get_default(Clone::clone);
        let span = tracing::info_span!("actor", role);
        let builder = thread::Builder::new().name(format!("bl-{role}")).stack_size(stack);
        let spawned = builder.spawn(move || {
            let _alive = alive;
            // Follow a subscriber that is scoped to the building thread; without one, leave room
            // for a global subscriber that is set later.
            let scoped = !subscriber.is::<tracing::subscriber::NoSubscriber>();
            let _subscriber = scoped.then(|| tracing::dispatcher::set_default(&subscriber));
            span.in_scope(run);
        });
        let failed = |cause| Error::io(format!("starting the loader's {role} thread"), cause);
        let handle = spawned.map_err(failed)?;
        let thread = handle.thread().clone();
        let mut handles = self.handles.locked();
        // A stream's lanes come and go with its passes. `sys::detach` says why they are joined.
        handles.extract_if(.., |handle| handle.is_finished()).for_each(|ended| drop(ended.join()));
        handles.push(handle);
        Ok(thread)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let Ok(all_ended) = self.all_ended.get_mut() else { return };
        if all_ended.recv_timeout(GRACE) == Err(mpsc::RecvTimeoutError::Timeout) {
            tracing::warn!("the loader was dropped; its threads end when their user code returns");
            return;
        }
        let mut handles = self.handles.locked();
        handles.drain(..).for_each(|thread| drop(thread.join()));
    }
}
