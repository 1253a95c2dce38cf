//! How the ranks of a single pass agree, before each batch, on whether it is one.

use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Error, ErrorKind, Node, Result};

/// What a [single pass](crate::loader::Builder::single_pass) agrees through: a [`Node`] on one
/// machine, or a [`Cluster`].
pub trait Collective: sealed::Sealed {}

impl Collective for Node {}
impl Collective for Cluster {}

mod sealed {
    pub trait Sealed {
        #[doc(hidden)]
        fn ranks(&self) -> super::Ranks;
    }
}

impl sealed::Sealed for Node {
    fn ranks(&self) -> Ranks {
        let (node, count) = (self.clone(), self.topology().local_size());
        Ranks { count, gather: Arc::new(move |ballot| node.all_gather(ballot).boxed()) }
    }
}

impl sealed::Sealed for Cluster {
    fn ranks(&self) -> Ranks {
        let (cluster, count) = (self.clone(), self.topology().world_size());
        Ranks { count, gather: Arc::new(move |ballot| cluster.all_gather(ballot).boxed()) }
    }
}

type Gather = dyn Fn(&Ballot) -> BoxFuture<'static, Result<Vec<Ballot>>> + Send + Sync;

#[derive(Clone)]
pub struct Ranks {
    pub(super) count: u32,
    gather: Arc<Gather>,
}

/// A failure is its message.
type Ballot = Result<Standing, String>;

/// Where a rank stands with its next batch.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Standing {
    /// A hash of the loader's settings, the epoch and the step, which all ranks must share.
    pub place: [u64; 3],
    pub group: u64,
    pub reached: u64,
    pub goes_on: bool,
}

impl Ranks {
    pub(crate) fn of(collective: &impl Collective) -> Self {
        collective.ranks()
    }

    /// Every rank's standing, or the failure of one.
    pub(super) fn vote(
        &self,
        own: Result<Standing, &Error>,
    ) -> impl Future<Output = Result<Vec<Standing>>> + Send + use<> {
        let ballots = (self.gather)(&own.map_err(Error::to_string));
        async move {
            let ballots = ballots.await.map_err(|error| {
                error.context("not every rank asked for this batch of a single pass")
            })?;
            let failed = |rank, why| {
                Error::new(ErrorKind::Disconnected, format!("rank {rank}'s loader failed: {why}"))
            };
            let all =
                (0..).zip(ballots).map(|(rank, it): (u32, _)| it.map_err(|why| failed(rank, why)));
            let all = all.collect::<Result<Vec<_>>>()?;
            let Some(odd) = all.iter().position(|it| it.place != all[0].place) else {
                return Ok(all);
            };
            let why = match (all[odd].place, all[0].place) {
                ([own, ..], [first, ..]) if own != first => {
                    "has other shards or settings than rank 0; `Cluster::check_agreement` tells which".into()
                }
                ([_, epoch, step], [_, other_epoch, other_step]) => format!(
                    "is at step {step} of epoch {epoch}, and rank 0 at step {other_step} of epoch {other_epoch}"
                ),
            };
            Err(Error::new(ErrorKind::Mismatch, format!("rank {odd}'s loader {why}")))
        }
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ranks", self.count)
    }
}
