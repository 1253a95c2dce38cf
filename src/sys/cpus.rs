//! How many CPUs a rank can count on.

/// This rank's fair part of the CPUs that `local_ranks` ranks may use, at least 1.
pub(crate) fn share(local_ranks: usize) -> usize {
    // The lesser of the affinity mask and the cgroup quota.
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    let shared = match affinities() {
        // A launcher that binds each rank to CPUs of its own keeps the wider mask itself.
        Some((own, launcher)) if own == usable => launcher.max(own),
        _ => usable,
    };
    (shared / local_ranks.max(1)).clamp(1, usable)
}

/// The sizes of this thread's and the parent process's affinity masks.
#[cfg(target_os = "linux")]
fn affinities() -> Option<(usize, usize)> {
    let count = |pid| rustix::thread::sched_getaffinity(pid).ok().map(|set| set.count() as usize);
    Some((count(None)?, count(rustix::process::getppid())?))
}

#[cfg(not(target_os = "linux"))]
fn affinities() -> Option<(usize, usize)> {
    None
}
