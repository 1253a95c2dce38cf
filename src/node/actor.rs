//! The node-sync actor: a thread that runs one rank's collectives in the order of their calls.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};

use async_channel::{Receiver, Sender};

use super::barrier::Call;
use super::member::Member;
use super::session::Session;
use super::threads::{awaited, spawn, stopped};
use crate::error::catch;
use crate::sys::fork::{Owned, Owner};
use crate::{Error, ErrorKind, Result};

/// Only collectives whose futures were dropped can pile up.
const QUEUE: usize = 1024;

type Job = Box<dyn FnOnce(&Shared) + Send>;

struct Shared {
    member: Member,
    /// Jobs sent and not yet finished.
    queued: AtomicUsize,
}

pub(super) struct Actor {
    owner: Owner,
    shared: Arc<Shared>,
    /// Whether a caller is waiting for a result.
    busy: Arc<AtomicBool>,
    jobs: Sender<Job>,
    thread: Option<JoinHandle<()>>,
}

/// One caller's hold on the node.
struct Turn(Arc<AtomicBool>);

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}

impl Actor {
    pub(super) fn start(member: Member) -> Result<Owned<Self>> {
        let shared = Arc::new(Shared { member, queued: AtomicUsize::new(0) });
        let (jobs, inbox) = async_channel::bounded::<Job>(QUEUE);
        let own = Arc::clone(&shared);
        let thread = spawn("batchline-node", move || {
            while let Ok(job) = inbox.recv_blocking() {
                job(&own);
            }
        })?;
        let (owner, thread) = (Owner::new(), Some(thread));
        Ok(owner.bind(Self { owner: owner.clone(), shared, busy: Arc::default(), jobs, thread }))
    }

    pub(super) fn member(&self) -> &Member {
        &self.shared.member
    }

    /// Queues `job` at once. The future only collects the result.
    pub(super) fn run<T, J>(&self, job: J) -> impl Future<Output = Result<T>> + Send + use<T, J>
    where
        T: Send + 'static,
        J: FnOnce(&mut Session) -> Result<T> + Send + 'static,
    {
        let queued = self.take_turn().and_then(|turn| Ok((turn, self.queue(job)?)));
        let queued = queued.map(|(turn, reply)| (turn, awaited(&self.owner, reply)));
        async move {
            let (_turn, reply) = queued?;
            reply.await
        }
    }

    /// [`run`](Self::run) for a barrier. With nothing queued, the caller arrives by itself, and
    /// wakes the actor only if the others keep it waiting.
    pub(super) fn meet(&self, call: Call) -> impl Future<Output = Result<()>> + Send + use<> {
        let begun = self.take_turn().and_then(|turn| {
            if self.shared.queued.load(Acquire) != 0 {
                return Ok((turn, Some(self.queue(move |session| session.meet(call))?)));
            }
            let session = Session::new(self.member());
            let round = session.next_round()?;
            match session.arrive(round, call) {
                Some(outcome) => outcome.map(|()| (turn, None)),
                None => Ok((turn, Some(self.queue(move |session| session.wait(round, call))?))),
            }
        });
        let begun = begun.map(|(turn, reply)| (turn, reply.map(|r| awaited(&self.owner, r))));
        async move {
            let (_turn, Some(reply)) = begun? else { return Ok(()) };
            reply.await
        }
    }

    /// Runs `job` on this thread, which saves two wake-ups, once the queue is empty.
    #[inline]
    pub(super) fn blocking_run<T>(&self, job: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let _turn = self.take_turn()?;
        if self.shared.queued.load(Acquire) != 0 {
            self.queue(|_| Ok(()))?.recv_blocking().map_err(|_| stopped())??;
        }
        perform(self.member(), job)
    }

    #[inline]
    fn take_turn(&self) -> Result<Turn> {
        self.owner.check("Node")?;
        if self.busy.swap(true, Acquire) {
            return Err(Error::config(
                "another collective is in progress on this Node or a clone of it; finish or drop \
                 that one first, so that all ranks make their calls in the same order",
            ));
        }
        Ok(Turn(Arc::clone(&self.busy)))
    }

    fn queue<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<Receiver<Result<T>>> {
        let (reply, result) = async_channel::bounded(1);
        self.shared.queued.fetch_add(1, Relaxed);
        let sent = self.jobs.try_send(Box::new(move |shared| {
            let result = perform(&shared.member, job);
            shared.queued.fetch_sub(1, Release);
            let _ = reply.try_send(result);
        }));
        sent.map(|()| result).map_err(|refusal| {
            self.shared.queued.fetch_sub(1, Relaxed);
            let full = format!("{QUEUE} collectives whose futures were dropped are still waiting");
            // This rank has now skipped a call that the others will make.
            let why =
                if refusal.is_full() { Error::new(ErrorKind::Limit, full) } else { stopped() };
            self.member().break_off(why)
        })
    }
}

/// A panic between two steps fails the node, or the other ranks would wait for the second.
#[inline]
fn perform<T>(member: &Member, job: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    catch(|| Ok(job(&mut Session::new(member))))
        .unwrap_or_else(|panic| Err(member.break_off(Error::wrap("a collective", panic))))
}

impl Drop for Actor {
    /// What is queued still runs, and the rank leaves after it.
    fn drop(&mut self) {
        // A busy thread is detached here, while it cannot end; see `sys::detach`.
        let idle = self.thread.take().filter(|actor| {
            self.shared.queued.load(Acquire) == 0 && actor.thread().id() != thread::current().id()
        });
        self.jobs.close();
        let _ = idle.map(JoinHandle::join);
    }
}
