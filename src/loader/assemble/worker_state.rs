//! What a worker keeps from one batch to the next.

use std::sync::Arc;

use super::warmer::Warmer;
use crate::batch::ReturnQueue;
use crate::dataset::Context;
use crate::loader::monitor::Activity;
use crate::loader::source::Chore;

pub(crate) struct WorkerState {
    pub(crate) activity: Arc<Activity>,
    pub(super) context: Context,
    pub(super) warmer: Warmer,
    pub(super) returns: Arc<ReturnQueue>,
}

impl WorkerState {
    pub(crate) fn new(activity: Arc<Activity>) -> Self {
        Self {
            activity,
            context: Context::new(),
            warmer: Warmer::default(),
            returns: Arc::default(),
        }
    }

    pub(crate) fn do_chore(&mut self, chore: Chore) {
        self.context.reference = None;
        chore(&mut self.context, &self.activity);
    }
}
