//! A saved state in JSON or MessagePack, after a byte that says which loader resumes from it.

use std::time::Duration;

use batchline::import::Import;
use batchline::loader::Builder;
use batchline::sampler::{Global, Group, Lanes, LengthBuckets, Mixed, Weighted};
use batchline::{ErrorKind, Loader, Mix, Shards, State, Topology};
use serde::Deserialize;

use crate::{path, write};

const LOADERS: u8 = 13;

#[derive(Deserialize)]
struct Line {
    #[serde(alias = "cls")]
    id: u32,
}

fn stream(format: &str) -> Builder<u32> {
    let shards = Shards::<Line>::open(path(&format!("shard*.{format}"))).unwrap();
    Loader::from_shards(shards).map(|line, _| line.id).shuffle_window(3)
}

fn builder(kind: u8) -> Builder<u32> {
    let numbers = || Vec::from_iter(0..30);
    let dataset = Loader::builder(numbers());
    let mix = || Mix::new().source("a", numbers(), 1.0).source("b", vec![7; 5], 4.0);
    let builder = match kind {
        0 => dataset,
        1 => dataset.sampler(Global::eval()).accumulate(2),
        2 => dataset.sampler(Group::train(3)),
        3 => dataset.sampler(Weighted::new(1..=30).unwrap()),
        4 => dataset.sampler(Mixed::new([10, 20], [1, 3]).unwrap().reweight_on_resume(true)),
        5 => dataset.sampler(Lanes::new(2, 4)),
        6 => dataset.sampler(LengthBuckets::new(1..=30, 60).unwrap()),
        7 => stream("jsonl"),
        8 => stream("tar").filter(|id, _| id % 3 > 0).steps_per_epoch(4).accumulate(2),
        9 => (stream("bl").map(|id, _| vec![id; id as usize % 7]).pack_tokens(5))
            .map(|row, _| row.tokens()[0])
            .steps_per_epoch(4),
        10 => Loader::builder(mix().weights_from(9, [("a", 5.0)])).accumulate(2),
        11 => stream("json"),
        _ => Loader::builder(mix().source("s", stream("jsonl"), 1.0)).lanes(2).steps_per_epoch(4),
    };
    let (rank, world) = if kind.is_multiple_of(2) { (1, 2) } else { (0, 1) };
    builder.topology(Topology::new(rank, world).unwrap()).batch_size(3).workers(1)
}

pub fn seeds() -> Vec<Vec<u8>> {
    for (shard, ids) in [0..11, 11..14, 14..20].into_iter().enumerate() {
        let name = |format| format!("shard{shard}.{format}");
        let lines = Vec::from_iter(ids.clone().map(|id| format!("{{\"id\": {id}}}")));
        write(&name("json"), format!("[{}]", lines.join(",")));
        let import = Import::new(write(&name("jsonl"), lines.join("\n")));
        import.to_file::<()>(path(&name("bl"))).unwrap();
        let mut tar = tar::Builder::new(Vec::new());
        for id in ids {
            let mut header = tar::Header::new_gnu();
            header.set_size(2);
            tar.append_data(&mut header, format!("{id}.cls"), format!("{id:2}").as_bytes())
                .unwrap();
        }
        write(&name("tar"), tar.into_inner().unwrap());
    }
    let mut seeds = Vec::new();
    for kind in 0..LOADERS {
        for batch in builder(kind).build().unwrap().into_batches().into_iter().step_by(3).take(3) {
            let state = batch.unwrap().state();
            seeds.push([vec![kind], serde_json::to_vec(&state).unwrap()].concat());
            if seeds.len() % 8 == 0 {
                seeds.push([vec![kind], rmp_serde::to_vec(&state).unwrap()].concat());
            }
        }
    }
    seeds
}

/// Only a state that resumes is kept, or nearly all time would go to being refused.
pub fn run(input: &[u8]) -> bool {
    let Some((kind, bytes)) = input.split_first() else { return false };
    let state = serde_json::from_slice(bytes).ok().or_else(|| rmp_serde::from_slice(bytes).ok());
    let Some(state): Option<State> = state else { return false };
    let again: State = serde_json::from_value(serde_json::to_value(&state).unwrap()).unwrap();
    assert_eq!(State::merge([state.clone(), again]).unwrap(), state);

    // A stream reads its way to a place for which it has no hint, however far that is. What must
    // not hang is giving up.
    let builder = builder(kind % LOADERS).timeout(Duration::from_millis(50));
    let Ok(mut loader) = builder.resume(state).build() else { return false };
    let outcome = (0..2).try_for_each(|_| {
        loader.epoch().into_iter().take(8).try_for_each(|batch| {
            batch.map(|batch| drop((batch.sources().count(), serde_json::to_vec(&batch.state()))))
        })
    });
    let _ = (loader.steps(), loader.drawn(), loader.state(), loader.summary());
    !outcome.is_err_and(|error| error.kind() == ErrorKind::Timeout)
}
