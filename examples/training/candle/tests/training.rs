//! The examples, run as a user runs them.

#[path = "../../../../tests/common/mod.rs"]
mod common;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

fn example(program: &str) -> Command {
    let mut command = Command::new(program);
    // Several of these run at once, and candle's thread pools crawl when they outnumber the cores.
    command.envs([("RAYON_NUM_THREADS", "1"), ("CANDLE_NUM_THREADS", "1")]).stdout(Stdio::piped());
    command
}

fn lines_of(child: Child) -> Vec<String> {
    let _watchdog = common::watchdog();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

/// How many of the 2,000 test digits a job of `ranks` processes gets right after each epoch.
fn classify(data: &Path, ranks: u32) -> Vec<u32> {
    let start = |rank: u32| {
        let mut command = example(env!("CARGO_BIN_EXE_classifier"));
        if ranks > 1 {
            command.env("BATCHLINE_JOB", format!("classifier-{}-{ranks}", std::process::id()));
            command.envs(["RANK", "LOCAL_RANK"].map(|name| (name, rank.to_string())));
            command.envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, ranks.to_string())));
        }
        command.arg(data).spawn().unwrap()
    };
    let children: Vec<_> = (0..ranks).map(start).collect();
    let score = |line: String| {
        let score = line.split_once(": ").unwrap().1;
        score.strip_suffix(" of 2000 test digits right").expect(&line).parse().unwrap()
    };
    children.into_iter().flat_map(lines_of).map(score).collect()
}

#[test]
fn the_classifier_passes_90_percent_on_any_number_of_ranks() {
    let Some(data) = common::shared("data/idx/mnist") else { return };
    let alone = classify(&data, 1);
    assert!(alone[2] > 1800, "{alone:?}");
    if cfg!(target_os = "linux") {
        // Two ranks see the same global batches, so with averaging they learn the same.
        let two = classify(&data, 2);
        assert!((0..3).all(|at| two[at].abs_diff(alone[at]) <= 5), "{two:?}, not {alone:?}");
        // Three do not divide the test set, so some of their rows are padding.
        let three = classify(&data, 3);
        assert!(three[2] > 1800, "{three:?}");
    }
}

#[test]
fn a_killed_character_model_resumes_with_the_same_losses() {
    let Some(tokens) = common::shared("data/tokens/shakespeare_char_val.bin") else { return };
    let folder = tempfile::tempdir().unwrap();
    let start = |checkpoint: &str| {
        let mut command = example(env!("CARGO_BIN_EXE_characters"));
        command.arg(&tokens).arg(folder.path().join(checkpoint));
        command.spawn().unwrap()
    };
    let unbroken = lines_of(start("unbroken"));
    let loss = |line: &String| line.rsplit_once(' ').unwrap().1.parse::<f32>().unwrap();
    assert!(loss(&unbroken[0]) > 4.0 && loss(unbroken.last().unwrap()) < 2.8, "{unbroken:?}");

    let watchdog = common::watchdog();
    let mut doomed = start("killed");
    let mut output = BufReader::new(doomed.stdout.take().unwrap()).lines();
    let before: Vec<_> = output.by_ref().take(unbroken.len() / 3).map(Result::unwrap).collect();
    doomed.kill().unwrap();
    assert!(!doomed.wait().unwrap().success());
    drop(watchdog);
    let after = lines_of(start("killed"));

    assert!(unbroken.starts_with(&before));
    assert!((1..unbroken.len()).contains(&after.len()), "it did not resume midway");
    assert!(unbroken.ends_with(&after));
}

#[test]
fn the_classifier_passes_90_percent_with_a_recipe() {
    let Some(data) = common::shared("data/idx/mnist") else { return };
    let lines = lines_of(example(env!("CARGO_BIN_EXE_augmented")).arg(data).spawn().unwrap());
    let right = lines[4]
        .strip_prefix("epoch 5: ")
        .and_then(|rest| rest.strip_suffix(" of 2000 test digits right"));
    assert!(right.unwrap().parse::<u32>().unwrap() > 1800, "{lines:?}");
}
