//! A loader in a process that forks, is suspended or may start few threads. These affect the whole
//! process, so they run in turn.

#![cfg(target_os = "linux")]

mod common;
#[path = "common/fork.rs"]
mod fork;

use std::process::Command;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use batchline::{Array, ErrorKind, Loader, Result};
use fork::{assert_forked, in_a_child};
use rustix::process::{Resource, Rlimit, Uid, geteuid, setrlimit};

fn start(lazy: bool) -> Result<Loader<Array<u64>>> {
    let builder = Loader::builder(Vec::from_iter(0..1000u64)).batch_size(4).workers(3);
    let write = |index, row: &mut [u64]| {
        row[0] = index;
        Ok(())
    };
    builder.lazy_epochs(lazy).collate_array(&[1], write).build()
}

fn sum(batches: impl IntoIterator<Item = Result<batchline::Batch<Array<u64>>>>) -> u64 {
    batches.into_iter().map(|batch| batch.unwrap().iter().sum::<u64>()).sum()
}

fn a_child_gets_an_error_for_each_pass_and_can_build_its_own_loader() {
    for lazy in [false, true] {
        let mut loader = start(lazy).unwrap();
        in_a_child(|| {
            for number in [0, 1, 7] {
                let epoch = loader.epoch_at(number);
                assert_eq!(epoch.remaining(), 250);
                let mut epoch = epoch.into_iter();
                assert_forked(epoch.next().unwrap());
                assert!(epoch.next().is_none());
            }
            assert_eq!(loader.stats().batches(), 0);
        });
        assert_eq!(sum(loader.epoch()), 499_500);
    }
    in_a_child(|| assert_eq!(sum(start(false).unwrap().epoch()), 499_500));
}

/// The workers are busy meanwhile, so some forks find their locks held.
fn a_child_may_drop_a_running_loader_and_its_batches() {
    let mut batches = Some(start(false).unwrap().into_batches().into_iter());
    let mut total = 0;
    for _ in 0..250 {
        let mut batch = batches.as_mut().unwrap().next();
        in_a_child(|| {
            assert_forked(batches.as_mut().unwrap().next().unwrap());
            drop((batch.take(), batches.take()));
        });
        total += sum(batch);
    }
    assert_eq!(total, 499_500);
}

fn a_suspension_does_not_count_toward_the_timeout() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let builder = Loader::builder(vec![0, 1]).workers(1).timeout(Duration::from_secs(2));
    let mut loader = builder.map(move |_, _| released.lock().unwrap().recv()).build().unwrap();
    let mut epoch = loader.epoch();
    let mut poll = || futures::FutureExt::now_or_never(epoch.try_next());
    assert!(poll().is_none());
    let suspend = format!("kill -STOP {0}; sleep 2.2; kill -CONT {0}", std::process::id());
    assert!(Command::new("sh").args(["-c", &suspend]).status().unwrap().success());
    assert!(poll().is_none(), "the wait has ended");
    release.send(()).unwrap();
    let mut epoch = epoch.into_iter();
    assert!(epoch.next().unwrap().is_ok());
    assert_eq!(epoch.next().unwrap().unwrap_err().kind(), ErrorKind::Timeout);
}

fn too_few_threads_are_an_error() {
    // The limit does not bind root, and counts all of a user's threads.
    if !geteuid().is_root() {
        return;
    }
    for most in 1..=9 {
        in_a_child(|| {
            rustix::thread::set_thread_uid(Uid::from_raw(60_123)).unwrap();
            setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) })
                .unwrap();
            match start(false) {
                Ok(mut loader) => assert_eq!((most >= 8, sum(loader.epoch())), (true, 499_500)),
                Err(error) => assert!(most < 8 && error.to_string().contains("thread"), "{error}"),
            }
        });
    }
}

#[test]
fn a_loader_bears_what_happens_to_its_process() {
    let _watchdog = common::watchdog();
    a_child_gets_an_error_for_each_pass_and_can_build_its_own_loader();
    a_child_may_drop_a_running_loader_and_its_batches();
    too_few_threads_are_an_error();
    a_suspension_does_not_count_toward_the_timeout();
}
