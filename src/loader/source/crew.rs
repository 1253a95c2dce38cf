//! What a source may use of the pipeline.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::Result;
use crate::batch::{Budget, Stage};
use crate::dataset::Context;
use crate::loader::monitor::{Activity, Spent};
use crate::loader::threads::Spawner;
use crate::sys::blocking::block_on;

/// Work for any worker that belongs to no batch.
pub(crate) type Chore = Box<dyn FnOnce(&mut Context, &Activity) + Send>;
/// Queues a chore, or drops it if the workers are gone.
pub(crate) type Chores = Arc<dyn Fn(Chore) + Send + Sync>;

/// The sampler actor's.
pub(crate) struct Crew {
    pub(crate) spawner: Spawner,
    pub(crate) runtime: Handle,
    pub(crate) chores: Chores,
    pub(crate) workers: usize,
    pub(crate) activity: Arc<Activity>,
    pub(crate) first_wanted: watch::Receiver<u64>,
    /// Of the latest restart.
    pub(crate) first_serial: u64,
    pub(crate) waited: Cell<Duration>,
}

impl Crew {
    /// Blocks until `data` has come, or the trainer wants another pass.
    pub(crate) fn wait<T>(&self, data: impl Future<Output = T>) -> Result<T> {
        let (mut first_wanted, since) = (self.first_wanted.clone(), Instant::now());
        let unwanted = async { drop(first_wanted.wait_for(|&at| self.first_serial < at).await) };
        self.activity.stage.enter(Stage::Read);
        let outcome = match block_on(select(pin!(data), pin!(unwanted))) {
            Either::Left((data, _)) => Ok(data),
            Either::Right(_) => Err(Budget::unwanted()),
        };
        self.activity.stage.enter(Stage::Sampler);
        let fetch = since.elapsed();
        self.activity.book(Spent { fetch, ..Spent::default() });
        self.waited.update(|waited| waited + fetch);
        outcome
    }
}
