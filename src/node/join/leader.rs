//! Joining, for local rank 0.

use std::collections::BTreeSet;
use std::num::NonZero;

use super::attempt::{Attempt, GRACE, TICK, claimed_twice, died_joining};
use super::note::{Heard, Hello, Note, other_protocol, refused};
use super::peers::{Joined, Peer};
use crate::node::control::{Control, listed, rank_name};
use crate::sys::ipc::poll::{Event, first_ready};
use crate::sys::ipc::{Listener, Parcel, Segment, Socket, process};
use crate::{Error, ErrorKind, Result};

/// A process of our user that has connected.
struct Guest {
    peer: Peer,
    pid: u32,
    hello: Option<Hello>,
}

struct Lobby<'a> {
    attempt: &'a Attempt<'a>,
    listener: Listener,
    guests: Vec<Guest>,
    /// The most ranks that anyone has said there are.
    expected: u32,
}

pub(super) fn lead(attempt: &Attempt) -> Result<Joined> {
    let (listener, expected) = (take_name(attempt)?, attempt.topology.local_size());
    let mut lobby = Lobby { attempt, listener, guests: Vec::new(), expected };
    let (segment, control) = match lobby.fill().and_then(|()| lobby.make_control()) {
        Ok(made) => made,
        Err(error) => {
            lobby.turn_away(&error);
            return Err(error);
        }
    };
    // The name is free before any rank goes on, so that the same ranks can join another node.
    let Lobby { listener, guests, .. } = lobby;
    drop(listener);

    let mut ranks: Vec<_> = guests.into_iter().filter_map(|g| Some((g.hello?, g.peer))).collect();
    ranks.sort_by_key(|(hello, _)| hello.local_rank);
    let (hellos, peers): (Vec<_>, Vec<_>) = ranks.into_iter().unzip();
    control.set_ranks([attempt.topology.rank()].into_iter().chain(hellos.iter().map(|h| h.rank)));
    let own_core = hellos.len() < cores_among(&hellos);
    for peer in &peers {
        Note::Start { own_core }.send(&peer.socket, Some(&segment))?;
    }
    Ok(Joined { control, segment, peers, own_core })
}

fn take_name(attempt: &Attempt) -> Result<Listener> {
    // An attempt that was given up, or a child that is being spawned, holds the name for a moment.
    let until = attempt.waited() + GRACE / 2;
    while attempt.waited() < until {
        if let Some(listener) = Listener::bind(&attempt.name).map_err(refused)? {
            return Ok(listener);
        }
        std::thread::sleep(TICK / 5);
        attempt.check_cancelled()?;
    }
    if let Some(holder) = Socket::connect(&attempt.name).map_err(refused)? {
        attempt.check_owner(&holder)?;
        return Err(attempt.report_twin(holder.peer().map_err(refused)?.pid));
    }
    Listener::bind(&attempt.name).map_err(refused)?.ok_or_else(|| {
        let message = format!(
            "another process holds this job's socket @{}; set BATCHLINE_JOB to give the job \
             another name",
            attempt.name
        );
        Error::new(ErrorKind::Mismatch, message)
    })
}

/// How many cores the ranks have between them. Launchers often bind each to one of its own.
fn cores_among(hellos: &[Hello]) -> usize {
    let own = process::cores();
    let quota = std::thread::available_parallelism().map_or(1, NonZero::get);
    if quota < own.len() {
        return quota;
    }
    hellos.iter().flat_map(|hello| &hello.cores).chain(&own).collect::<BTreeSet<_>>().len()
}

impl Lobby<'_> {
    fn hellos(&self) -> impl Iterator<Item = (&Hello, u32)> {
        self.guests.iter().filter_map(|guest| Some((guest.hello.as_ref()?, guest.pid)))
    }

    /// Waits until every rank has said hello.
    fn fill(&mut self) -> Result<()> {
        loop {
            if let Some(guest) = self.accept()? {
                Note::Welcome.send(&guest.peer.socket, Socket::own_exit().as_ref())?;
                self.guests.push(guest);
            }
            let mut overdue = self.attempt.waited() >= self.attempt.timeout;
            for index in (0..self.guests.len()).rev() {
                overdue |= self.hear(index)?;
            }
            if self.hellos().count() + 1 == self.attempt.topology.local_size() as usize {
                return Ok(());
            }
            if overdue {
                let present: BTreeSet<_> = self.hellos().map(|(h, _)| h.local_rank).collect();
                let all = 1..self.attempt.topology.local_size();
                let missing = all.filter(|rank| !present.contains(rank));
                return Err(self
                    .attempt
                    .timed_out(&listed(missing.map(|r| self.attempt.name_of(r)))));
            }
            self.attempt.check_cancelled()?;
            let news = self.guests.iter().flat_map(|guest| guest.peer.news());
            let events: Vec<_> = news.chain([Event::readable(&self.listener)]).collect();
            first_ready(&events, Some(TICK)).map_err(refused)?;
        }
    }

    /// The next caller, unless it belongs to another user, who is told nothing.
    fn accept(&self) -> Result<Option<Guest>> {
        let Some(socket) = self.listener.accept().map_err(refused)? else { return Ok(None) };
        let caller = socket.peer().map_err(refused)?;
        if caller.uid != process::user() {
            tracing::warn!(
                pid = caller.pid,
                uid = caller.uid,
                "turned away another user's process"
            );
            return Ok(None);
        }
        Ok(Some(Guest { peer: Peer::new(socket), pid: caller.pid, hello: None }))
    }

    /// Takes one guest's next note, and says whether that guest has waited too long.
    fn hear(&mut self, index: usize) -> Result<bool> {
        let guest = &self.guests[index];
        match (guest.peer.listen()?, &guest.hello) {
            (Heard::Nothing, _) => {}
            (Heard::Note(Note::Hello(hello), exit), None) => {
                self.expected = self.expected.max(hello.local_size);
                self.check(&hello, guest.pid)?;
                let guest = &mut self.guests[index];
                guest.hello = Some(hello);
                guest.peer.watch_exit(exit);
            }
            (Heard::Note(Note::Overdue, _), _) => return Ok(true),
            (Heard::Note(Note::Refusal(error), _), _) => return Err(error.into()),
            (Heard::Note(..), _) => return Err(other_protocol()),
            (Heard::Gone, Some(hello)) => {
                return Err(died_joining(&rank_name(hello.local_rank, Some(hello.rank))));
            }
            (Heard::Gone, None) => drop(self.guests.swap_remove(index)),
        }
        Ok(false)
    }

    fn check(&self, hello: &Hello, pid: u32) -> Result<()> {
        let own = self.attempt.topology;
        if hello.job != self.attempt.job || hello.local_rank >= hello.local_size {
            let message = format!("process {pid} of another job came to this job's socket");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let name = rank_name(hello.local_rank, Some(hello.rank));
        if (hello.local_size, hello.world_size) != (own.local_size(), own.world_size()) {
            let sizes = |world, local| format!("{world} ranks with {local} on this machine");
            let message = format!(
                "the ranks disagree on the size of the job: {name} says {}, and {} says {}",
                sizes(hello.world_size, hello.local_size),
                rank_name(0, Some(own.rank())),
                sizes(own.world_size(), own.local_size()),
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let others = self.hellos().map(|(other, pid)| (other.local_rank, other.rank, pid));
        let mut places = others.chain([(0, own.rank(), std::process::id())]);
        match places.find(|place| place.0 == hello.local_rank || place.1 == hello.rank) {
            Some((_, rank, twin)) if rank == hello.rank => Err(claimed_twice(&name, [twin, pid])),
            Some((local, _, twin)) => Err(claimed_twice(&rank_name(local, None), [twin, pid])),
            None => Ok(()),
        }
    }

    fn make_control(&self) -> Result<(Parcel, Control)> {
        let ranks = self.attempt.topology.local_size();
        let words = Control::words(ranks);
        let segment = Segment::create(words, ranks).map_err(|error| {
            let size = (4 * words).div_ceil(1024);
            Error::io(format!("cannot get {size} KiB of memory for the control block"), error)
        })?;
        let control = self.attempt.map(&segment)?;
        Ok((segment, control))
    }

    /// Tells the guests why the job has failed, and the ranks that come a moment later too.
    fn turn_away(self, error: &Error) {
        let refusal = Note::Refusal(error.into());
        let tell = |guest: &Guest| drop(refusal.send(&guest.peer.socket, None));
        self.guests.iter().for_each(tell);
        let (until, mut told) = (self.attempt.waited() + GRACE, self.guests.len() as u32);
        let lingers = error.kind() != ErrorKind::Timeout && !(self.attempt.cancelled)();
        while lingers && told + 1 < self.expected && self.attempt.waited() < until {
            let _ = first_ready(&[Event::readable(&self.listener)], Some(TICK));
            let Ok(guest) = self.accept() else { break };
            told += u32::from(guest.inspect(tell).is_some());
        }
    }
}
