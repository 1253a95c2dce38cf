//! What only the portable back end has: names that could be left behind, a port, and `/dev/shm`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::common::watchdog;
use crate::job::{BECOME_NOBODY, Job, Rank, all, all_fail, begin, can_change_user, privileged};
use crate::limits::can_mount;

/// A temporary folder, and so a registry, that no other test's job uses or sweeps.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o1777)).unwrap();
        Self(folder)
    }

    fn rank_under(&self, wrapper: &[&str], job: &Job, rank: u32, size: u32) -> Rank {
        let setting = format!("TMPDIR={}", self.0.path().display());
        job.rank_under(&[&[&*setting], wrapper].concat(), rank, size)
    }

    fn ranks(&self, job: &Job, size: u32) -> Vec<Rank> {
        (0..size).map(|rank| self.rank_under(&[], job, rank, size)).collect()
    }

    fn joined(&self, job: &Job, size: u32) -> Vec<Rank> {
        let mut ranks = self.ranks(job, size);
        all(&mut ranks, "join");
        ranks
    }

    /// Two ranks in a mount namespace of their own, after `setup` has run there.
    fn ranks_after(&self, setup: &str) -> [Rank; 2] {
        let (job, script) = (Job::new(), format!("{setup} && exec \"$@\""));
        let wrapper = ["unshare", "--mount", "sh", "-c", &script, "sh"];
        let mut leader = self.rank_under(&wrapper, &job, 0, 2);
        leader.run("heap");
        let target = format!("--target={}", leader.id());
        [leader, self.rank_under(&["nsenter", "--mount", &target], &job, 1, 2)]
    }

    fn registry(&self) -> PathBuf {
        self.0.path().join(format!("batchline-{}", rustix::process::geteuid().as_raw()))
    }

    /// The places in `/dev/shm` of the regions that the registry lists.
    fn regions(&self) -> Vec<PathBuf> {
        let place =
            |name: &String| Some(format!("/dev/shm/batchline-{}", name.strip_prefix("memory_")?));
        names_in(&self.registry()).iter().filter_map(place).map(PathBuf::from).collect()
    }

    /// A connection to the leader that is waiting for its ranks, and the token that it wants.
    fn call_leader(&self) -> (TcpStream, u64) {
        let names = names_in(&self.registry());
        let name = names.iter().find(|name| !name.contains('.')).unwrap();
        let [.., port, token] = name.split('_').collect::<Vec<_>>()[..] else { panic!("{name}") };
        let stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        (stream, u64::from_str_radix(token, 16).unwrap())
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect()
}

/// The regions that a rank has mapped.
fn mapped(rank: &Rank) -> Vec<String> {
    let maps = fs::read_to_string(rank.proc("maps")).unwrap();
    maps.lines().filter_map(|line| Some(line.split_once("/dev/shm/")?.1.to_owned())).collect()
}

#[test]
fn a_list_is_held_once_has_no_name_and_outlives_the_leader() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    let mut ranks = machine.joined(&Job::new(), 3);
    all(&mut ranks, "share 3");
    let regions = mapped(&ranks[0]);
    assert!(
        regions.len() == 2 && regions.iter().all(|name| name.ends_with("(deleted)")),
        "{regions:?}"
    );
    assert!(ranks.iter().all(|rank| mapped(rank).iter().all(|name| regions.contains(name))));
    all(&mut ranks, "drop");
    assert_eq!(names_in(&machine.registry()), [""; 0]);
    drop(ranks.remove(0));
    assert_eq!(all(&mut ranks, "read"), ["3", "3"]);
}

#[test]
fn the_next_job_sweeps_what_a_killed_one_left_and_spares_a_live_one() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    let [mut killed, mut live] = [(); 2].map(|()| machine.joined(&Job::new(), 2));
    killed[0].enter("broadcasts 1 5000");
    let left = machine.regions();
    live[0].enter("broadcasts 1 5000");
    drop(killed);
    assert!(left.len() == 1 && left[0].exists());

    all(&mut machine.joined(&Job::new(), 2), "drop");
    assert!(!left[0].exists());
    live[1].run("broadcasts 1 5000");
    live[0].reply().unwrap();
    all(&mut live, "drop");
    assert_eq!(names_in(&machine.registry()), [""; 0]);
}

#[test]
fn a_job_that_is_killed_while_joining_restarts_under_its_name() {
    let (_watchdog, machine, job) = (watchdog(), Machine::new(), Job::new());
    let mut left = Vec::new();
    for restart in 0..20 {
        let mut ranks = machine.joined(&job, 3);
        // Die at a different moment each time, and in a different order.
        begin(&mut ranks, "join");
        std::thread::sleep(Duration::from_micros(200 * restart));
        ranks.rotate_left(restart as usize % 3);
        drop(ranks);
        left.extend(machine.regions());
    }
    all(&mut machine.joined(&job, 3), "drop");
    assert!(names_in(&machine.registry()).is_empty() && !left.iter().any(|region| region.exists()));
}

#[test]
fn a_full_dev_shm_fails_the_join_on_every_rank() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    if can_mount() {
        let fill = "mount -t tmpfs -o size=64k shm /dev/shm && head -c 65536 /dev/zero >/dev/shm/x";
        let mut ranks = machine.ranks_after(fill);
        begin(&mut ranks, "join");
        all_fail(&mut ranks, &["control block", "/dev/shm has no room", "(Io)"]);
        assert_eq!(names_in(&ranks[0].proc("root/dev/shm")), ["x"]);
    }
}

#[test]
fn what_does_not_fit_dev_shm_is_an_error_that_leaves_the_node_usable() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    if can_mount() {
        let mut ranks = machine.ranks_after("mount -t tmpfs -o size=2m shm /dev/shm");
        all(&mut ranks, "join");
        for command in ["share 3", "gather 1500000"] {
            begin(&mut ranks, command);
            all_fail(&mut ranks, &["/dev/shm has no room", "(Io)"]);
        }
        all(&mut ranks, "share 1");
        assert_eq!(all(&mut ranks, "read"), ["1", "1"]);
        assert_eq!(names_in(&ranks[0].proc("root/dev/shm")), [""; 0]);
    }
}

fn greeting(token: u64) -> Vec<u8> {
    [&token.to_le_bytes()[..], &std::process::id().to_le_bytes()].concat()
}

#[test]
fn a_caller_without_the_token_is_told_nothing_and_holds_nobody_up() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    let mut ranks = machine.ranks(&Job::new(), 2);
    ranks[0].enter("join");
    let _silent: Vec<_> = (0..40).map(|_| machine.call_leader()).collect();
    let (mut caller, token) = machine.call_leader();
    caller.write_all(&greeting(!token)).unwrap();
    assert_eq!(caller.read(&mut [0]).unwrap_or(0), 0);
    ranks[1].run("join");
    ranks[0].reply().unwrap();
}

#[test]
fn another_protocol_version_is_an_error() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    let mut leader = [machine.rank_under(&[], &Job::new(), 0, 2)];
    leader[0].enter("join");
    let (mut caller, token) = machine.call_leader();
    // A message of one byte, 255, with no parcel.
    caller.write_all(&[greeting(token), vec![3, 0, 0, 0, 1, 255, 0]].concat()).unwrap();
    all_fail(&mut leader, &["protocol version", "Mismatch"]);
}

#[test]
fn a_registry_that_another_user_can_reach_is_refused() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    let mut ranks = machine.ranks(&Job::new(), 2);
    fs::create_dir(machine.registry()).unwrap();
    fs::set_permissions(machine.registry(), PermissionsExt::from_mode(0o755)).unwrap();
    begin(&mut ranks, "join");
    all_fail(&mut ranks, &["not this user's alone"]);

    if privileged("another user", can_change_user()) {
        fs::set_permissions(machine.registry(), PermissionsExt::from_mode(0o700)).unwrap();
        std::os::unix::fs::chown(machine.registry(), Some(65534), None).unwrap();
        begin(&mut ranks, "join");
        all_fail(&mut ranks, &["not this user's alone"]);
    }
}

#[test]
fn another_user_does_not_find_the_job() {
    let (_watchdog, machine) = (watchdog(), Machine::new());
    if privileged("another user", can_change_user()) {
        let mut ranks = machine.ranks(&Job::new(), 2);
        ranks[0].enter("join");
        ranks[1].run(BECOME_NOBODY);
        ranks[1].begin("join within 50");
        all_fail(&mut ranks[1..], &["the leader, did not join"]);
    }
}
