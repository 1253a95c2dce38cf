//! The one exchange on which every operation is built.
//!
//! The ranks of a machine gather their parts; its leader trades them for every machine's, over the
//! transport, and broadcasts those. Every rank then holds the same bytes, and judges them alike.

use std::collections::BTreeMap;
use std::time::Duration;

use super::message::{self, Call};
use super::transport::{FAREWELL, Transport};
use super::{engine, names};
use crate::error::catch;
use crate::node::{Message, Session, decode, encode};
use crate::{Bytes, Error, ErrorKind, Result, Topology};

/// How much longer than their leader the other ranks wait, so that they get its better error.
const LEADER_GRACE: Duration = Duration::from_secs(10);

pub(super) struct Link {
    topology: Topology,
    timeout: Duration,
    /// Only on a leader, and only in a job on several machines.
    transport: Option<Box<dyn Transport>>,
    /// The ranks of each machine by local rank; the machines are in the order of their leaders.
    machines: Vec<Vec<u32>>,
    failure: Option<Error>,
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Mismatch, message)
}

impl Link {
    pub(super) fn join(
        session: &mut Session,
        topology: Topology,
        transport: Option<Box<dyn Transport>>,
        timeout: Duration,
    ) -> Result<Self> {
        let mut link = Self { topology, timeout, transport, machines: Vec::new(), failure: None };
        if link.on_one_machine() {
            link.transport = None;
        } else if link.transport.is_none() {
            link.transport = engine::detect(topology, timeout)?;
        }
        link.transport.take_if(|_| topology.local_rank() != 0);

        let place = encode(&(topology.rank(), topology.world_size()))?;
        let machines =
            link.exchange(session, &message::write_part(Call::JOIN, Ok(&place)), true)?;
        link.learn_layout(&machines)?;
        Ok(link)
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    pub(super) fn topology(&self) -> Topology {
        self.topology
    }

    fn on_one_machine(&self) -> bool {
        self.topology.local_size() == self.topology.world_size()
    }

    fn learn_layout(&mut self, machines: &[Vec<Bytes>]) -> Result<()> {
        let (me, world) = (self.topology.rank(), self.topology.world_size());
        let mut claims = vec![0u32; world as usize];
        for parts in machines {
            let mut ranks = Vec::new();
            for part in parts {
                let (call, place) = message::read_part(part)?;
                if call != Call::JOIN {
                    return Err(mismatch(format!("a rank called {call} while rank {me} joined")));
                }
                let (rank, size): (u32, u32) = decode(&place?)?;
                let claim = claims.get_mut(rank as usize).filter(|_| size == world);
                *claim.ok_or_else(|| {
                    mismatch(format!("rank {rank} counts {size} ranks, and rank {me} {world}"))
                })? += 1;
                ranks.push(rank);
            }
            self.machines.push(ranks);
        }
        for (fault, counts) in [("twice", 2..=u32::MAX), ("by nobody", 0..=0)] {
            let faulty = |rank: &u32| counts.contains(&claims[*rank as usize]);
            let ranks: Vec<u32> = (0..world).filter(faulty).collect();
            if !ranks.is_empty() {
                return Err(mismatch(format!("{} claimed {fault}", names::list("rank", &ranks))));
            }
        }
        if self.topology.node_rank().is_none() {
            let ours = self.machines.iter().take_while(|ranks| !ranks.contains(&me)).count();
            self.topology = self.topology.with_node(ours as u32, self.machines.len() as u32)?;
        }
        Ok(())
    }

    /// Every rank's value, in rank order, given this rank's part.
    ///
    /// An error that a rank sent in place of its value leaves the link usable. Any other is final.
    pub(super) fn gather(&mut self, session: &mut Session, part: &[u8]) -> Result<Vec<Bytes>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let outcomes = self.exchange(session, part, false).and_then(|parts| self.by_rank(&parts));
        let outcomes = outcomes.inspect_err(|error| {
            self.failure = Some(error.clone());
            self.transport = None;
        })?;
        let named = |(rank, outcome): (u32, Result<Bytes>)| {
            outcome.map_err(|error| error.context(format_args!("rank {rank}")))
        };
        (0..).zip(outcomes).map(named).collect()
    }

    fn by_rank(&self, machines: &[Vec<Bytes>]) -> Result<Vec<Result<Bytes>>> {
        let fits =
            |(parts, ranks): (&Vec<Bytes>, &Vec<u32>)| [1, ranks.len()].contains(&parts.len());
        if !machines.iter().zip(&self.machines).all(fits) {
            return Err(mismatch(
                "the transport gave a message that does not fit its machine".into(),
            ));
        }
        let mut parts = Vec::with_capacity(self.topology.world_size() as usize);
        for (sent, ranks) in machines.iter().zip(&self.machines) {
            for (&rank, part) in ranks.iter().zip(sent.iter().cycle()) {
                parts.push((rank, message::read_part(part)?));
            }
        }
        parts.sort_unstable_by_key(|(rank, _)| *rank);

        let mut callers = BTreeMap::<Call, Vec<u32>>::new();
        parts.iter().for_each(|(rank, (call, _))| callers.entry(*call).or_default().push(*rank));
        if callers.len() > 1 {
            let calls = callers
                .iter()
                .map(|(call, ranks)| format!("{} called {call}", names::list("rank", ranks)));
            let calls = calls.take(4).collect::<Vec<_>>().join("; ");
            return Err(mismatch(format!("the ranks are out of step: {calls}")));
        }
        Ok(parts.into_iter().map(|(_, (_, outcome))| outcome).collect())
    }

    /// Each machine's parts, in the order of the machines' leaders.
    fn exchange(
        &mut self,
        session: &mut Session,
        part: &[u8],
        joining: bool,
    ) -> Result<Vec<Vec<Bytes>>> {
        session.set_timeout(Some(self.timeout));
        let local = session.all_gather(Message::new(part));
        if self.on_one_machine() {
            return Ok(vec![local?]);
        }
        let posts = match (self.transport.as_deref_mut(), local) {
            (None, local) => local.map(|_| None)?,
            (Some(transport), Ok(parts)) => {
                let post = message::write_post(self.topology.rank(), Ok(&parts));
                let posts = trade(transport, joining.then_some(self.topology), &post, self.timeout);
                Some(posts.and_then(|posts| Message::new(&message::pack(&posts))))
            }
            (Some(transport), Err(error)) => {
                if !joining {
                    // The other machines learn who failed, if the engine can leave them word.
                    let post = message::write_post(self.topology.rank(), Err(&error));
                    drop(trade(transport, None, &post, FAREWELL));
                }
                return Err(error);
            }
        };
        session.set_timeout(Some(self.timeout.saturating_add(LEADER_GRACE)));
        let posts = message::unpack(&session.broadcast(0, posts)?)?;
        let mut machines = posts.iter().map(message::read_post).collect::<Result<Vec<_>>>()?;
        machines.sort_by_key(|(leader, _)| *leader);
        let senders = machines.iter().map(|(leader, _)| Some(leader));
        if !joining && !senders.eq(self.machines.iter().map(|ranks| ranks.first())) {
            return Err(mismatch(
                "the transport did not give one message from each machine".into(),
            ));
        }
        Ok(machines.into_iter().map(|(_, parts)| parts).collect())
    }
}

fn trade(
    transport: &mut dyn Transport,
    connect_as: Option<Topology>,
    post: &[u8],
    timeout: Duration,
) -> Result<Vec<Bytes>> {
    let posts = catch(|| {
        let Some(topology) = connect_as else { return transport.all_gather(post, timeout) };
        transport.connect(topology, timeout)?;
        // Not less the time that connecting took, for much of which the job may not have run.
        transport.all_gather(post, timeout.max(FAREWELL))
    });
    posts.map_err(|cause| match cause.downcast::<Error>() {
        Ok(ours) => *ours,
        Err(cause) => {
            Error::new(ErrorKind::Disconnected, "the transport failed").with_source(cause)
        }
    })
}
