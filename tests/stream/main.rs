//! Streams: shards as they are, live sources, their stages, their ends and their resumes.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/copies.rs"]
mod copies;
#[path = "../common/recorder.rs"]
mod recorder;

mod failures;
mod files;
mod formats;
mod live;
mod mix;
mod model;
mod peers;
mod resume;
mod simulation;

use std::path::PathBuf;

use batchline::loader::Builder;
use batchline::{Batch, Loader, Node, Shards, State, Topology};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Example {
    #[serde(alias = "cls")]
    id: i64,
    #[serde(alias = "txt")]
    text: String,
}

/// Its text has from `size / 2` to `3 * size / 2` bytes.
fn example(id: i64, size: usize) -> Example {
    let len = size / 2 + (id as usize * 7919) % (size + 1);
    Example { id, text: format!("é{id}-").chars().cycle().take(len).collect() }
}

struct Folder {
    folder: tempfile::TempDir,
    _watchdog: std::sync::mpsc::Sender<()>,
}

impl Folder {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), _watchdog: common::watchdog() }
    }

    /// Shards of JSON Lines with these numbers of examples, whose ids count on from shard to shard.
    fn with(sizes: &[i64]) -> Self {
        let (folder, mut ids) = (Self::new(), 0..);
        for (shard, &size) in sizes.iter().enumerate() {
            let examples =
                Vec::from_iter(ids.by_ref().take(size as usize).map(|id| example(id, 8)));
            folder.write(&format!("{shard:04}.jsonl"), files::json_lines(&examples));
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn shards(&self) -> Shards<Example> {
        Shards::open(self.path("*")).unwrap()
    }

    fn ids(&self) -> Builder<i64> {
        Loader::from_shards(self.shards()).topology(Topology::single()).map(|it, _| it.id)
    }
}

fn epoch<T: 'static>(loader: &mut Loader<T>) -> Vec<Batch<T>> {
    loader.epoch().into_iter().map(Result::unwrap).collect()
}

fn valid<T: Clone>(batches: &[Batch<Vec<T>>]) -> Vec<T> {
    let rows = batches.iter().flat_map(|batch| batch.iter().zip(batch.valid()));
    rows.filter(|row| *row.1).map(|row| row.0.clone()).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// The batches before the epoch's error, and that.
fn until_error<T: 'static>(loader: &mut Loader<T>) -> (Vec<Batch<T>>, batchline::Error) {
    let mut all = Vec::from_iter(loader.epoch());
    let error = all.pop().unwrap().err().expect("the epoch ended without an error");
    (all.into_iter().map(Result::unwrap).collect(), error)
}

fn through_json(state: &State) -> State {
    serde_json::from_str(&serde_json::to_string(state).unwrap()).unwrap()
}

fn without_hints(state: &State) -> State {
    let mut json = serde_json::to_value(state).unwrap();
    json["extras"].as_object_mut().unwrap().remove("hints");
    serde_json::from_value(json).unwrap()
}

/// The state with each number of one of its extras in turn made vast.
fn with_vast_numbers(state: &State, name: &str) -> Vec<State> {
    let json = serde_json::to_value(state).unwrap();
    let numbers = Vec::from_iter(json["extras"][name].as_str().unwrap().split(','));
    let with = |at: usize, vast: u64| {
        let (mut json, mut numbers, vast) = (json.clone(), numbers.clone(), format!("{vast:x}"));
        numbers[at] = &vast;
        json["extras"][name] = numbers.join(",").into();
        serde_json::from_value(json).unwrap()
    };
    let all = |at| [1 << 63, u64::MAX - 1, u64::MAX].map(|vast| with(at, vast));
    (0..numbers.len()).flat_map(all).collect()
}

/// Runs each rank on a thread, which has the name of this one.
fn on_ranks<T: Send>(world: u32, rank: impl Fn(&Node) -> T + Sync) -> Vec<T> {
    let (nodes, name) = (Node::builder().threads(world).unwrap(), std::thread::current());
    std::thread::scope(|scope| {
        let spawn = |node| {
            let (thread, rank) =
                (std::thread::Builder::new().name(name.name().unwrap().into()), &rank);
            thread.spawn_scoped(scope, move || rank(&node)).unwrap()
        };
        let threads = Vec::from_iter(nodes.into_iter().map(spawn));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in: {text}");
}
