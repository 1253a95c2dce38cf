//! The example, run as a user runs it.

#[path = "../../../../tests/common/mod.rs"]
mod common;

use std::process::Command;

#[test]
fn the_classifier_passes_90_percent() {
    let _watchdog = common::watchdog();
    let Some(data) = common::shared("data/idx/mnist") else { return };
    let logs = tempfile::tempdir().unwrap();
    let run = Command::new(env!("CARGO_BIN_EXE_burn-training"))
        .arg(data)
        .arg(logs.path())
        .output()
        .unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let report = String::from_utf8(run.stdout).unwrap();
    let last = report.lines().last().unwrap();
    let right: u32 = last.strip_suffix(" of 2000 test digits right").unwrap().parse().unwrap();
    assert!(right > 1800, "{last}");
}
