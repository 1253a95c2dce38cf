//! Lists of every origin, shared over sockets by ranks that join by name. This runs on any system.

use std::path::Path;

use batchline::list::{Codec, ListWriter, SerializedList};
use batchline::{Error, Node, Result, Topology};

use crate::common::watchdog;

/// Enough to be mapped rather than copied.
const RECORDS: u64 = 100_000;

fn written(path: &Path, first: u64) -> Result<SerializedList<u64>> {
    let mut writer = ListWriter::create(path, Codec::Postcard)?;
    (first..first + RECORDS).try_for_each(|record| writer.push(&record))?;
    writer.finish()
}

fn on_two_ranks(name: &str, run: impl Fn(&Node) + Sync) {
    let _watchdog = watchdog();
    std::thread::scope(|scope| {
        for rank in 0..2 {
            let job = format!("{name} {}", std::process::id());
            let builder = Node::builder().topology(Topology::new(rank, 2).unwrap()).job(job);
            scope.spawn(|| run(&builder.blocking_join().unwrap()));
        }
    });
}

fn assert_whole(list: &SerializedList<u64>) {
    list.verify().unwrap();
    assert_eq!((list.len(), list.get(RECORDS - 1).unwrap()), (RECORDS, RECORDS - 1));
}

#[test]
fn a_list_in_a_file_is_the_one_that_the_leader_opened() {
    let folder = tempfile::tempdir().unwrap();
    on_two_ranks("files", |node| {
        for fate in ["kept", "replaced", "removed"] {
            let path = folder.path().join(fate);
            let list = node.blocking_share(move || {
                written(&path, 0)?;
                let list = SerializedList::<u64>::open(&path)?;
                match fate {
                    "replaced" => drop(written(&path, 1)?),
                    "removed" => std::fs::remove_file(path).unwrap(),
                    _ => {}
                }
                Ok::<_, Error>(list)
            });
            let list = list.unwrap();
            assert_whole(&list);
            if cfg!(target_os = "linux") && fate == "kept" {
                node.blocking_barrier().unwrap();
                let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
                assert_eq!(maps.matches(list.path().unwrap().to_str().unwrap()).count(), 2);
                node.blocking_barrier().unwrap();
            }
        }
    });
}

#[test]
fn a_shared_list_can_be_read_by_position_and_shared_again() {
    on_two_ranks("again", |node| {
        let list = node.blocking_share(|| Ok::<_, Error>(0..RECORDS)).unwrap();
        assert_whole(&list.clone().positioned_reads(true));
        assert_whole(&node.blocking_share(|| Ok::<_, Error>(list)).unwrap());
    });
}
