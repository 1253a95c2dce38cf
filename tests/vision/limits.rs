//! The program under the system's limits.

#![cfg(all(feature = "cli", target_os = "linux"))]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use image::ImageFormat;
use tempfile::TempDir;

use crate::common;
use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_batchline");

fn pictures() -> TempDir {
    let root = TempDir::new().unwrap();
    for seed in 0..4 {
        let file = encode(&pattern(64, 64, seed), ImageFormat::Png);
        write_file(root.path(), format!("in/a/{seed}.png"), &file);
    }
    root
}

fn limited(folder: &Path, limit: &str, program: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new("prlimit");
    command.current_dir(folder).arg(limit).arg(program.as_ref()).args(arguments.split(' '));
    command
}

#[test]
fn a_preview_that_fails_keeps_the_old_picture() {
    let (_watchdog, root) = (common::watchdog(), pictures());
    let (old, link) = (root.path().join("old.png"), root.path().join("link.png"));
    fs::write(&old, "old").unwrap();
    fs::set_permissions(&old, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&old, &link).unwrap();
    let preview = |limit, output: &str| {
        limited(root.path(), limit, PROGRAM, &format!("preview in -o {output}")).output().unwrap()
    };
    for output in ["link.png", "new.png"] {
        let failed = preview("--fsize=2000", output);
        assert!(String::from_utf8(failed.stderr).unwrap().contains(output));
    }
    assert_eq!(fs::read(&old).unwrap(), b"old");
    assert_eq!(root.path().read_dir().unwrap().count(), 3);

    assert!(preview("--fsize=100000000", "link.png").status.success() && link.is_symlink());
    assert_eq!(old.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read(&old).unwrap(), preview("--fsize=100000000", "/dev/stdout").stdout);
}

/// The limit counts a user's threads and spares root, so this takes a user who has no others.
#[test]
fn under_any_limit_on_threads_there_is_a_result_or_an_error() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can run as another user");
    }
    let (_watchdog, root) = (common::watchdog(), pictures());
    fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
    let (program, user) = (root.path().join("batchline"), 40_000 + std::process::id() % 20_000);
    // By another process, so that no child of this one inherits the file while it is written.
    assert!(Command::new("cp").arg(PROGRAM).arg(&program).status().unwrap().success());
    let works = |threads: u32, arguments| {
        let mut command = limited(root.path(), &format!("--nproc={threads}"), &program, arguments);
        let output = command.uid(user).gid(user).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!said.contains("panicked"), "{threads}: {said}");
        assert!(output.status.success() || said.contains("thread"), "{threads}: {said}");
        output.status.success()
    };
    let bench = "bench in --size 8 --batch-size 2 --samples 8 --workers 2";
    let outcomes = Vec::from_iter((1..=16).map(|threads| works(threads, bench)));
    assert!(!outcomes[0] && outcomes[15], "{outcomes:?}");
    // Two threads are enough only if the reader ends before the first worker starts.
    let outcomes = [1, 2, 3].map(|threads| works(threads, "verify in --workers 8"));
    assert!(matches!(outcomes, [false, _, true]), "{outcomes:?}");
}
