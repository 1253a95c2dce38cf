//! Helpers for every test binary.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

/// Ends the test process if the returned guard lives for two minutes.
#[must_use]
pub fn watchdog() -> Sender<()> {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let (guard, finished) = mpsc::channel();
    std::thread::spawn(move || {
        if finished.recv_timeout(Duration::from_secs(120)) == Err(RecvTimeoutError::Timeout) {
            // Not `eprintln!`, whose captured output would die with the process.
            let _ = writeln!(std::io::stderr(), "watchdog: {test} hangs");
            std::process::exit(101);
        }
    });
    guard
}

/// Runs a simulation under a watchdog. `BATCHLINE_SEEDS=FIRST..END` replaces the `usual` seeds.
pub fn for_each_seed(usual: &str, simulate: impl Fn(u64) + Sync) {
    let seeds = std::env::var("BATCHLINE_SEEDS").unwrap_or_else(|_| usual.into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        // The thread's name puts the seed into a panic's message, and into the watchdog's.
        let thread = std::thread::Builder::new().name(format!("seed {seed}"));
        let run = || {
            let _watchdog = watchdog();
            simulate(seed);
        };
        let passed = std::thread::scope(|scope| thread.spawn_scoped(scope, run).unwrap().join());
        assert!(passed.is_ok(), "failed with BATCHLINE_SEEDS={seed}..{}", seed + 1);
    }
}

/// A file of the real-data collection, such as `data/photos`; `None` skips the test.
///
/// The collection is in `BATCHLINE_SHARED`, or else in `shared` beside the checkout. With
/// `BATCHLINE_REQUIRE_SHARED` set, as in CI, its absence is a failure.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let root = std::env::var_os("BATCHLINE_SHARED")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared"), PathBuf::from);
    let path = root.join(relative);
    if path.exists() {
        return Some(path);
    }
    let required = std::env::var_os("BATCHLINE_REQUIRE_SHARED").is_some();
    assert!(!required, "{} is missing", path.display());
    eprintln!("skipped: {} is missing", path.display());
    None
}

/// Renames a new file over `path` and keeps the time of modification, as `rsync -t` can.
pub fn replace_unseen(path: &Path, content: &[u8]) {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
    new.write_all(content).unwrap();
    new.as_file().set_modified(path.metadata().unwrap().modified().unwrap()).unwrap();
    new.persist(path).unwrap();
}
