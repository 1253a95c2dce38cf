//! glibc's `pthread_detach` can crash if the thread ends meanwhile. This replaces it for the whole
//! process, to count the threads that would.

#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code, reason = "it stands in for a C function")]

mod common;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use batchline::Loader;

static ENDED: AtomicUsize = AtomicUsize::new(0);

/// A thread that is still running is left as it is, and is never freed.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_detach(thread: libc::pthread_t) -> libc::c_int {
    // As if the caller were preempted here.
    std::thread::sleep(Duration::from_millis(200));
    // SAFETY: the caller gives up a thread that has been neither joined nor detached.
    let has_ended = unsafe { libc::pthread_tryjoin_np(thread, std::ptr::null_mut()) } == 0;
    ENDED.fetch_add(has_ended.into(), Relaxed);
    0
}

#[test]
fn no_thread_is_detached_as_it_ends() {
    let (_watchdog, mut faults) = (common::watchdog(), Vec::new());
    let mut check = |name| faults.extend((ENDED.swap(0, Relaxed) > 0).then_some(name));

    assert_eq!(Loader::from_iterator(0..2).build().unwrap().epoch().into_iter().count(), 2);
    check("a live source");

    let (release, held) = async_channel::bounded::<()>(1);
    let stuck = Loader::builder(vec![0]).map(move |_, _| held.recv_blocking().is_ok());
    let mut loader = stuck.lazy_epochs(true).timeout(Duration::from_millis(50)).build().unwrap();
    assert!(loader.epoch().into_iter().next().unwrap().is_err());
    drop((release, loader));
    check("naming a stuck sample");

    let node = batchline::Node::builder().threads(1).unwrap().remove(0);
    node.blocking_share(|| batchline::SerializedList::from_records([1u8])).unwrap();
    check("a node's build");

    #[cfg(feature = "import")]
    {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.jsonl");
        std::fs::write(&path, "{}").unwrap();
        batchline::import::Import::new(&path).workers(2).to_list::<()>().unwrap();
        check("an import");

        let shards = batchline::Shards::<serde_json::Value>::open(path).unwrap();
        let mut loader = Loader::from_shards(shards).lazy_epochs(true).build().unwrap();
        (0..3).for_each(|_| assert_eq!(loader.epoch().into_iter().count(), 1));
        check("a stream's lanes");
    }
    assert_eq!(faults, [""; 0]);
}
