//! The steps that change the number of samples. Each takes in the maps before it.

use std::fmt;
use std::sync::Arc;

use super::block::{Block, Sample};
use super::dealt::{parts_in_hand, sample_in_hand};
use super::origin::Origin;
use crate::batch::{LoadRow, Stage};
use crate::dataset::Context;
use crate::error::catch;
use crate::loader::monitor::Activity;
use crate::rng::Key;
use crate::text::{Conversation, PackedRow};
use crate::{Error, KeyedRng};

type Run = dyn Fn(&mut Block, Key, &dyn Origin, &mut Context, &Activity) + Send + Sync;

pub(crate) struct CountStage {
    pub name: &'static str,
    run: Box<Run>,
}

impl CountStage {
    /// `expand` appends what becomes of a sample.
    pub(crate) fn new<Item: 'static, Out: Send + Sync + 'static>(
        name: &'static str,
        load: Arc<LoadRow<'static, Item>>,
        expand: impl Fn(Item, &mut KeyedRng, &mut Vec<Out>) + Send + Sync + 'static,
        units: fn(&Out) -> usize,
    ) -> Self {
        let run = move |block: &mut Block,
                        key: Key,
                        origin: &dyn Origin,
                        context: &mut Context,
                        activity: &Activity| {
            let (inputs, mut kept) = (std::mem::take(&mut block.samples), Vec::new());
            (context.in_hand, context.epoch) = (Some(Arc::clone(&block.holder)), block.round);
            for siblings in inputs.chunk_by(|a, b| a.index == b.index) {
                let Sample { index, mut bytes, .. } = siblings[0];
                (context.index, context.position) = (index, index);
                activity.start_sample(index);
                for (number, input) in (0..).zip(siblings) {
                    let (first, cell) = (kept.len(), &activity.stage);
                    context.rekey(key.with(number));
                    let outcome = catch(|| {
                        load(input.at as usize, context, cell, &mut |item, context| {
                            cell.enter(Stage::Count);
                            expand(item, context.rng(), &mut kept);
                            Ok(())
                        })
                    });
                    if let Err(cause) = outcome {
                        context.clear_scratch();
                        kept.truncate(first);
                        let step = Some(cell.get()).filter(|&step| step != Stage::Count);
                        let (step, sample) =
                            (step.map_or(name, Stage::name), origin.describe(index));
                        let failure = Error::wrap(format!("{step} failed on {sample}"), cause);
                        block.failures.push((index, failure.with_sample(index)));
                    }
                    block.samples.extend((first..kept.len()).map(|at| {
                        let (units, bytes) = (units(&kept[at]) as u32, std::mem::take(&mut bytes));
                        Sample { index, holder: 0, at: at as u32, units, bytes }
                    }));
                }
            }
            block.failures.sort_by_key(|failure| failure.0);
            (block.holder, context.in_hand) = (Arc::new(kept), None);
        };
        Self { name, run: Box::new(run) }
    }
}

impl fmt::Debug for CountStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A stream's origin and all its stages.
pub(crate) struct Stages {
    pub origin: Arc<dyn Origin>,
    pub list: Vec<Arc<CountStage>>,
    /// Awaits a round.
    pub key: Key,
}

impl Stages {
    pub fn run(&self, block: &mut Block, context: &mut Context, activity: &Activity) {
        for (number, stage) in (0..).zip(&self.list) {
            let key = self.key.with(block.round).with(number);
            (stage.run)(block, key, &*self.origin, context, activity);
        }
    }
}

/// Loads what a stage or a live source gave. It is copied, since a row may be loaded again.
pub(crate) fn load_kept<T: Clone + 'static>() -> Arc<LoadRow<'static, T>> {
    Arc::new(|row, context, stage, next| {
        stage.enter(Stage::Get);
        let (kept, at) = sample_in_hand::<Vec<T>>(context, row)?;
        next(kept[at].clone(), context)
    })
}

/// Loads a row of the documents that a stage kept.
pub(crate) fn load_packed(row_len: usize) -> Arc<LoadRow<'static, PackedRow>> {
    Arc::new(move |row, context, stage, next| {
        stage.enter(Stage::Get);
        let mut packed = PackedRow::new(row_len);
        for part in parts_in_hand::<Vec<Conversation>>(context, row)? {
            let (documents, at, tokens) = part?;
            packed.push(&documents[at], tokens, false);
        }
        next(packed, context)
    })
}
