//! Ranks that fork, and jobs that are suspended.

use std::time::Duration;

use rustix::process::Signal;

use crate::common::watchdog;
use crate::job::{Job, Rank, all, all_fail, begin};

#[test]
fn a_forked_child_cannot_call_its_parents_node() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().joined(2);
    all(&mut ranks, "fork and call");
    ranks[0].run("fork and await");
    ranks[1].run("values");
    all(&mut ranks, "gather 5000");
}

#[test]
fn a_forked_child_may_drop_its_parents_node() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().joined(2);
    all(&mut ranks, "fork and drop");
    all(&mut ranks, "gather 5000");
}

#[test]
fn a_forked_child_cannot_await_its_parents_join() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().ranks(2);
    all(&mut ranks, "fork while joining");
    all(&mut ranks, "barrier");
}

/// Stops the ranks for longer than their timeouts of 2 s, and lets them look at their clocks.
fn suspend(ranks: &[Rank]) {
    ranks.iter().for_each(Rank::stop);
    std::thread::sleep(Duration::from_millis(2200));
    ranks.iter().for_each(|rank| rank.signal(Signal::CONT));
    ranks.iter().for_each(|rank| rank.until_every_thread_is('S'));
}

fn all_succeed(ranks: &mut [Rank]) {
    ranks.iter_mut().for_each(|rank| drop(rank.reply().unwrap()));
}

#[test]
fn a_suspension_does_not_count_toward_a_collectives_timeout() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().ranks(2);
    all(&mut ranks, "join timeout 2000");
    ranks[0].enter("barrier");
    suspend(&ranks);
    ranks[1].begin("barrier");
    all_succeed(&mut ranks);

    ranks[0].enter("barrier");
    suspend(&ranks);
    assert!(ranks[0].reply().unwrap_err().contains("timed out in barrier, waiting for rank 1"));
}

#[test]
fn a_suspension_does_not_count_toward_the_join_timeout() {
    let _watchdog = watchdog();
    for last in [0, 2] {
        let mut ranks = Job::new().ranks(3);
        ranks.swap(last, 2);
        all(&mut ranks, "heap");
        ranks[..2].iter_mut().for_each(|rank| rank.enter("join within 2000"));
        suspend(&ranks);
        ranks[2].begin("join");
        all_succeed(&mut ranks);
    }
}

#[test]
fn a_suspension_does_not_count_toward_the_build_timeout() {
    let _watchdog = watchdog();
    let folder = tempfile::tempdir().unwrap();
    let built = folder.path().join("built");
    let mut ranks = Job::new().ranks(2);
    all(&mut ranks, "join build timeout 2000");
    ranks.iter_mut().for_each(|rank| rank.enter(&format!("share after {}", built.display())));
    suspend(&ranks);
    std::fs::write(built, "").unwrap();
    all_succeed(&mut ranks);
}

/// CI also runs this under a gVisor that has no pidfd and reports no hang-up, and whose `/proc`
/// does not tell which threads sleep.
#[test]
fn leaving_returns_and_a_death_is_seen() {
    let _watchdog = watchdog();
    for victim in [0, 2] {
        let mut ranks = Job::new().joined(3);
        for command in ["gather 5000", "drop", "join", "share 1"] {
            all(&mut ranks, command);
        }
        let victim_rank = ranks.remove(victim);
        begin(&mut ranks, "barrier");
        drop(victim_rank);
        all_fail(&mut ranks, &[&format!("rank {victim} has died")]);
    }
}
