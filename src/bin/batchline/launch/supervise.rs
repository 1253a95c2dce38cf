//! Starting ranks, passing signals on, and stopping all when one fails.

use std::ffi::OsString;
use std::io;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use batchline::BoxError;
use rustix::process::{Signal, WaitStatus, getpid, kill_process};
use signal_hook::iterator::Signals;
use signal_hook::low_level::signal_name;

use super::args::Args;
use super::group::{FORWARDED, Group};
use super::ranks::Ranks;

/// After a failure the other ranks have this long to notice it and say what they were doing.
const SETTLE: Duration = Duration::from_millis(500);

pub fn run(args: &Args, itself: &[OsString]) -> Result<(), BoxError> {
    let ranks = Ranks::new(args)?;
    let signals = listen()?;
    let mut group =
        Group::new(itself).map_err(|e| format!("cannot set up the ranks' guard: {e}"))?;
    for (rank, mut command) in ranks.commands() {
        let program = args.command[0].display();
        let started = group.start(rank, &mut command);
        started.map_err(|error| format!("cannot start {program} as rank {rank}: {error}"))?;
    }

    let grace = |default: u32| Duration::from_secs(args.grace.unwrap_or(default).into());
    let (mut failure, mut stopped_by) = (None, None);
    // Signals to send later, the latest first.
    let mut plan: Vec<(Instant, Signal)> = Vec::new();
    loop {
        for (rank, status) in group.reap() {
            if status.exit_status() == Some(0) || failure.is_some() {
                continue;
            }
            failure = Some(describe(rank, status));
            if plan.is_empty() {
                let settled = Instant::now() + SETTLE;
                plan = vec![(settled + grace(5), Signal::KILL), (settled, Signal::TERM)];
            }
        }
        if group.is_empty() {
            break;
        }
        let patience = plan.last().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        match signals.recv_timeout(patience.unwrap_or(Duration::MAX)) {
            Err(_) => plan.pop().into_iter().for_each(|(_, signal)| group.stop(signal)),
            Ok(Signal::CHILD) => {}
            Ok(Signal::INT) if stopped_by == Some(Signal::INT) => group.stop(Signal::KILL),
            Ok(signal @ (Signal::INT | Signal::TERM | Signal::HUP | Signal::QUIT)) => {
                group.stop(signal);
                stopped_by = Some(signal);
                if plan.is_empty() {
                    plan.push((Instant::now() + grace(30), Signal::KILL));
                }
            }
            Ok(Signal::TSTP) => {
                group.signal(Signal::TSTP);
                kill_process(getpid(), Signal::STOP)?;
            }
            Ok(signal) => group.signal(signal),
        }
    }
    match (failure, stopped_by) {
        (None, _) => Ok(()),
        (Some(failure), None) => Err(failure.into()),
        (Some(failure), Some(signal)) => {
            Err(format!("stopped by {}: {failure}", name(signal.as_raw())).into())
        }
    }
}

fn listen() -> io::Result<Receiver<Signal>> {
    let wanted = FORWARDED.into_iter().chain([Signal::CHILD]);
    let wanted = wanted.filter(|&signal| signal != Signal::HUP || !ignores_hangup());
    let mut signals = Signals::new(wanted.map(Signal::as_raw))?;
    let (sender, receiver) = mpsc::sync_channel(16);
    std::thread::Builder::new().spawn(move || {
        signals.forever().filter_map(Signal::from_named_raw).try_for_each(|s| sender.send(s))
    })?;
    Ok(receiver)
}

/// Under `nohup`, a handler would undo the protection for the launcher and its ranks alike.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).is_some_and(|m| m & 1 != 0)
}

fn describe(rank: Option<u32>, status: WaitStatus) -> String {
    let who = rank.map_or("the ranks' guard process".to_owned(), |rank| format!("rank {rank}"));
    match status.terminating_signal() {
        Some(signal) => format!("{who} was killed by {}", name(signal)),
        None => format!("{who} exited with code {}", status.exit_status().unwrap_or(-1)),
    }
}

fn name(signal: i32) -> String {
    signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}
