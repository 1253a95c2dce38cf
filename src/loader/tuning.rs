//! Choosing what the user did not set, from the measured waits. Nothing here touches a thread.
//!
//! | Seen | Done |
//! |---|---|
//! | The trainer waits, and workers sleep inside samples | more workers, while that helps |
//! | The trainer waits, and workers wait for fetches | more fetches ahead, while that helps |
//! | The trainer waits, and workers have nothing to start | a deeper prefetch |
//! | The trainer waits, and workers always have something to start | a shallower one again |
//! | The trainer does not wait | fewer workers |

use std::time::Duration;

use super::monitor::Reading;

const MOST_WORKERS: usize = 256;
const MOST_FETCHES_AHEAD: usize = 512;
const FIRST_FETCHES_AHEAD: usize = 8;
/// Limits on a depth that is raised to even out the batches' costs.
const MOST_DEPTH: usize = 64;
const MOST_DEPTH_BYTES: usize = 512 << 20;
/// Up to this much memory, there are two batches a worker even if fewer would do.
const SMALL_BYTES: usize = 32 << 20;

/// Shares of the time from which a wait counts: the trainer's, and the workers'.
const TRAINER_WAITS: f64 = 0.01;
const WORKERS_WAIT: f64 = 0.05;
/// The share of a sample's time, spent asleep, from which more workers than cores can help.
const ASLEEP: f64 = 0.1;
/// The share of the time from which a stage of one actor is what the others wait for.
const SATURATED: f64 = 0.7;

/// The seconds of each worker's idleness, beyond [`WORKERS_WAIT`], at which the depth is doubled
/// and halved. Batches that wait push each other out of the caches, which costs cheap ones a tenth
/// of their speed, so one hiccup is no reason to go deeper.
const DEEPEN_AT: f64 = 0.025;
const SHALLOW_AT: f64 = -0.1;

const SHORTEST_WINDOW: Duration = Duration::from_millis(15);
/// How long the trainer must go without waiting before workers are put to sleep.
const CALM: Duration = Duration::from_millis(500);
/// A raise is kept if it speeds loading up by this factor. If not, there is none for a while.
const LEAST_GAIN: f64 = 1.15;
const FIRST_HOLD: Duration = Duration::from_secs(1);

/// The trainer is woken once for about this much loading, in batches that take under half of it.
const GATHER_TIME: Duration = Duration::from_micros(500);
const GATHER_BYTES: usize = 4 << 20;
const LEAST_GATHERED: usize = 4;

/// What the user set, and what there is to choose within.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) workers: Option<usize>,
    pub(crate) prefetch: Option<usize>,
    pub(crate) fetch_ahead: Option<usize>,
    /// How many workers can run at once.
    pub(crate) cores: usize,
    pub(crate) memory: usize,
    /// The batches that may wait on a device; 0 without one.
    pub(crate) on_device: usize,
}

impl Limits {
    pub(crate) fn first_workers(&self) -> usize {
        self.workers.unwrap_or(self.cores)
    }

    /// The most batches that can ever be prefetched or fetched at once.
    pub(super) fn most_ahead(&self) -> usize {
        let depth = self.prefetch.unwrap_or(2 * self.workers.unwrap_or(MOST_WORKERS) + 2);
        depth.max(MOST_DEPTH) + self.on_device + self.fetch_ahead.unwrap_or(MOST_FETCHES_AHEAD)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub(super) active: usize,
    /// Without the batches on a device.
    pub(super) depth: usize,
    pub(super) fetch_ahead: usize,
    /// The batches that a blocked trainer is woken for.
    pub(super) gather: usize,
}

/// What is seen of the batches and workers just now.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Snapshot {
    /// How many workers one batch can keep busy, once that is known.
    pub(super) sharers: Option<usize>,
    pub(super) batch_bytes: usize,
    /// Workers that are on the same sample as at the last look.
    pub(super) stuck: usize,
}

/// A number that is raised on trial.
#[derive(Debug)]
struct Ramp {
    value: usize,
    /// The value before the latest raise, and the rows a second that it gave.
    on_trial: Option<(usize, f64)>,
    held_until: Duration,
    hold: Duration,
}

impl Ramp {
    fn new(value: usize) -> Self {
        Self { value, on_trial: None, held_until: Duration::ZERO, hold: FIRST_HOLD }
    }

    fn may_rise_to(&self, value: usize, now: Duration) -> bool {
        value > self.value && now >= self.held_until
    }

    fn raise(&mut self, value: usize, rate: f64) {
        self.on_trial = Some((std::mem::replace(&mut self.value, value), rate));
    }

    fn judge(&mut self, rate: f64, trainer_waits: bool, now: Duration) {
        if let Some((before, rate_before)) = self.on_trial.take()
            && trainer_waits
            && rate < LEAST_GAIN * rate_before
        {
            (self.value, self.held_until) = (before, now + self.hold);
            self.hold = (2 * self.hold).min(64 * FIRST_HOLD);
        }
    }
}

pub(super) struct Tuner {
    limits: Limits,
    workers: Ramp,
    fetch_ahead: Ramp,
    raised_depth: usize,
    /// Summed since the depth last changed; see [`DEEPEN_AT`].
    excess_idleness: f64,
    window_start: Option<Reading>,
    /// Decaying sums of the samples' time on a CPU and asleep, in seconds.
    running: f64,
    asleep: f64,
    batch_time: Duration,
    /// Since when the trainer has not waited, and the most workers that were busy at once.
    calm: (Duration, f64),
    private_memory: fn() -> Option<usize>,
    memory_before_raises: Option<usize>,
}

impl Tuner {
    pub(super) fn new(limits: Limits, private_memory: fn() -> Option<usize>) -> Self {
        Self {
            workers: Ramp::new(limits.first_workers()),
            fetch_ahead: Ramp::new(limits.fetch_ahead.unwrap_or(FIRST_FETCHES_AHEAD)),
            raised_depth: 0,
            excess_idleness: 0.0,
            window_start: None,
            running: 0.0,
            asleep: 0.0,
            batch_time: Duration::MAX,
            calm: (Duration::ZERO, 0.0),
            memory_before_raises: None,
            limits,
            private_memory,
        }
    }

    pub(super) fn first_choice(&self) -> Choice {
        self.choose(Snapshot::default())
    }

    pub(super) fn observe(&mut self, now: Reading, seen: Snapshot) -> Choice {
        let choice = self.choose(seen);
        // The wait for the very first batch says nothing about the settings.
        let Some(start) = self.window_start else {
            self.window_start = (now.workers.batches > 0).then_some(now);
            return choice;
        };
        let window = now - start;
        let trainer_waits = share(window.waited, window.elapsed) > TRAINER_WAITS;
        if trainer_waits {
            self.calm = (now.elapsed, 0.0);
            self.workers.value = self.workers.value.max(self.fewest_for_full_speed());
        }
        // A window must span a whole round of the batches that are made, or fetched, at once.
        let round = match share(window.workers.fetch, window.active) > WORKERS_WAIT {
            true => choice.depth + choice.fetch_ahead,
            false => choice.active.min(choice.depth),
        };
        if window.elapsed >= SHORTEST_WINDOW && window.workers.batches >= round.max(2) as u64 {
            self.window_start = Some(now);
            self.adjust(&window, now.elapsed, trainer_waits, choice);
        }
        self.choose(seen)
    }

    fn fewest_for_full_speed(&self) -> usize {
        self.limits.first_workers().min(self.limits.cores)
    }

    fn adjust(&mut self, window: &Reading, now: Duration, trainer_waits: bool, choice: Choice) {
        let (limits, spent) = (self.limits, window.workers);
        let rate = spent.rows as f64 / window.elapsed.as_secs_f64();
        self.batch_time = spent.busy.div_f64(spent.batches as f64);
        self.running = self.running / 2.0 + spent.running.as_secs_f64();
        self.asleep = self.asleep / 2.0 + spent.asleep.as_secs_f64();
        self.workers.judge(rate, trainer_waits, now);
        self.fetch_ahead.judge(rate, trainer_waits, now);

        let usable = self.usable_workers();
        match (limits.workers, usable) {
            // Set workers sleep only if they clearly could not run anyway.
            (Some(set), Some(usable)) if usable > limits.cores => {
                self.workers.value = set.min(2 * usable)
            }
            (Some(set), Some(_)) => self.workers.value = set.min(limits.cores),
            (None, Some(usable)) if 3 * usable <= 2 * self.workers.value => {
                self.workers.value = usable
            }
            _ => {}
        }
        if !trainer_waits {
            return self.relax(share(spent.busy, window.elapsed), now);
        }

        let (idle, fetching) =
            (share(spent.ahead, window.active), share(spent.fetch, window.active));
        if fetching > WORKERS_WAIT {
            let more = (2 * self.fetch_ahead.value + choice.depth).min(MOST_FETCHES_AHEAD);
            if limits.fetch_ahead.is_none()
                && self.fetch_ahead.may_rise_to(more, now)
                && self.has_memory()
            {
                self.fetch_ahead.raise(more, rate);
            }
            return;
        }
        let slowest_single_actor =
            (window.sampler.busy + window.sampler.fetch).max(window.upload.busy);
        // Workers that could not have run anyway are idle at any depth.
        let had_too_many = choice.active > self.workers.value;
        if limits.prefetch.is_none()
            && !had_too_many
            && share(slowest_single_actor, window.elapsed) < SATURATED
        {
            self.adjust_depth((idle - WORKERS_WAIT) * window.elapsed.as_secs_f64(), choice.depth);
        }
        let more = usable.unwrap_or(0).min(4 * self.workers.value);
        if limits.workers.is_none()
            && idle < 0.5
            && self.workers.may_rise_to(more, now)
            && self.has_memory()
        {
            self.workers.raise(more, rate);
        }
    }

    fn adjust_depth(&mut self, excess_idleness: f64, depth: usize) {
        self.excess_idleness += excess_idleness;
        if self.excess_idleness <= SHALLOW_AT {
            (self.raised_depth, self.excess_idleness) = (self.raised_depth / 2, 0.0);
        } else if self.excess_idleness >= DEEPEN_AT && self.has_memory() {
            (self.raised_depth, self.excess_idleness) = ((2 * depth).min(MOST_DEPTH), 0.0);
        }
    }

    /// How many workers it takes to keep the cores busy; `None` where the system does not tell.
    fn usable_workers(&self) -> Option<usize> {
        let (total, cores) = (self.running + self.asleep, self.limits.cores);
        let most = self.limits.workers.unwrap_or(MOST_WORKERS);
        (total > 0.0).then(|| match self.asleep < ASLEEP * total {
            true => cores,
            false => ((cores as f64 * total / self.running).ceil() as usize).min(most).max(cores),
        })
    }

    /// Keeps twice the workers that a calm stretch has needed at its busiest.
    fn relax(&mut self, busy_workers: f64, now: Duration) {
        let (since, busiest) = (self.calm.0, self.calm.1.max(busy_workers));
        self.calm.1 = busiest;
        if self.limits.workers.is_none() && now.saturating_sub(since) >= CALM {
            self.workers.value = self.workers.value.min((2.0 * busiest).ceil() as usize).max(1);
            self.calm = (now, 0.0);
        }
    }

    /// The budget sees only pooled arrays, but more work in flight holds the user's own
    /// allocations too. A raise can multiply those, so raises end well before the limit.
    fn has_memory(&mut self) -> bool {
        let Some(now) = (self.private_memory)() else { return true };
        now.saturating_sub(*self.memory_before_raises.get_or_insert(now)) <= self.limits.memory / 4
    }

    fn choose(&self, seen: Snapshot) -> Choice {
        let limits = self.limits;
        let active = match limits.workers {
            // A stuck worker may be waiting for a sample that no one has started.
            Some(set) => set.min(self.workers.value + 2 * seen.stuck),
            None => self.workers.value,
        };
        let depth = limits.prefetch.unwrap_or_else(|| self.depth(active, seen));
        Choice {
            active,
            depth,
            fetch_ahead: self.fetch_ahead.value,
            gather: self.gather(active, depth, seen),
        }
    }

    fn depth(&self, active: usize, Snapshot { sharers, batch_bytes, .. }: Snapshot) -> usize {
        let within = |bytes: usize| bytes.checked_div(batch_bytes).unwrap_or(usize::MAX);
        // Until one shows whether its rows are shared, few batches start: they may be huge.
        let sharers = sharers.unwrap_or(usize::MAX);
        let needed = 2 * active.div_ceil(sharers) + 2;
        // A costly batch outside the pool may be of any size.
        let is_of_known_size = batch_bytes > 0 || sharers == 1;
        let ample = (2 * self.limits.first_workers() + 2).min(within(SMALL_BYTES));
        let raised = self.raised_depth.min(within(MOST_DEPTH_BYTES.min(self.limits.memory)));
        needed.max(if is_of_known_size { ample } else { 0 }).max(raised)
    }

    fn gather(&self, active: usize, depth: usize, seen: Snapshot) -> usize {
        // A batch on its way to a device is finished, but not yet the trainer's.
        if self.limits.on_device > 0 || self.batch_time > GATHER_TIME / 2 {
            return 1;
        }
        let spare = depth.saturating_sub(active);
        let in_time = (GATHER_TIME * active as u32).div_duration_f64(self.batch_time) as usize;
        let most = in_time.min(GATHER_BYTES / seen.batch_bytes.max(1)).min(spare / 2);
        most.max(LEAST_GATHERED).min(spare)
    }
}

fn share(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole) }
}

#[cfg(test)]
mod tests;
