//! How processes become a node.
//!
//! The leader listens on a socket named from the job. Each other rank connects and says
//! who it is. When all have, the leader frees the name and hands out the control block. The
//! connections stay, to carry parcels and to report a death.

mod attempt;
mod follower;
mod leader;
mod note;
mod peers;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::member::{Member, Timeouts};
use super::operation::Operation;
use super::session::Session;
use super::spin::Spinner;
use crate::{Result, Topology};
use attempt::{Attempt, GRACE};
use peers::{Joined, Peers};

pub(super) fn join(
    topology: Topology,
    job: &str,
    timeout: Duration,
    timeouts: Timeouts,
    cancelled: &dyn Fn() -> bool,
) -> Result<Member> {
    let attempt = Attempt::new(topology, job, timeout, cancelled);
    let claim = attempt.claim_rank()?;
    let Joined { control, segment, peers, own_core } = match topology.local_rank() {
        0 => leader::lead(&attempt)?,
        _ => follower::follow(&attempt)?,
    };
    let control = Arc::new(control);
    let link = Box::new(Peers::watch(topology.local_rank(), peers, claim, Arc::clone(&control))?);
    let spinner = Spinner::new(own_core);
    let member = Member { topology, control, link, spinner, timeouts, failure: OnceLock::new() };

    // Every rank now watches its peers, so that from here on a death cannot go unseen.
    let mut session = Session::new(&member);
    session.set_timeout(Some(timeout.saturating_sub(attempt.waited()).max(GRACE)));
    session.meet(Operation::Join.call(0))?;
    // Every rank has mapped it, so it needs no name any more.
    drop(segment);
    Ok(member)
}
