//! Processes that meet, fail to, or should not.

use std::time::Duration;

use batchline::node::Node;
use batchline::{ErrorKind, Topology};
use rustix::process::Signal;

use crate::common::watchdog;
use crate::job::{BECOME_NOBODY, Job, all, all_fail, begin, can_change_user, privileged};
use crate::suite::{self, block_on};

#[test]
fn a_kill_while_joining_is_reported() {
    let _watchdog = watchdog();
    for index in [0, 2] {
        let job = Job::new();
        let mut ranks = Vec::from([0, 1, 2].map(|rank| job.rank(rank, 4)));
        ranks.iter_mut().for_each(|rank| rank.enter("join"));
        ranks.remove(index).signal(Signal::KILL);
        all_fail(&mut ranks, &[&format!("rank {index} died"), "joining"]);
    }
}

#[test]
fn the_join_timeout_names_who_never_started() {
    let _watchdog = watchdog();
    for impatient in [0, 1] {
        let job = Job::new();
        let mut ranks = [0, 2].map(|rank| job.rank(rank, 4));
        ranks[1 - impatient].enter("join");
        ranks[impatient].begin("join within 700");
        all_fail(&mut ranks, &["rank 1, rank 3 did not join", "Timeout"]);
    }
    let mut no_leader = [Job::new().rank(1, 2)];
    no_leader[0].begin("join within 50");
    all_fail(&mut no_leader, &["rank 0, the leader, did not join"]);
}

#[test]
fn a_rank_that_joins_as_its_timeout_passes_can_send_large_messages() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().ranks(2);
    ranks[0].enter("join");
    ranks[0].stop();
    ranks[1].enter("join within 0");
    ranks[1].stop();
    for rank in &ranks {
        rank.signal(Signal::CONT);
        rank.until_every_thread_is('S');
    }
    ranks.iter_mut().for_each(|rank| drop(rank.reply().unwrap()));
    all(&mut ranks, "gather 10000");
}

#[test]
fn a_rank_claimed_twice_is_an_error_for_all() {
    let _watchdog = watchdog();
    for claims in [[0, 1, 1], [0, 1, 0]] {
        let job = Job::new();
        let mut ranks = claims.map(|rank| job.rank(rank, 3));
        ranks.iter_mut().for_each(|rank| rank.enter("join"));
        all_fail(&mut ranks, &[&format!("rank {} is claimed twice", claims[2]), "Mismatch"]);
    }
}

#[test]
fn a_late_claim_fails_at_once_and_leaves_the_job_alone() {
    let _watchdog = watchdog();
    let job = Job::new();
    let mut ranks = job.joined(2);
    let mut twins = job.ranks(2);
    begin(&mut twins, "join");
    for (rank, twin) in twins.iter_mut().enumerate() {
        assert!(twin.reply().unwrap_err().contains(&format!("rank {rank} is claimed twice")));
    }
    all(&mut ranks, "barrier");
}

#[test]
fn ranks_that_disagree_on_the_size_all_get_an_error() {
    let _watchdog = watchdog();
    for sizes in [[3, 2, 3], [2, 3, 3]] {
        let job = Job::new();
        let mut ranks = [0, 1, 2].map(|rank| job.rank(rank, sizes[rank as usize]));
        ranks[2].run("descriptors");
        // The last comes after the leader has seen the fault.
        ranks.iter_mut().for_each(|rank| rank.enter("join"));
        all_fail(&mut ranks, &["disagree on the size", "says 2 ranks", "says 3 ranks"]);
    }
}

#[test]
#[cfg_attr(feature = "portable-node", ignore = "`portable` has its counterpart")]
fn another_protocol_version_is_an_error() {
    let _watchdog = watchdog();
    let job = Job::new();
    let mut leader = [job.rank(0, 2)];
    leader[0].enter("join");
    job.rank(1, 2).run(&format!("call {} 255", leader[0].socket_name()));
    all_fail(&mut leader, &["protocol version", "Mismatch"]);
}

#[test]
fn jobs_with_the_same_settings_run_side_by_side() {
    let _watchdog = watchdog();
    let (one, other) = (Job::new(), Job::new());
    let mut ranks: Vec<_> = one.ranks(2).into_iter().chain(other.ranks(2)).collect();
    all(&mut ranks, "join");
    let seeds = all(&mut ranks, "seed");
    assert!(seeds[0] == seeds[1] && seeds[2] == seeds[3] && seeds[1] != seeds[2]);
}

#[test]
fn the_same_processes_can_hold_several_nodes() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().joined(3);
    let descriptors = all(&mut ranks, "descriptors");
    for command in ["join", "barrier", "join", "drop", "join", "barrier"] {
        all(&mut ranks, command);
    }
    assert_eq!(all(&mut ranks, "descriptors"), descriptors);
}

#[test]
#[cfg_attr(feature = "portable-node", ignore = "`portable` has its counterpart")]
fn a_killed_job_restarts_under_its_name_and_leaves_nothing() {
    let _watchdog = watchdog();
    let job = Job::new();
    let mut name = String::new();
    for restart in 0..20 {
        let mut ranks = job.joined(3);
        all(&mut ranks, "share 1");
        name = ranks[0].socket_name();
        // Die while joining again, at a different moment each time, and in a different order.
        begin(&mut ranks, "join");
        std::thread::sleep(Duration::from_micros(50 * restart));
        ranks.rotate_left(restart as usize % 3);
        ranks.iter().for_each(|rank| rank.signal(Signal::KILL));
    }
    drop(job.joined(3));
    let mut files = std::fs::read_dir("/dev/shm").unwrap().flatten();
    assert!(!files.any(|file| file.file_name().to_string_lossy().contains(&name)));
    assert!(!std::fs::read_to_string("/proc/net/unix").unwrap().contains(&name));
}

#[test]
fn a_dead_ranks_child_does_not_block_a_restart() {
    let _watchdog = watchdog();
    let job = Job::new();
    let mut old = job.joined(2);
    all(&mut old, "fork");
    old.iter().for_each(|rank| rank.signal(Signal::KILL));
    all(&mut job.joined(2), "barrier");
}

#[test]
#[cfg_attr(feature = "portable-node", ignore = "`portable` has its counterpart")]
fn another_user_can_neither_join_nor_lead() {
    let _watchdog = watchdog();
    if !privileged("another user", can_change_user()) {
        return;
    }
    let job = Job::new();
    let mut stranger = job.rank(1, 2);
    stranger.run(BECOME_NOBODY);

    let mut ranks = job.ranks(2);
    ranks[0].enter("join");
    let name = ranks[0].socket_name();
    stranger.begin("join within 50");
    assert!(stranger.reply().unwrap_err().contains("did not join"));
    assert_eq!(stranger.run(&format!("call {name} 1")), "0", "the stranger is told nothing");
    ranks[1].run("join");
    ranks[0].reply().unwrap();
    all(&mut ranks, "drop");

    stranger.run(&format!("hold {name}"));
    begin(&mut ranks, "join");
    all_fail(&mut ranks, &["as leader", "belongs to user 65534"]);
}

#[test]
fn threads_can_join_by_name_and_errors_give_both_ranks() {
    let _watchdog = watchdog();
    let job = Job::new();
    let join = |local_rank| {
        let topology = Topology::new(4 + local_rank, 6).unwrap().with_local(local_rank, 2).unwrap();
        Node::builder().topology(topology).job(job.name()).join()
    };
    let [leader, follower] = [join(0), join(1)].map(|joining| block_on(joining).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| suite::run(&leader));
        suite::run(&follower);
    });
    drop(follower);
    let error = leader.blocking_barrier().unwrap_err();
    assert_eq!(error.to_string(), "rank 5 (local rank 1) has dropped its Node");
}

#[test]
fn a_join_that_was_dropped_can_be_made_again() {
    let _watchdog = watchdog();
    let job = Job::new();
    let rank = |rank| Node::builder().topology(Topology::new(rank, 2).unwrap()).job(job.name());
    drop(rank(0).join());
    // Alone, so that only the dropped attempt could make this anything but a timeout.
    let again = rank(0).join_timeout(Duration::from_millis(600)).blocking_join();
    assert_eq!(again.unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn an_explicit_topology_needs_a_job_name() {
    let error = Node::builder().topology(Topology::new(0, 2).unwrap()).blocking_join().unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains("job()"), "{error}");
}
