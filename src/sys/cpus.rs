//! How many CPUs a rank can count on.

/// The CPUs that a process above this one may use, and how many ranks run beneath it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Allotment {
    pub(crate) cpus: usize,
    pub(crate) ranks: usize,
}

/// This rank's fair part of the CPUs that `local_ranks` ranks may use, at least 1.
pub(crate) fn share(local_ranks: usize, above: &[Allotment]) -> usize {
    // The lesser of the affinity mask and the cgroup quota.
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    // A quota holds for all ranks together, however they are bound.
    let above = if allowed(0) == Some(usable) { above } else { &[] };
    divide(usable, local_ranks, above)
}

/// A launcher that binds each rank to CPUs of its own keeps the wider mask itself.
fn divide(own: usize, local_ranks: usize, above: &[Allotment]) -> usize {
    let parts = above.iter().map(|allotment| allotment.cpus.max(own) / allotment.ranks.max(1));
    parts.min().unwrap_or(own / local_ranks.max(1)).clamp(1, own)
}

/// The size of a process's affinity mask, or with 0 of this thread's.
#[cfg(target_os = "linux")]
pub(crate) fn allowed(process: u32) -> Option<usize> {
    let process = rustix::process::Pid::from_raw(process.try_into().ok()?);
    Some(rustix::thread::sched_getaffinity(process).ok()?.count() as usize)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn allowed(_: u32) -> Option<usize> {
    None
}

#[cfg(test)]
mod tests {
    use super::{Allotment, divide};

    #[test]
    fn cpus_are_divided_once() {
        let share = |own, above: &[(usize, usize)]| {
            let above = above.iter().map(|&(cpus, ranks)| Allotment { cpus, ranks });
            divide(own, 8, &Vec::from_iter(above))
        };
        assert_eq!(share(16, &[(128, 8)]), 16, "bound");
        assert_eq!(share(16, &[(16, 1), (128, 8)]), 16, "bound, behind a wrapper");
        assert_eq!(share(16, &[(16, 1), (16, 8)]), 2, "in one cpuset, behind a wrapper");
        assert_eq!(share(64, &[(64, 4), (128, 8)]), 16, "under two bound launchers");
        assert_eq!(share(64, &[(128, 8)]), 16, "bound to one of two sockets");
        assert_eq!(share(16, &[(1, 8)]), 2, "under a launcher that is bound itself");
        assert_eq!([share(16, &[]), share(2, &[])], [2, 1]);
    }
}
