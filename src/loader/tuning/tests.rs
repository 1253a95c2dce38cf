//! The tuner against a model of a machine, so that no test depends on timing.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::loader::monitor::Spent;

const LIMITS: Limits = Limits {
    workers: None,
    prefetch: None,
    fetch_ahead: None,
    cores: 8,
    memory: 1 << 30,
    on_device: 0,
};

/// Seconds for a batch, and what else limits the batches a second.
#[derive(Clone, Copy)]
struct Load {
    running: f64,
    asleep: f64,
    fetch: f64,
    /// By a lock or a server.
    most: f64,
    trainer: f64,
    /// Batches cost so unevenly that it takes this depth to keep the workers busy.
    even_at: f64,
    bytes: usize,
}

const CPU_BOUND: Load = Load {
    running: 0.01,
    asleep: 0.0,
    fetch: 0.0,
    most: 1e9,
    trainer: 1e9,
    even_at: 1.0,
    bytes: 0,
};

/// The choice after `seconds` of each load in turn.
fn settle(mut tuner: Tuner, loads: &[(u32, Load)]) -> Choice {
    let (mut choice, mut now, mut batches) = (tuner.first_choice(), Reading::default(), 0.0);
    let tick = |share: f64| Duration::from_secs_f64(0.02 * share.max(0.0));
    for load in loads.iter().flat_map(|&(seconds, load)| (0..50 * seconds).map(move |_| load)) {
        let (active, cost) = (choice.active as f64, load.running + load.asleep);
        let by_workers = (active / cost).min(tuner.limits.cores as f64 / load.running);
        let by_depth = by_workers * (choice.depth as f64 / load.even_at).min(1.0);
        let by_fetch = (choice.depth + choice.fetch_ahead) as f64 / load.fetch;
        let loaded = by_depth.min(by_fetch).min(load.most);
        let rate = loaded.min(load.trainer);
        // Waiting for a lock is sleeping inside a sample.
        let busy = if load.fetch == 0.0 && rate == load.most { active } else { rate * cost };
        let rest = tick(active - busy);
        let (fetch, ahead) = if load.fetch > 0.0 { (rest, tick(0.0)) } else { (tick(0.0), rest) };
        let (running, asleep) = (tick(rate * load.running), tick(busy - rate * load.running));
        let spent = Spent { busy: tick(busy), ahead, fetch, running, asleep, ..Spent::default() };
        batches += 0.02 * rate;
        now.workers =
            Spent { batches: batches as u64, rows: batches as u64, ..now.workers + spent };
        now.elapsed += tick(1.0);
        now.active += tick(active);
        now.waited += tick(1.0 - rate / load.trainer);
        choice =
            tuner.observe(now, Snapshot { sharers: Some(1), batch_bytes: load.bytes, stuck: 0 });
    }
    choice
}

fn tuned(loads: &[(u32, Load)]) -> Choice {
    settle(Tuner::new(LIMITS, || None), loads)
}

#[test]
fn workers_fill_the_cores_and_no_more() {
    assert_eq!(tuned(&[(5, CPU_BOUND)]).active, 8);
    let sleeping = Load { asleep: 0.09, ..CPU_BOUND };
    assert!((80..=81).contains(&tuned(&[(3, sleeping)]).active));
    assert_eq!(tuned(&[(3, sleeping), (3, CPU_BOUND)]).active, 8);
    assert_eq!(tuned(&[(5, Load { asleep: 0.09, running: 1e-4, ..CPU_BOUND })]).active, 256);
}

#[test]
fn a_raise_that_does_not_help_is_taken_back() {
    let behind_a_lock = Load { asleep: 0.09, most: 50.0, ..CPU_BOUND };
    assert_eq!(tuned(&[(30, behind_a_lock)]).active, 8);
    let overloaded_server = Load { fetch: 0.1, most: 100.0, ..CPU_BOUND };
    assert_eq!(tuned(&[(30, overloaded_server)]).fetch_ahead, 8);
}

#[test]
fn fetches_cover_their_latency() {
    let choice = tuned(&[(3, Load { fetch: 0.2, ..CPU_BOUND })]);
    assert!((150..400).contains(&(choice.depth + choice.fetch_ahead)), "{choice:?}");
}

#[test]
fn workers_rest_behind_a_slow_trainer_and_come_back() {
    let slow = Load { trainer: 140.0, ..CPU_BOUND };
    assert_eq!(tuned(&[(3, slow)]).active, 3);
    assert_eq!(tuned(&[(3, slow), (1, CPU_BOUND)]).active, 8);
}

#[test]
fn uneven_batches_deepen_the_prefetch_within_the_memory_limit() {
    let uneven = Load { even_at: 60.0, ..CPU_BOUND };
    assert_eq!(tuned(&[(3, uneven)]).depth, 64);
    let small_limit = Tuner::new(Limits { memory: 25 << 20, ..LIMITS }, || None);
    assert_eq!(settle(small_limit, &[(3, Load { bytes: 1 << 20, ..uneven })]).depth, 25);
}

#[test]
fn a_depth_that_is_no_longer_needed_is_given_up() {
    let uneven = Load { even_at: 60.0, ..CPU_BOUND };
    assert_eq!(tuned(&[(3, uneven), (8, CPU_BOUND)]).depth, tuned(&[(1, CPU_BOUND)]).depth);
}

#[test]
fn workers_beyond_the_cores_do_not_deepen_the_prefetch() {
    let crowded = Tuner::new(Limits { workers: Some(64), cores: 2, ..LIMITS }, || None);
    let choice = settle(crowded, &[(1, Load { bytes: 8 << 20, ..CPU_BOUND })]);
    assert_eq!((choice.active, choice.depth), (2, 6));
}

#[test]
fn raises_end_when_the_process_has_grown() {
    static LOOKS: AtomicUsize = AtomicUsize::new(0);
    let growing = Tuner::new(LIMITS, || Some(LOOKS.fetch_add(1, Relaxed) << 30));
    assert_eq!(settle(growing, &[(5, Load { asleep: 0.09, ..CPU_BOUND })]).active, 32);
}

#[test]
fn what_was_set_stays() {
    let limits = Limits { workers: Some(20), prefetch: Some(30), fetch_ahead: Some(1), ..LIMITS };
    let wants_more = Load { asleep: 0.09, fetch: 0.5, even_at: 60.0, ..CPU_BOUND };
    let Choice { active, depth, fetch_ahead, .. } =
        settle(Tuner::new(limits, || None), &[(5, wants_more)]);
    assert_eq!((active, depth, fetch_ahead), (20, 30, 1));
}
