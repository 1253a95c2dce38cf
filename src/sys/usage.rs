//! What this thread and this process have used.

use std::time::Duration;

/// A thread's CPU time and context switches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadUsage {
    cpu: Duration,
    slept: u32,
    preempted: u32,
}

impl ThreadUsage {
    /// `None` where the system does not tell.
    #[cfg(target_os = "linux")]
    pub(crate) fn now() -> Option<Self> {
        // SAFETY: `rusage` is plain integers, and the call writes only to it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::getrusage(libc::RUSAGE_THREAD, &mut usage) == 0).then_some(usage)?
        };
        // The times in `usage` move only with the scheduler's tick.
        let cpu = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        let (slept, preempted) = (usage.ru_nvcsw as u32, usage.ru_nivcsw as u32);
        Some(Self { cpu: cpu.try_into().ok()?, slept, preempted })
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn now() -> Option<Self> {
        None
    }

    /// Of the `wall` time since this reading, what the thread spent on a CPU and what asleep. The
    /// rest it waited for a CPU; the two kinds of switch apportion that.
    pub(crate) fn running_and_asleep(self, wall: Duration) -> Option<(Duration, Duration)> {
        let now = Self::now()?;
        let cpu = now.cpu.saturating_sub(self.cpu);
        let slept = f64::from(now.slept.wrapping_sub(self.slept));
        let switches = slept + f64::from(now.preempted.wrapping_sub(self.preempted));
        Some((cpu, wall.saturating_sub(cpu).mul_f64(slept / switches.max(1.0))))
    }
}

/// The process's resident bytes that no file backs; `None` where the system does not tell.
pub(crate) fn private_memory() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    line.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)
}
