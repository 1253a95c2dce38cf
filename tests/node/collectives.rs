//! Nodes whose ranks are threads, which every system has.

use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

use batchline::list::{Codec, ListWriter};
use batchline::node::Node;
use batchline::{Error, ErrorKind, Topology};

use crate::common::watchdog;
use crate::suite::{self, block_on};

fn threads<const N: usize>() -> [Node; N] {
    Node::builder().threads(N as u32).unwrap().try_into().unwrap()
}

fn on_each<T: Send>(nodes: &[Node], run: impl Fn(&Node) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let ranks: Vec<_> = nodes.iter().map(|node| scope.spawn(|| run(node))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

#[test]
fn collectives_work_alone() {
    let _watchdog = watchdog();
    suite::run(&block_on(Node::builder().topology(Topology::single()).join()).unwrap());
}

#[test]
fn a_node_that_is_not_the_whole_job_gives_no_seed_and_stays_usable() {
    let _watchdog = watchdog();
    let topology = Topology::new(1, 4).unwrap().with_local(0, 1).unwrap();
    let node = Node::builder().topology(topology).blocking_join().unwrap();
    for outcome in [node.blocking_shared_seed(), block_on(node.shared_seed())] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Config);
    }
    node.blocking_barrier().unwrap();
}

#[test]
fn collectives_work_among_threads() {
    let _watchdog = watchdog();
    on_each(&threads::<2>(), suite::run);
    on_each(&threads::<5>(), suite::run);
}

#[test]
fn a_finished_list_is_shared_with_its_metadata() {
    let _watchdog = watchdog();
    let folder = tempfile::tempdir().unwrap();
    for path in [None, Some(folder.path().join("names.bl"))] {
        let lists = on_each(&threads::<3>(), |node| {
            let path = path.clone();
            let build = move || {
                let mut writer = match path {
                    Some(path) => ListWriter::create(path, Codec::Postcard)?,
                    None => ListWriter::in_memory(Codec::Postcard)?,
                };
                writer.set_metadata("classes", &["cat", "dog"])?;
                writer.push(&"first".to_owned())?;
                writer.finish()
            };
            node.blocking_share(build).unwrap()
        });
        for list in lists {
            assert_eq!((list.get(0).unwrap().as_str(), list.path()), ("first", path.as_deref()));
            assert_eq!(list.metadata::<Vec<String>>("classes").unwrap().unwrap(), ["cat", "dog"]);
        }
    }
}

#[test]
fn a_dropped_future_leaves_the_node_in_step() {
    let _watchdog = watchdog();
    let [eager, late] = threads();
    drop(eager.barrier());
    let mut polled = Box::pin(eager.broadcast_bytes(0, Some(&[7; 10_000])));
    assert!(polled.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    drop(polled);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(eager.blocking_all_gather(&0).unwrap(), [0, 1]));
        late.blocking_barrier().unwrap();
        assert_eq!(*late.blocking_broadcast_bytes(0, None).unwrap(), [7; 10_000]);
        assert_eq!(late.blocking_all_gather(&1).unwrap(), [0, 1]);
    });

    // Even the node itself may go first.
    drop(eager.broadcast(0, Some(&5)));
    drop(eager);
    assert_eq!(late.blocking_broadcast::<u8>(0, None).unwrap(), 5);
    assert_eq!(late.blocking_barrier().unwrap_err().to_string(), "rank 0 has dropped its Node");
}

#[test]
fn too_many_dropped_futures_fail_the_node() {
    let _watchdog = watchdog();
    let [eager, late] = threads();
    (0..2000).for_each(|_| drop(eager.barrier()));
    assert_eq!(eager.blocking_barrier().unwrap_err().kind(), ErrorKind::Limit);
    assert!(late.blocking_barrier().unwrap_err().to_string().starts_with("rank 0 failed"));
}

#[test]
fn an_overlapping_call_is_refused_and_not_queued() {
    let _watchdog = watchdog();
    let [first, second] = threads();
    let (clone, pending) = (first.clone(), first.all_gather(&0));
    assert_eq!(clone.blocking_barrier().unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(block_on(clone.shared_seed()).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(second.blocking_all_gather(&1).unwrap(), [0, 1]);
    assert_eq!(block_on(pending).unwrap(), [0, 1]);
    on_each(&[clone, second], |node| node.blocking_barrier().unwrap());
}

#[test]
fn different_roots_are_a_mismatch_for_good() {
    let _watchdog = watchdog();
    on_each(&threads::<2>(), |node| {
        let error = node.blocking_broadcast(node.topology().rank() * 9, Some(&1)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        let calls = "rank 0 called broadcast from local rank 0 while rank 1 called broadcast from \
            local rank 9";
        assert!(error.to_string().starts_with(calls), "{error}");
        assert_eq!(block_on(node.barrier()).unwrap_err().to_string(), error.to_string());
    });
}

#[test]
fn a_value_of_another_type_is_an_error() {
    let _watchdog = watchdog();
    let [text, number] = threads();
    let sent = text.broadcast(0, Some(&"seven".to_owned()));
    assert_eq!(number.blocking_broadcast::<u32>(0, None).unwrap_err().kind(), ErrorKind::Mismatch);
    assert_eq!(block_on(sent).unwrap(), "seven");
}

#[test]
fn a_thread_that_panics_frees_the_others() {
    let _watchdog = watchdog();
    let [waiter, doomed] = threads();
    let waiting = waiter.barrier();
    let run = move || assert!(doomed.is_leader(), "this rank panics");
    assert!(std::thread::spawn(run).join().is_err());
    assert_eq!(block_on(waiting).unwrap_err().to_string(), "rank 1 has dropped its Node");
}

#[test]
fn a_timeout_names_every_late_rank_and_tells_them_too() {
    let _watchdog = watchdog();
    let nodes = Node::builder().timeout(Duration::from_millis(20)).threads(3).unwrap();
    for rank in [1, 0, 2] {
        let error = nodes[rank].blocking_barrier().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_eq!(error.to_string(), "rank 1 timed out in barrier, waiting for rank 0, rank 2");
    }
}

#[test]
fn a_build_has_a_timeout_of_its_own() {
    let _watchdog = watchdog();
    let limit = Duration::from_millis(500);
    let nodes = Node::builder().timeout(limit).threads(2).unwrap();
    let slow = move || {
        std::thread::sleep(2 * limit);
        Ok::<_, Error>([1])
    };
    for list in [nodes[0].share(slow), nodes[1].share(slow)] {
        assert_eq!(block_on(list).unwrap().len(), 1);
    }

    for count in [1, 2] {
        let nodes = Node::builder().build_timeout(limit / 10).threads(count).unwrap();
        on_each(&nodes, |node| {
            let (_never, stuck) = mpsc::channel::<Vec<u8>>();
            let error = node.blocking_share(move || stuck.recv()).unwrap_err();
            assert!(error.kind() == ErrorKind::Timeout && error.to_string().contains("rank 0"));
        });
    }
}

#[test]
fn impossible_settings_are_refused() {
    assert_eq!(Node::builder().threads(0).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(Node::builder().threads(u32::MAX).unwrap_err().kind(), ErrorKind::Limit);
    let both = Node::builder().topology(Topology::single()).threads(2);
    assert_eq!(both.unwrap_err().kind(), ErrorKind::Config);
}

#[cfg(feature = "image")]
#[test]
fn an_image_folder_is_scanned_once_and_shared() {
    use batchline::Dataset;
    use batchline::vision::ImageFolder;

    let _watchdog = watchdog();
    let folder = tempfile::tempdir().unwrap();
    for class in ["cat", "dog"] {
        std::fs::create_dir(folder.path().join(class)).unwrap();
        image::RgbImage::new(2, 2).save(folder.path().join(class).join("a.png")).unwrap();
    }
    on_each(&threads::<2>(), |node| {
        let path = folder.path().to_owned();
        let scan = node.blocking_share(|| ImageFolder::scan(path)).unwrap();
        let shared = ImageFolder::from_scan(folder.path(), scan).unwrap();
        assert_eq!((shared.classes(), shared.len()), (&["cat".into(), "dog".into()][..], 2));
        assert_eq!(shared.fingerprint(), ImageFolder::open(folder.path()).unwrap().fingerprint());
    });
}
