//! Joining, for every rank but the leader.

use super::attempt::{Attempt, GRACE, TICK, died_joining};
use super::note::{Heard, Hello, Note, other_protocol, refused};
use super::peers::{Joined, Peer};
use crate::Result;
use crate::sys::ipc::poll::first_ready;
use crate::sys::ipc::{Socket, process};

pub(super) fn follow(attempt: &Attempt) -> Result<Joined> {
    let leader_name = attempt.name_of(0);
    let no_leader = || attempt.timed_out(&format!("{leader_name}, the leader,"));
    let socket = attempt.call_leader(attempt.timeout)?.ok_or_else(no_leader)?;
    let hello = Hello {
        job: attempt.job,
        rank: attempt.topology.rank(),
        world_size: attempt.topology.world_size(),
        local_rank: attempt.topology.local_rank(),
        local_size: attempt.topology.local_size(),
        cores: process::cores(),
    };
    Note::Hello(hello).send(&socket, Socket::own_exit().as_ref())?;

    let mut leader = Peer::new(socket);
    let mut overdue_since = None;
    loop {
        match leader.listen()? {
            Heard::Note(Note::Welcome, exit) => leader.watch_exit(exit),
            Heard::Note(Note::Start { own_core }, Some(segment)) => {
                let control = attempt.map(&segment)?;
                return Ok(Joined { control, segment, peers: vec![leader], own_core });
            }
            Heard::Note(Note::Refusal(error), _) => return Err(error.into()),
            Heard::Note(..) => return Err(other_protocol()),
            Heard::Gone => return Err(died_joining(&leader_name)),
            Heard::Nothing => {
                attempt.check_cancelled()?;
                let waited = attempt.waited();
                match overdue_since {
                    // Only the leader knows who is missing.
                    None if waited >= attempt.timeout => {
                        Note::Overdue.send(&leader.socket, None)?;
                        overdue_since = Some(waited);
                    }
                    Some(since) if waited > since + GRACE => return Err(no_leader()),
                    _ => {}
                }
                let news: Vec<_> = leader.news().collect();
                first_ready(&news, Some(TICK)).map_err(refused)?;
            }
        }
    }
}
