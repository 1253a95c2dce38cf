//! Token windows, padding and packing.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/recorder.rs"]
mod recorder;

mod documents;
mod resume;
mod windows;

use batchline::loader::Builder;
use batchline::sampler::Global;
use batchline::{Batch, Collator};

fn in_order<Item: 'static, C: Collator<Item>>(builder: Builder<Item, C>) -> Vec<Batch<C::Output>> {
    let _watchdog = common::watchdog();
    let mut loader = builder.sampler(Global::eval()).build().unwrap();
    loader.epoch().into_iter().map(Result::unwrap).collect()
}
