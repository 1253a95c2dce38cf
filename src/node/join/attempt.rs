//! The steps of joining that the leader and the other ranks have in common.

use std::cell::RefCell;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_128;

use super::note::{Note, refused};
use crate::node::control::{Control, rank_name};
use crate::sys::clock::Timer;
use crate::sys::ipc::{Listener, Parcel, Segment, Socket, Words, process};
use crate::{Error, ErrorKind, Result, Topology};

/// How long a failing rank stays to tell the others why.
pub(super) const GRACE: Duration = Duration::from_secs(1);
/// The longest that a wait goes without looking at the clock and at its caller.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// One rank's attempt to join.
pub(super) struct Attempt<'a> {
    pub(super) topology: Topology,
    pub(super) job: u128,
    /// The leader's socket, and the start of the name by which each rank is claimed.
    pub(super) name: String,
    timer: RefCell<Timer>,
    pub(super) timeout: Duration,
    pub(super) cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(
        topology: Topology,
        job: &str,
        timeout: Duration,
        cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        let job = xxh3_128(job.as_bytes());
        let name = format!("batchline-{}-{:016x}", process::user(), job as u64);
        // A shorter timer would not count the whole of a tick.
        let timer = RefCell::new(Timer::start(timeout.max(GRACE)));
        Self { topology, job, name, timer, timeout, cancelled }
    }

    /// How long this process has run since the attempt began.
    pub(super) fn waited(&self) -> Duration {
        self.timer.borrow_mut().elapsed()
    }

    /// Holds a name for this rank for the life of the node, so that a second process which claims
    /// the rank learns of it at once, even if the others have long since met.
    pub(super) fn claim_rank(&self) -> Result<Option<Listener>> {
        let name = format!("{}.{}", self.name, self.topology.local_rank());
        loop {
            if let Some(claim) = Listener::bind(&name).map_err(refused)? {
                return Ok(Some(claim));
            }
            // No rival: another node of this process, a stranger, or a dead rank's forked child.
            let Some(rival) = Listener::holder(&name).map_err(refused)?.filter(|holder| {
                holder.uid == process::user()
                    && holder.pid != std::process::id()
                    && process::may_be_running(holder.pid)
            }) else {
                return Ok(None);
            };
            // A rank that was killed just now takes a moment to go.
            if self.waited() > GRACE / 2 {
                return Err(self.report_twin(rival.pid));
            }
            std::thread::sleep(TICK);
        }
    }

    /// Fails the job for a rank that is claimed twice, if its ranks are still meeting.
    pub(super) fn report_twin(&self, other_pid: u32) -> Error {
        let name = rank_name(self.topology.local_rank(), Some(self.topology.rank()));
        let error = claimed_twice(&name, [other_pid, std::process::id()]);
        if let Ok(Some(leader)) = self.call_leader(self.waited() + GRACE) {
            let _ = Note::Refusal((&error).into()).send(&leader, None);
        }
        error
    }

    /// `None` if no leader has appeared by `until`, counted from the start.
    pub(super) fn call_leader(&self, until: Duration) -> Result<Option<Socket>> {
        let mut pause = Duration::from_micros(200);
        loop {
            self.check_cancelled()?;
            if let Some(socket) = Socket::connect(&self.name).map_err(refused)? {
                return self.check_owner(&socket).map(|()| Some(socket));
            }
            if self.waited() >= until {
                return Ok(None);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(TICK / 5);
        }
    }

    /// An abstract socket has no permissions: anyone can take its name.
    pub(super) fn check_owner(&self, socket: &Socket) -> Result<()> {
        let (owner, user) = (socket.peer().map_err(refused)?, process::user());
        if owner.uid == user {
            return Ok(());
        }
        let message = format!(
            "refusing process {} as leader: it holds this job's socket @{}, but belongs to user {}, \
             not {user}; set BATCHLINE_JOB to give the job another name",
            owner.pid, self.name, owner.uid
        );
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    pub(super) fn check_cancelled(&self) -> Result<()> {
        if (self.cancelled)() {
            let name = self.name_of(self.topology.local_rank());
            return Err(Error::new(ErrorKind::Disconnected, format!("{name} gave up joining")));
        }
        Ok(())
    }

    pub(super) fn map(&self, segment: &Parcel) -> Result<Control> {
        let size = self.topology.local_size();
        let segment = Segment::map(segment, Control::words(size))
            .map_err(|error| Error::io("cannot map the control block", error))?;
        Ok(Control::new(Words::Shared(segment), size))
    }

    /// The name of a rank that has not said its number in the job.
    pub(super) fn name_of(&self, local_rank: u32) -> String {
        let one_machine = self.topology.local_size() == self.topology.world_size();
        rank_name(local_rank, one_machine.then_some(local_rank))
    }

    pub(super) fn timed_out(&self, missing: &str) -> Error {
        let waited = self.waited().as_secs_f64();
        Error::new(ErrorKind::Timeout, format!("{missing} did not join within {waited:.1} s"))
    }
}

pub(super) fn claimed_twice(rank: &str, [one, other]: [u32; 2]) -> Error {
    let message = format!("{rank} is claimed twice, by processes {one} and {other}");
    Error::new(ErrorKind::Mismatch, message)
}

pub(super) fn died_joining(rank: &str) -> Error {
    Error::new(ErrorKind::Disconnected, format!("{rank} died or left while the ranks were joining"))
}
