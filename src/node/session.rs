//! The collectives, as blocking steps on whichever thread runs them.
//!
//! Ranks wait nowhere but in the barrier, so every wait ends alike on a death or a timeout.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::barrier::{Call, Cause, MAX_RANKS, Round};
use super::control::listed;
use super::member::Member;
use super::message::{Form, Message, WireError, decode, encode};
use super::operation::Operation;
use crate::sys::clock::Timer;
use crate::sys::ipc::Parcel;
use crate::{Bytes, Error, Result};

const FIRST_WARNING: Duration = Duration::from_secs(60);

/// A rank's turn at its node, for one collective or for several that must stay together.
pub(crate) struct Session<'a> {
    pub(super) member: &'a Member,
    timeout: Option<Duration>,
}

impl<'a> Session<'a> {
    pub(super) fn new(member: &'a Member) -> Self {
        Self { member, timeout: member.timeouts.collective }
    }

    /// Limits each later wait of this turn.
    pub(crate) fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// Fails if the node has.
    pub(crate) fn check(&self) -> Result<()> {
        self.member.check()
    }

    /// An `Err` in place of the message becomes the result on every rank.
    pub(crate) fn broadcast(&self, root: u32, message: Option<Result<Message>>) -> Result<Bytes> {
        self.spread(Operation::ClusterBroadcast, root, message)?.into_bytes()
    }

    pub(crate) fn all_gather(&self, message: Result<Message>) -> Result<Vec<Bytes>> {
        self.gather(Operation::ClusterGather, message)
    }

    #[inline]
    pub(super) fn meet(&self, call: Call) -> Result<()> {
        self.pass(self.next_round()?, call)
    }

    /// Gives the root's message to every rank.
    pub(super) fn spread(
        &self,
        operation: Operation,
        root: u32,
        message: Option<Result<Message>>,
    ) -> Result<Message> {
        let (call, size) = (operation.call(root), self.member.topology.local_size());
        if root >= size {
            // The others may have named another root, and must not be left waiting.
            self.meet(call)?;
            let message = format!("root {root} is out of range for {size} local ranks");
            return Err(Error::config(message));
        }
        let mine = (root == self.rank()).then(|| {
            message.unwrap_or_else(|| Err(Error::config("the root gave None, not a value to send")))
        });
        Ok(self.exchange(call, root..root + 1, mine, Ok)?.remove(0))
    }

    /// Gives every rank's message to every rank.
    pub(super) fn gather(&self, operation: Operation, mine: Result<Message>) -> Result<Vec<Bytes>> {
        let everyone = 0..self.member.topology.local_size();
        self.exchange(operation.call(0), everyone, Some(mine), Message::into_bytes)
    }

    /// `keep` takes each message as it comes, so that only one descriptor is open at a time.
    fn exchange<T>(
        &self,
        call: Call,
        senders: Range<u32>,
        mine: Option<Result<Message>>,
        keep: impl Fn(Message) -> Result<T>,
    ) -> Result<Vec<T>> {
        let control = &self.member.control;
        let round = self.next_round()?;
        let (mut my_parcel, mut my_error) = (None, None);
        match mine.map(|mine| self.export(mine?)) {
            Some(Ok(Message { inline, parcel })) => {
                let form = if parcel.is_some() { Form::WithParcel } else { Form::Inline };
                control.post(round, self.rank(), form, &inline);
                my_parcel = parcel;
            }
            Some(Err(error)) => {
                let wire = encode(&WireError::from(&error)).unwrap_or_default();
                control.post(round, self.rank(), Form::Error, &wire);
                my_error = Some(error);
            }
            None => {}
        }
        self.pass(round, call)?;

        let posts: Vec<_> = senders.map(|rank| (rank, control.read(round, rank))).collect();
        if let Some((rank, (_, wire))) = posts.iter().find(|(_, (form, _))| *form == Form::Error) {
            // The rank that it came from still has the error's source.
            let error = match my_error.filter(|_| *rank == self.rank()) {
                Some(error) => error,
                None => decode::<WireError>(wire)?.into(),
            };
            let alone = self.member.topology.world_size() == 1;
            return Err(if alone { error } else { error.context(control.name(*rank)) });
        }
        let mut kept = Vec::with_capacity(posts.len());
        for (sender, (form, inline)) in posts {
            let parcel = match form {
                Form::WithParcel => {
                    self.pass_on(call, sender, my_parcel.take_if(|_| sender == self.rank()))?
                }
                _ => None,
            };
            kept.push(keep(Message { inline, parcel }));
        }
        // Only now, because a rank that stopped at its first error would be out of step.
        kept.into_iter().collect()
    }

    /// Before the first barrier, so that a lack of room is an error that leaves the ranks in step.
    fn export(&self, Message { inline, parcel }: Message) -> Result<Message> {
        let parcel = parcel.map(|parcel| self.member.link.export(parcel)).transpose();
        Ok(Message {
            inline,
            parcel: parcel.map_err(|e| Error::io("cannot get shared memory", e))?,
        })
    }

    /// Takes the sender's parcel to every rank, by way of the leader.
    fn pass_on(
        &self,
        call: Call,
        sender: u32,
        mut parcel: Option<Parcel>,
    ) -> Result<Option<Parcel>> {
        let (rank, link) = (self.rank(), &self.member.link);
        let failed = |peer, error: io::Error| match error.kind() {
            io::ErrorKind::BrokenPipe => self.member.fail(Cause::Died(peer)),
            _ => self.member.break_off(Error::io("cannot pass memory between ranks", error)),
        };
        if sender != 0 {
            if let Some(parcel) = &parcel {
                link.send(0, parcel).map_err(|error| failed(0, error))?;
            }
            self.meet(call)?;
            if rank == 0 {
                parcel = Some(link.receive(sender).map_err(|error| failed(sender, error))?);
            }
        }
        if let (0, Some(parcel)) = (rank, &parcel) {
            for peer in (1..self.member.topology.local_size()).filter(|&peer| peer != sender) {
                link.send(peer, parcel).map_err(|error| failed(peer, error))?;
            }
        }
        self.meet(call)?;
        if parcel.is_none() {
            parcel = Some(link.receive(0).map_err(|error| failed(0, error))?);
        }
        if link.sends_by_name() {
            self.meet(call)?;
        }
        Ok(parcel)
    }

    fn rank(&self) -> u32 {
        self.member.topology.local_rank()
    }

    #[inline]
    pub(super) fn next_round(&self) -> Result<Round> {
        self.member.control.barrier.round().map_err(|cause| self.member.error(cause))
    }

    #[inline]
    fn pass(&self, round: Round, call: Call) -> Result<()> {
        self.arrive(round, call).unwrap_or_else(|| self.wait(round, call))
    }

    /// The first half of a passage, which never sleeps. `None` leaves the rest to
    /// [`wait`](Self::wait).
    #[inline]
    pub(super) fn arrive(&self, round: Round, call: Call) -> Option<Result<()>> {
        let barrier = &self.member.control.barrier;
        barrier.arrive(round, self.rank(), call);
        let poll = || barrier.outcome(round);
        let outcome = poll().or_else(|| self.member.spinner.until(poll))?;
        Some(outcome.map_err(|cause| self.member.error(cause)))
    }

    pub(super) fn wait(&self, round: Round, call: Call) -> Result<()> {
        let control = &self.member.control;
        let mut timer = self.timeout.map(Timer::start);
        let (start, mut next_warning) = (Instant::now(), FIRST_WARNING);
        loop {
            // Without a timeout there is nothing to count, and no reason to wake at every tick.
            let until_warning = Some(next_warning.saturating_sub(start.elapsed()));
            match timer.as_mut().map_or(until_warning, Timer::next_wait) {
                Some(wait) => control.barrier.sleep(round, wait),
                None if control.barrier.outcome(round).is_some() => {}
                None => {
                    let late = control.missing().find(|&rank| rank != self.rank());
                    let late = late.unwrap_or(MAX_RANKS);
                    control.barrier.fail(Cause::Timeout { waiter: self.rank(), late });
                }
            }
            if let Some(outcome) = control.barrier.outcome(round) {
                return outcome.map_err(|cause| self.member.error(cause));
            }
            let waited = start.elapsed();
            if waited >= next_warning {
                let late = listed(control.missing().map(|rank| control.name(rank)));
                let doing = Operation::describe(call.operation, call.root);
                tracing::warn!("{doing} has waited {} s for {late}", waited.as_secs());
                next_warning = waited * 2;
            }
        }
    }
}
