//! Processes that have joined, and then die, leave, stall or disagree.

use std::time::Duration;

use rustix::process::Signal;

use crate::common::watchdog;
use crate::job::{Job, Rank, all, all_fail, begin};

/// Three joined ranks: the one at `victim`, and the two others.
fn with_victim(victim: usize) -> (Rank, Vec<Rank>) {
    let mut ranks = Job::new().joined(3);
    (ranks.remove(victim), ranks)
}

#[test]
fn collectives_work_among_processes() {
    let _watchdog = watchdog();
    for size in [2, 4] {
        all(&mut Job::new().joined(size), "suite");
    }
}

#[test]
fn a_kill_is_reported_to_every_waiting_rank_and_for_good() {
    let _watchdog = watchdog();
    for command in ["barrier", "barrier async", "broadcasts 1 100000", "gather 9", "share 1"] {
        for index in [0, 2] {
            let (victim, mut survivors) = with_victim(index);
            survivors.iter_mut().for_each(|rank| rank.enter(command));
            victim.signal(Signal::KILL);
            let cause = format!("rank {index} has died");
            all_fail(&mut survivors, &[&cause, "Disconnected"]);
            begin(&mut survivors, "seed");
            all_fail(&mut survivors, &[&cause]);
        }
    }
}

#[test]
fn a_rank_killed_inside_a_barrier_is_named_while_the_leader_is_elsewhere() {
    let _watchdog = watchdog();
    let (mut victim, mut others) = with_victim(2);
    victim.enter("barrier");
    others[1].enter("barrier");
    victim.signal(Signal::KILL);
    all_fail(&mut others[1..], &["rank 2 has died"]);
}

#[test]
fn a_kill_at_any_step_of_a_broadcast_is_reported() {
    let _watchdog = watchdog();
    for attempt in 0..12 {
        let (mut victim, mut survivors) = with_victim(attempt % 3);
        begin(&mut survivors, "broadcasts 4000000000 5000");
        victim.begin("broadcasts 4000000000 5000");
        // Moves the kill about; nothing depends on where it lands.
        std::thread::sleep(Duration::from_micros(700 * attempt as u64));
        victim.signal(Signal::KILL);
        all_fail(&mut survivors, &[&format!("rank {} has died", attempt % 3)]);
    }
}

#[test]
fn a_kill_while_the_leader_builds_is_reported_to_the_leader_too() {
    let _watchdog = watchdog();
    for index in [0, 1] {
        let (mut victim, mut survivors) = with_victim(index);
        victim.enter("share forever");
        survivors.iter_mut().for_each(|rank| rank.enter("share forever"));
        victim.signal(Signal::KILL);
        all_fail(&mut survivors, &[&format!("rank {index} has died")]);
    }
}

#[test]
fn a_rank_that_goes_is_named_even_if_its_child_lives_on() {
    let _watchdog = watchdog();
    for (how, words) in [("exit", "exited"), ("drop", "dropped its Node"), ("kill", "died")] {
        for (index, forks) in [(0, false), (0, true), (1, false), (1, true)] {
            let (mut victim, mut survivors) = with_victim(index);
            if forks {
                victim.run("fork");
            }
            survivors.iter_mut().for_each(|rank| rank.enter("barrier"));
            match how {
                "kill" => victim.signal(Signal::KILL),
                _ => victim.begin(how),
            }
            all_fail(&mut survivors, &[&format!("rank {index} has"), words]);
        }
    }
}

#[test]
fn a_rank_may_exit_before_the_others_wake_from_its_last_barrier() {
    let _watchdog = watchdog();
    let (mut last, mut others) = with_victim(2);
    others.iter_mut().for_each(|rank| rank.enter("barrier"));
    others[1].stop();
    last.begin("barrier then exit");
    assert!(last.wait());
    others[0].reply().unwrap();
    others[0].begin("barrier");
    all_fail(&mut others[..1], &["rank 2"]);
    others[1].signal(Signal::CONT);
    others[1].reply().unwrap();
}

#[test]
fn a_stopped_rank_is_not_called_dead_and_waiting_for_it_takes_no_turns_on_a_core() {
    let _watchdog = watchdog();
    let (mut slow, mut others) = with_victim(0);
    slow.stop();
    others.iter_mut().for_each(|rank| rank.enter("barrier"));
    let turns = |rank: &Rank| -> Vec<String> {
        let tasks = std::fs::read_dir(rank.proc("task")).unwrap().flatten();
        let status = tasks.map(|task| std::fs::read_to_string(task.path().join("status")).unwrap());
        status.map(|text| text.lines().filter(|line| line.contains("ctxt")).collect()).collect()
    };
    // Longer than a death may take to be reported.
    std::thread::sleep(Duration::from_millis(1200));
    let before = turns(&others[0]);
    std::thread::sleep(Duration::from_millis(1200));
    assert_eq!(turns(&others[0]), before);
    slow.signal(Signal::CONT);
    slow.run("barrier");
    others.iter_mut().for_each(|rank| drop(rank.reply().unwrap()));
}

#[test]
fn a_timeout_names_the_stopped_rank() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().ranks(3);
    begin(&mut ranks[1..], "join");
    ranks[0].run("join timeout 100");
    ranks[1..].iter_mut().for_each(|rank| drop(rank.reply().unwrap()));
    ranks[2].stop();
    ranks[1].enter("barrier");
    ranks[0].begin("barrier");
    all_fail(&mut ranks[..2], &["rank 0 timed out in barrier, waiting for rank 2 (Timeout)"]);
}

#[test]
fn different_calls_are_an_error_on_every_rank() {
    let _watchdog = watchdog();
    for odd in ["seed", "broadcasts 1 100000", "share forever"] {
        let mut ranks = Job::new().joined(3);
        ranks[0].begin(odd);
        begin(&mut ranks[1..], "barrier");
        all_fail(&mut ranks, &["rank 0 called", "called barrier", "Mismatch"]);
    }
}

#[test]
#[cfg_attr(feature = "portable-node", ignore = "`portable` has its counterpart")]
fn a_list_outlives_the_leader_and_cannot_be_changed() {
    let _watchdog = watchdog();
    let mut ranks = Job::new().joined(3);
    all(&mut ranks, "share 3");
    drop(ranks.remove(0));
    all(&mut ranks, "drop");

    let links = std::fs::read_dir(ranks[0].proc("fd")).unwrap().map(|link| link.unwrap().path());
    let mut lists =
        links.filter(|link| link.read_link().unwrap().to_str().unwrap().contains("memfd"));
    let mut list = std::fs::File::options().write(true).open(lists.next().unwrap()).unwrap();
    assert!(std::io::Write::write(&mut list, b"x").is_err() && list.set_len(0).is_err());
    assert_eq!(all(&mut ranks, "read"), ["3", "3"]);
}
