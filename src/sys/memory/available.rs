//! How much the page cache can hold for this process.

use std::fs;
use std::path::Path;

/// The machine's available memory, or the lowest limit of this process's control groups if that is
/// less. `None` where Linux's files are not there to tell.
pub(crate) fn available_memory() -> Option<u64> {
    let machine = fs::read_to_string("/proc/meminfo").ok()?;
    let line = machine.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = lowest_limit(Path::new("/sys/fs/cgroup"), &groups);
    Some(limit.unwrap_or(u64::MAX).min(kibibytes.saturating_mul(1024)))
}

fn lowest_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read =
            |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_group_s_limit_counts_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "500\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "700\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        assert_eq!(lowest_limit(root.path(), "0::/job/step\n"), Some(500));
        assert_eq!(lowest_limit(root.path(), "4:memory:/docker/a\n3:cpu:/job\n"), Some(700));
        assert_eq!(lowest_limit(root.path(), "0::/\n"), None);
    }
}
