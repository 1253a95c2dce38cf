//! Many ranks, little shared memory and few descriptors.

use std::process::Command;

use crate::common::watchdog;
use crate::job::{BECOME_NOBODY, Job, Rank, all, all_fail, begin, can_change_user, privileged};

/// Ranks that each run `setup` in a shell first, itself under `outer`.
fn ranks_after(outer: &[&str], setup: &str, size: u32) -> Vec<Rank> {
    let (job, script) = (Job::new(), format!("{setup} && exec \"$@\""));
    let wrapper = [outer, &["sh", "-c", &script, "sh"]].concat();
    (0..size).map(|rank| job.rank_under(&wrapper, rank, size)).collect()
}

const OWN_MOUNTS: [&str; 2] = ["unshare", "--mount"];

pub fn can_mount() -> bool {
    let probe = Command::new("unshare")
        .args(["--mount", "mount", "-t", "tmpfs", "shm", "/dev/shm"])
        .output();
    privileged("a mount namespace", probe.is_ok_and(|probe| probe.status.success()))
}

#[test]
#[cfg_attr(feature = "portable-node", ignore = "`portable` has its counterpart")]
fn a_list_may_be_larger_than_dev_shm() {
    let _watchdog = watchdog();
    if can_mount() {
        let mut ranks = ranks_after(&OWN_MOUNTS, "mount -t tmpfs -o size=64m shm /dev/shm", 2);
        all(&mut ranks, "join");
        all(&mut ranks, "share 256");
        assert_eq!(all(&mut ranks, "read"), ["256", "256"]);
    }
}

#[test]
#[cfg_attr(feature = "portable-node", ignore = "`portable` has its counterpart")]
fn a_full_dev_shm_does_not_matter() {
    let _watchdog = watchdog();
    if can_mount() {
        let fill = "mount -t tmpfs -o size=64k shm /dev/shm && head -c 65536 /dev/zero >/dev/shm/x";
        let mut ranks = ranks_after(&OWN_MOUNTS, fill, 3);
        for command in ["join", "share 1", "read", "gather 4000", "broadcasts 3 5000"] {
            all(&mut ranks, command);
        }
        assert_eq!(std::fs::read_dir(ranks[0].proc("root/dev/shm")).unwrap().count(), 1);
    }
}

#[test]
#[cfg_attr(feature = "portable-node", ignore = "this back end needs both")]
fn ranks_need_share_neither_process_ids_nor_dev_shm() {
    let _watchdog = watchdog();
    if can_mount() {
        let container = ["unshare", "--mount", "--pid", "--kill-child"];
        let mut ranks = ranks_after(&container, "mount -t tmpfs shm /dev/shm", 3);
        for command in ["join", "share 1", "read", "broadcasts 3 5000"] {
            all(&mut ranks, command);
        }
        drop(ranks.pop());
        begin(&mut ranks, "barrier");
        all_fail(&mut ranks, &["rank 2 has died"]);
    }
}

fn joined_with_64_descriptors(size: u32) -> Vec<Rank> {
    let mut ranks = ranks_after(&[], "ulimit -n 64", size);
    // The same limit applies to a user's descriptors in flight, unless the user is root.
    if can_change_user() {
        all(&mut ranks, BECOME_NOBODY);
    }
    all(&mut ranks, "join");
    ranks
}

#[test]
fn descriptors_stay_flat_over_10_000_broadcasts() {
    let _watchdog = watchdog();
    let mut ranks = joined_with_64_descriptors(3);
    let before = all(&mut ranks, "descriptors");
    all(&mut ranks, "broadcasts 10000 5000");
    assert_eq!(all(&mut ranks, "descriptors"), before);
}

#[test]
fn a_large_gather_keeps_few_descriptors_in_flight() {
    let _watchdog = watchdog();
    all(&mut joined_with_64_descriptors(12), "gather 5000");
}

#[test]
fn a_rank_with_no_descriptor_to_spare_fails_the_node() {
    let _watchdog = watchdog();
    let mut ranks = joined_with_64_descriptors(2);
    ranks[1].run("use up descriptors");
    begin(&mut ranks, "broadcasts 2 5000");
    all_fail(&mut ranks[1..], &["Too many open files"]);
    all_fail(&mut ranks[..1], &["rank 1 failed"]);
}

#[test]
fn no_rank_passes_any_of_100_000_barriers_early() {
    let _watchdog = watchdog();
    // Eight ranks on two cores sleep, and two spin.
    for (size, rounds) in [(8, 100_000), (2, 20_000)] {
        // There, each sleep takes several system calls.
        let rounds = if cfg!(feature = "portable-node") { rounds / 5 } else { rounds };
        let counts = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        counts.as_file().set_len(size.into()).unwrap();
        let command = format!("barriers {rounds} {}", counts.path().display());
        all(&mut Job::new().joined(size), &command);
    }
}
