//! Threads for read-ahead. tokio's own pool panics when the system refuses its first thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread;

use async_channel::{Receiver, Sender};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::BoxError;
use crate::error::catch;

const MAX_THREADS: usize = 32;

type Job = Box<dyn FnOnce() + Send>;

/// Its threads end once it is dropped, which is when the runtime's thread ends.
struct Pool {
    jobs: Sender<Job>,
    inbox: Receiver<Job>,
    threads: usize,
    /// Each unfinished job holds a clone.
    unfinished: Arc<()>,
}

thread_local! {
    static POOL: RefCell<Pool> = {
        let (jobs, inbox) = async_channel::unbounded();
        RefCell::new(Pool { jobs, inbox, threads: 0, unfinished: Arc::default() })
    };
}

/// Runs `work` on another thread, or on this one if no other can be had. Work that has not started
/// when the future is dropped is left undone.
pub(super) async fn run(work: impl FnOnce() + Send + 'static) -> Result<(), BoxError> {
    let (done, outcome) = oneshot::channel();
    let unfinished = POOL.with_borrow(|pool| Arc::clone(&pool.unfinished));
    let job = Box::new(move || {
        if !done.is_closed() {
            let outcome = catch(|| {
                work();
                Ok(())
            });
            drop(unfinished);
            let _ = done.send(outcome);
        }
    });
    if let Some(job) = POOL.with_borrow_mut(|pool| pool.submit(job)) {
        job();
    }
    outcome.await?
}

impl Pool {
    /// Gives the job back if there is no thread to run it.
    fn submit(&mut self, job: Job) -> Option<Job> {
        if self.threads < MAX_THREADS.min(Arc::strong_count(&self.unfinished) - 1) {
            let (inbox, runtime) = (self.inbox.clone(), Handle::current());
            let started = thread::Builder::new().name("bl-read-ahead".into()).spawn(move || {
                let _runtime = runtime.enter();
                while let Ok(job) = inbox.recv_blocking() {
                    job();
                }
            });
            self.threads += usize::from(started.is_ok());
        }
        match self.threads {
            0 => Some(job),
            _ => self.jobs.try_send(job).err().map(|refused| refused.into_inner()),
        }
    }
}
