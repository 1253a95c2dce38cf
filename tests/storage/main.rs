//! Data by URL, sharded lists and the cache, against servers on loopback.
//!
//! With `BATCHLINE_TEST_S3` set to the endpoint of a real S3 server on loopback, which has the
//! bucket `test` and takes the keys below, the tests of `Site::bucket` use that.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
#[path = "../common/heap.rs"]
mod heap;
#[path = "../common/recorder.rs"]
mod recorder;
mod rig;

mod cache;
mod clouds;
mod commands;
mod failures;
mod hub;
mod lists;
mod soak;
mod streams;
mod traffic;
mod writing;

use std::path::{Path, PathBuf};

use batchline::list::{Codec, ShardWriter};
use batchline::loader::{Builder, Stats};
use batchline::{Bytes, KeyedRng, Loader, ShardedList, Storage, Topology};
use rig::{Fault, Proxy, Server, Shape};

const MIB: u64 = 1 << 20;

/// Dummy keys, and an address for metadata at which nothing listens.
const VARIABLES: [(&str, &str); 6] = [
    ("AWS_ACCESS_KEY_ID", "test"),
    ("AWS_SECRET_ACCESS_KEY", "testsecret"),
    ("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1"),
    ("GOOGLE_BEARER_TOKEN", "test"),
    ("AZURE_STORAGE_ACCOUNT_KEY", "dGVzdA=="),
    ("HF_TOKEN", "hf_secret"),
];

/// A folder to serve, and room for caches.
struct Site {
    folder: tempfile::TempDir,
    _watchdog: std::sync::mpsc::Sender<()>,
}

/// A folder in a bucket, and the server that has it.
struct Bucket {
    url: String,
    endpoint: String,
    _server: Option<Server>,
}

impl Site {
    fn new() -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), _watchdog: common::watchdog() };
        std::fs::create_dir_all(site.file("")).unwrap();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What the servers call `s3://test/NAME` and `/NAME`.
    fn file(&self, name: &str) -> PathBuf {
        self.path("root/test").join(name)
    }

    fn web(&self) -> Server {
        Server::web(&self.file(""))
    }

    fn s3(&self) -> Server {
        Server::s3(&self.path("root"))
    }

    fn bucket(&self) -> Bucket {
        let own = self.folder.path().file_name().unwrap().to_string_lossy().replace('.', "");
        let (endpoint, _server) = match std::env::var("BATCHLINE_TEST_S3") {
            Ok(endpoint) => (endpoint, None),
            Err(_) => Some(self.s3()).map(|server| (server.url(), Some(server))).unwrap(),
        };
        Bucket { url: format!("s3://test/{own}"), endpoint, _server }
    }

    /// Every service is at `endpoint`, and nothing of the real environment's settings is left.
    fn storage(&self, endpoint: &str) -> Storage {
        let hidden = std::env::vars().filter(|(name, _)| is_of_a_cloud(name));
        let hidden = hidden.map(|(name, _)| (name, String::new()));
        let set = variables(endpoint).map(|(name, value)| (name.to_owned(), value));
        let storage =
            hidden.chain(set).fold(Storage::new(), |it, (name, value)| it.variable(name, value));
        storage.cache(self.path("cache"), 1 << 30)
    }

    /// `count` records of about `size` bytes, in shards.
    fn pack(&self, name: &str, count: u64, size: u64, shard_size: u64) -> ShardedList<Bytes> {
        write(&Storage::new(), self.file(name), 0..count, size, shard_size).unwrap()
    }
}

fn is_of_a_cloud(name: &str) -> bool {
    ["AWS_", "GOOGLE_", "AZURE_", "HF_", "HUGGING_", "STORAGE_"]
        .iter()
        .any(|it| name.starts_with(it))
}

fn variables(endpoint: &str) -> impl Iterator<Item = (&'static str, String)> {
    let endpoints =
        ["AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT", "HF_ENDPOINT"];
    let all = VARIABLES.into_iter().chain([("AZURE_STORAGE_ACCOUNT", "test")]);
    let all = all.chain(endpoints.map(|name| (name, endpoint)));
    Vec::from_iter(all.map(|(name, value)| (name, value.to_owned()))).into_iter()
}

/// It starts with its number, and differs from any other all the way.
fn record(number: u64, size: u64) -> Vec<u8> {
    let mut rng = KeyedRng::new(number);
    let len = 8 + size / 2 + rng.below(size);
    let mut bytes = rng.next_u64().to_le_bytes()[..7].repeat(len as usize / 7 + 2);
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    bytes
}

fn write(
    storage: &Storage,
    path: impl AsRef<Path>,
    numbers: std::ops::Range<u64>,
    size: u64,
    shard_size: u64,
) -> batchline::Result<ShardedList<Bytes>> {
    let mut writer = ShardWriter::create(storage, path, Codec::Raw, shard_size)?;
    numbers.into_iter().try_for_each(|number| writer.push_encoded(&record(number, size)))?;
    writer.finish()
}

/// Each sample becomes a hash of its bytes.
fn builder<T>(list: &ShardedList<T>) -> Builder<u64> {
    let builder = Loader::builder(list.cast::<Bytes>()).topology(Topology::single()).batch_size(32);
    builder.seed(7).map(|record, _| twox_hash::XxHash3_64::oneshot(&record))
}

/// An epoch's batches, without anything being fetched for the next.
fn epoch(builder: Builder<u64>) -> batchline::Result<(Vec<Vec<u64>>, Stats)> {
    let mut loader = builder.lazy_epochs(true).build()?;
    let batches = loader.epoch().into_iter().map(|batch| Ok(batch?.to_vec()));
    Ok((batches.collect::<batchline::Result<_>>()?, loader.stats()))
}

fn batches<T>(list: &ShardedList<T>) -> Vec<Vec<u64>> {
    epoch(builder(list)).unwrap().0
}

/// A fifth of all requests fail, in every way that there is.
fn faulty(upstream: &str, faults: &[Fault]) -> Proxy {
    Proxy::new(upstream, Shape { faults: faults.into(), fail_one_in: 5, ..Shape::default() })
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in: {text}");
}

fn files_in(folder: &Path) -> Vec<String> {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
    names.sort();
    names
}

fn flip_a_bit(file: &Path, at: impl Fn(usize) -> usize) {
    let mut bytes = std::fs::read(file).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 1;
    std::fs::write(file, bytes).unwrap();
}
