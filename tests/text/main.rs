//! Corpora, token windows, padding and packing.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/recorder.rs"]
mod recorder;

mod corpus;
mod documents;
mod fine_tuning;
#[cfg(feature = "cli")]
mod peers;
mod resume;
#[cfg(feature = "cli")]
mod tokenize;
mod windows;

use batchline::loader::Builder;
use batchline::sampler::Global;
use batchline::{Batch, Collator};

fn in_order<Item: 'static, C: Collator<Item>>(builder: Builder<Item, C>) -> Vec<Batch<C::Output>> {
    let _watchdog = common::watchdog();
    let mut loader = builder.sampler(Global::eval()).build().unwrap();
    loader.epoch().into_iter().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in: {text}");
}
