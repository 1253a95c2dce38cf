//! The time to a stream's first batch after a resume, with hints and without.
//!
//! `cargo bench --features import --bench stream_resume -- 'SHARDS/*.jsonl.gz' RECORDS`

use std::time::Instant;

use batchline::{BoxError, Loader, Shards, State};

const BATCH: usize = 256;

#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "it is only decoded")]
struct Record {
    id: u64,
    text: String,
}

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let [pattern, records] = &arguments[..] else {
        println!("give a pattern of shards with the fields `id` and `text`, and a count of records");
        return Ok(());
    };
    let run = |state: Option<State>, batches: usize| -> Result<State, BoxError> {
        let builder = Loader::from_shards(Shards::<Record>::open(pattern)?).lanes(16);
        let loader = builder.batch_size(BATCH).steps_per_epoch(1 << 40).resume(state).build()?;
        let last = loader.into_batches().into_iter().nth(batches).ok_or("the stream ended")?;
        Ok(last?.state())
    };
    let with_hints = run(None, records.parse::<usize>()? / BATCH)?;
    let mut json = serde_json::to_value(&with_hints)?;
    println!("the state has {} bytes", json.to_string().len());
    json["extras"].as_object_mut().and_then(|extras| extras.remove("hints"));
    for (name, state) in [("with", with_hints), ("without", serde_json::from_value(json)?)] {
        let start = Instant::now();
        run(Some(state), 0)?;
        println!("opening, a first batch and closing, {name} hints: {:.2?}", start.elapsed());
    }
    Ok(())
}
