use std::error::Error as _;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::dataset::Remote;
use batchline::loader::Builder;
use batchline::sampler::{EpochSpec, Global, Plan, Sampler};
use batchline::{BoxError, Collator, Dataset, ErrorKind, Loader};

use crate::common::watchdog;
use crate::support::*;

fn fail_at_17(index: u64, panics: bool) -> Result<u64, BoxError> {
    match index {
        17 if panics => panic!("boom"),
        17 => Err("boom".into()),
        _ => Ok(index),
    }
}

fn in_order<T, C>(builder: Builder<T, C>) -> Builder<T, C> {
    builder.sampler(Global::eval()).batch_size(4).workers(3)
}

/// Checks that the pass stops just before sample 17's batch, and that the loader lives on.
fn check<T: 'static>(builder: Builder<T, impl Collator<T>>, panics: bool, expected: &str) {
    let mut loader = in_order(builder).build().unwrap();
    for _ in 0..2 {
        let (batches, error) = until_error(&mut loader);
        assert_eq!(batches.len(), 4);
        assert_eq!(loader.state(), batches[3].state());
        assert_mentions(&error, &[expected, "boom"]);
        assert!(error.source().unwrap().to_string().contains("boom"));
        assert_eq!(error.kind() == ErrorKind::Panic, panics);
        assert_eq!(error.sample(), expected.contains("sample 17").then_some(17));
    }
}

#[test]
fn a_failure_in_any_stage_names_the_stage_and_the_sample() {
    let _watchdog = watchdog();
    for panics in [false, true] {
        let fail = move |index| fail_at_17(index, panics);
        let plain = || Loader::builder(numbers(40));
        check(Loader::builder(FromFn(40, fail)), panics, "get failed on sample 17 (file-17.dat)");
        check(plain().try_map(move |index, _| fail(index)), panics, "map failed on sample 17");
        let row = move |index, _: &mut [u8]| fail(index).map(drop);
        check(plain().collate_array(&[1], row), panics, "collate failed on sample 17");
        let whole = plain().collate_with(move |rows| {
            rows.collect()?.into_iter().map(fail).collect::<Result<Vec<_>, _>>()
        });
        check(whole, panics, "collate failed on samples [16, 17, 18, 19]");
        let remote =
            Remote::new(40, move |indices| async move { indices.into_iter().map(fail).collect() });
        check(Loader::builder(remote), panics, "fetch failed on samples [16, 17, 18, 19]");
    }
    let eager = Remote::new(40, |indices| {
        let samples = indices.into_iter().map(|index| fail_at_17(index, true)).collect();
        async { samples }
    });
    check(Loader::builder(eager), true, "fetch failed on samples [16, 17, 18, 19]");
}

#[test]
fn a_collator_cannot_swallow_a_failed_sample() {
    let _watchdog = watchdog();
    let builder = Loader::builder(FromFn(40, |index| fail_at_17(index, false)));
    check(builder.collate_with(|rows| Ok(rows.collect().ok())), false, "get failed on sample 17");
}

#[test]
fn a_fetch_with_too_few_values_is_an_error() {
    let _watchdog = watchdog();
    let remote = Remote::new(8, |_| async { Ok(vec![1, 2, 3]) });
    let (_, error) = until_error(&mut in_order(Loader::builder(remote)).build().unwrap());
    assert_mentions(&error, &["3 values for 4 indices"]);
}

#[test]
fn the_owned_stream_ends_after_an_error() {
    let _watchdog = watchdog();
    let builder = in_order(Loader::builder(FromFn(40, |index| fail_at_17(index, false))));
    let results: Vec<_> = builder.build().unwrap().into_batches().into_iter().collect();
    assert_eq!(
        results.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [true, true, true, true, false]
    );
}

/// Holds its one lock for ever at sample 17, so that even `name` hangs.
struct Stuck(Mutex<()>, Counter);

impl Dataset for Stuck {
    type Item = u64;

    fn len(&self) -> u64 {
        40
    }

    fn get(&self, index: u64) -> Result<u64, BoxError> {
        if index == 17 {
            let _held = self.0.lock();
            self.1.wait_for(1);
        }
        Ok(index)
    }

    fn name(&self, _: u64) -> Option<String> {
        self.0.lock().ok().map(|_| "named".to_owned())
    }
}

const TIMEOUT: Duration = Duration::from_secs(1);

#[test]
fn a_stuck_get_trips_the_timeout_and_the_loader_can_be_dropped() {
    let _watchdog = watchdog();
    let release = Counter::default();
    let builder = in_order(Loader::builder(Stuck(Mutex::default(), release.clone())));
    let mut loader = builder.workers(1).timeout(TIMEOUT).build().unwrap();
    // The second pass has no worker left, and must still say why.
    for expected in [4, 0] {
        let (batches, error) = until_error(&mut loader);
        assert_eq!((batches.len(), error.kind()), (expected, ErrorKind::Timeout));
        assert_mentions(&error, &["get is still at work on sample 17"]);
        assert_eq!(error.sample(), Some(17));
    }
    drop(loader);
    release.bump();
}

#[test]
fn a_fetch_that_never_ends_trips_the_timeout_and_is_dropped() {
    let _watchdog = watchdog();
    let alive = Arc::new(());
    let held = Arc::clone(&alive);
    let remote = Remote::<u64>::new(8, move |_| {
        let held = Arc::clone(&held);
        async move {
            let _held = held;
            std::future::pending().await
        }
    });
    let mut loader = in_order(Loader::builder(remote)).timeout(TIMEOUT).build().unwrap();
    assert_mentions(&until_error(&mut loader).1, &["fetch is still at work", "sample 0"]);
    drop(loader);
    wait_until(|| Arc::strong_count(&alive) == 1);
}

/// Goes wrong in a different way in each epoch after the first.
struct Faulty;

impl Sampler for Faulty {
    fn describe(&self) -> String {
        "faulty".into()
    }

    fn plan(&self, spec: &EpochSpec) -> batchline::Result<Plan> {
        let epoch = spec.epoch();
        assert_ne!(epoch, 1, "no plan");
        Ok(Plan::from_batches(spec, if epoch == 5 { 0 } else { 3 }, move |step, batch| {
            match (epoch, step) {
                (2, 1) => {}
                (3, 1) => batch.push(99, step, true),
                (4, 1) => panic!("no batch"),
                _ => batch.push(step, step, true),
            }
        }))
    }
}

#[test]
fn a_faulty_sampler_is_an_error_in_its_place() {
    let _watchdog = watchdog();
    let mut loader = Loader::builder(numbers(3)).sampler(Faulty).build().unwrap();
    assert_eq!(epoch(&mut loader).len(), 3);
    let faults =
        [(0, "no plan"), (1, "is empty"), (1, "index 99"), (1, "no batch"), (0, "give no batch")];
    for (delivered, expected) in faults {
        let (batches, error) = until_error(&mut loader);
        assert_eq!(batches.len(), delivered);
        assert_mentions(&error, &[expected]);
    }
    assert_eq!(epoch(&mut loader).len(), 3);
}

/// Scratch space is dropped after a failure, outside every guard, so this kills its actor.
#[derive(Default)]
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("dropped");
    }
}

#[test]
fn a_dead_actor_is_an_error_and_not_a_hang() {
    let _watchdog = watchdog();
    let builder = Loader::builder(numbers(40)).collate_with(|rows| {
        rows.for_each(|_, _, context| {
            context.scratch::<Bomb>();
            Ok(())
        })?;
        fail_at_17(rows.indices()[1], false)
    });
    let mut loader = in_order(builder).workers(1).build().unwrap();
    for delivered in [4, 0] {
        let (batches, error) = until_error(&mut loader);
        assert_eq!((batches.len(), error.kind()), (delivered, ErrorKind::Disconnected));
        assert_mentions(&error, &["actor has died"]);
    }
}

/// Plans epoch 0 only, until released.
struct SlowPlanner(Counter);

impl Sampler for SlowPlanner {
    fn describe(&self) -> String {
        "slow".into()
    }

    fn plan(&self, spec: &EpochSpec) -> batchline::Result<Plan> {
        self.0.wait_for(spec.epoch().min(1));
        Global::eval().plan(spec)
    }
}

struct StuckHint(Counter);

impl Dataset for StuckHint {
    type Item = u64;

    fn len(&self) -> u64 {
        40
    }

    fn get(&self, index: u64) -> Result<u64, BoxError> {
        Ok(index)
    }

    fn fetch(&self, indices: &[u64]) -> Option<batchline::dataset::Fetch> {
        self.0.wait_for(indices.contains(&20).into());
        None
    }
}

#[test]
fn a_stuck_sampler_actor_trips_the_timeout_too() {
    let _watchdog = watchdog();
    let release = Counter::default();
    let builder = Loader::builder(numbers(4)).sampler(SlowPlanner(release.clone()));
    let mut planning = builder.timeout(TIMEOUT).build().unwrap();
    assert_eq!(epoch(&mut planning).len(), 4);
    assert_mentions(&until_error(&mut planning).1, &["still planning"]);
    let builder = in_order(Loader::builder(StuckHint(release.clone())));
    let mut hinting = builder.timeout(TIMEOUT).build().unwrap();
    assert_mentions(&until_error(&mut hinting).1, &["fetch is still at work", "sample 20"]);
    release.bump();
}
