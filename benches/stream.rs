//! Streams records into a struct, then times a resume from there with hints and without.
//!
//! `cargo bench --features parquet --bench stream -- 'SHARDS/*.jsonl.gz' RECORDS`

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
        println!(
            "give a pattern of shards with the fields `id` and `text`, and a count of records"
        );
        return Ok(());
    };
    // From opening the shards to dropping the loader.
    let run = |state: Option<State>, batches: usize| -> Result<(State, f64), BoxError> {
        let start = Instant::now();
        let builder = Loader::from_shards(Shards::<Record>::open(pattern)?).lanes(16);
        let loader = builder.batch_size(BATCH).steps_per_epoch(1 << 40).resume(state).build()?;
        let last = loader.into_batches().into_iter().nth(batches).ok_or("the stream ended")?;
        Ok((last?.state(), start.elapsed().as_secs_f64()))
    };
    let samples: usize = records.parse()?;
    let (state, seconds) = run(None, samples / BATCH)?;
    let mut json = serde_json::to_value(&state)?;
    let state_bytes = json.to_string().len();
    json["extras"].as_object_mut().and_then(|extras| extras.remove("hints"));
    let report = serde_json::json!({
        "samples": samples,
        "seconds": seconds,
        "state_bytes": state_bytes,
        "resume_seconds": run(Some(state), 0)?.1,
        "resume_seconds_without_hints": run(Some(serde_json::from_value(json)?), 0)?.1,
    });
    println!("{report}");
    Ok(())
}
