//! Shards that the `webdataset` and `datasets` packages wrote. `BATCHLINE_STREAM_PEERS` names a
//! Python that has them.

use std::collections::BTreeMap;

use batchline::{Bytes, Loader, Shards, Topology};
use serde_json::Value;

use crate::*;

/// JSON has no bytes, so they become an array of numbers.
#[derive(Deserialize)]
#[serde(untagged)]
enum Field {
    Plain(Value),
    Bytes(Bytes),
}

#[test]
#[ignore = "needs the Python packages"]
fn we_get_the_samples_that_their_writers_get() {
    let folder = Folder::new();
    let python = std::env::var_os("BATCHLINE_STREAM_PEERS").unwrap_or("python3".into());
    let output = std::process::Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stream/peers.py"))
        .arg(folder.path(""))
        .envs([("HF_HUB_OFFLINE", "1"), ("HF_ENDPOINT", "http://127.0.0.1:1")])
        .env("HF_HOME", folder.path("home"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let theirs: BTreeMap<String, Vec<Value>> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(theirs.len(), 6);
    for (pattern, wanted) in theirs {
        let shards = Shards::<BTreeMap<String, Field>>::open(folder.path(&pattern)).unwrap();
        assert_eq!((shards.shard_count(), wanted.len()), (4, 230));
        let builder = Loader::from_shards(shards).topology(Topology::single()).map(|fields, _| {
            Value::from_iter(fields.into_iter().map(|(name, field)| match field {
                Field::Plain(value) => (name, value),
                Field::Bytes(bytes) => (name, bytes.to_vec().into()),
            }))
        });
        let found = valid(&epoch(&mut builder.lanes(1).shuffle_window(0).build().unwrap()));
        assert_eq!(found, wanted, "{pattern}");
    }
}
