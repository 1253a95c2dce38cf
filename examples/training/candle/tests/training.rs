//! The examples, run as a user runs them.

#[path = "../../../../tests/common/mod.rs"]
mod common;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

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

/// The processes of one job, in the order of their ranks.
fn launch(program: &str, ranks: u32, arguments: &[OsString]) -> Vec<Child> {
    static JOBS: AtomicU32 = AtomicU32::new(0);
    let job = format!("training-{}-{}", std::process::id(), JOBS.fetch_add(1, Ordering::Relaxed));
    let start = |rank: u32| {
        let mut command = example(program);
        if ranks > 1 {
            command.env("BATCHLINE_JOB", &job);
            command.envs(["RANK", "LOCAL_RANK"].map(|name| (name, rank.to_string())));
            command.envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, ranks.to_string())));
        }
        command.args(arguments).spawn().unwrap()
    };
    (0..ranks).map(start).collect()
}

/// How many of the 2,000 test digits a job of `ranks` processes gets right after each epoch.
fn classify(data: &Path, ranks: u32) -> Vec<u32> {
    let children = launch(env!("CARGO_BIN_EXE_classifier"), ranks, &[data.into()]);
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

/// `BATCHLINE_TOKENIZER` names a tokenizer.json, such as GPT-2's.
#[test]
#[cfg(target_os = "linux")]
fn a_killed_language_model_goes_on_with_one_rank_and_then_with_a_new_source() {
    let Some(data) = common::shared("data") else { return };
    let Some(tokenizer) = std::env::var_os("BATCHLINE_TOKENIZER") else {
        return eprintln!("skipped: BATCHLINE_TOKENIZER is not set");
    };
    let folder = tempfile::tempdir().unwrap();
    let start = |run: &str, ranks, steps: &str, sources: &[&str]| {
        let first = [tokenizer.clone(), folder.path().join(run).into(), steps.into()];
        let arguments =
            Vec::from_iter(first.into_iter().chain(sources.iter().map(|it| data.join(it).into())));
        launch(env!("CARGO_BIN_EXE_pretraining"), ranks, &arguments)
    };
    let finish = |ranks: Vec<Child>| Vec::from_iter(ranks.into_iter().flat_map(lines_of));
    // Each step's samples, and its loss.
    let steps = |lines: &[String]| {
        let steps = lines.iter().filter_map(|line| line.split_once(" has loss "));
        Vec::from_iter(
            steps.map(|(samples, loss)| (samples.to_owned(), loss.parse::<f32>().unwrap())),
        )
    };
    let two = ["text/tinyshakespeare.txt=0.7", "text/alice29.txt=0.3"];
    let unbroken = steps(&finish(start("unbroken", 2, "60", &two)));
    assert!(unbroken[0].1 > 5.5 && unbroken[55..].iter().all(|step| step.1 < 5.3), "{unbroken:?}");

    // It is asked for far more, so that it cannot end before it is killed.
    let (watchdog, mut doomed) = (common::watchdog(), start("killed", 2, "100000", &two));
    let output = BufReader::new(doomed[0].stdout.take().unwrap()).lines();
    assert_eq!(output.take(25).count(), 25);
    doomed.iter_mut().for_each(|rank| rank.kill().unwrap());
    doomed.iter_mut().for_each(|rank| assert!(!rank.wait().unwrap().success()));
    drop(watchdog);
    let resumed = steps(&finish(start("killed", 1, "60", &two)));
    assert!((1..=40).contains(&resumed.len()), "it did not resume midway");
    for (found, wanted) in resumed.iter().zip(&unbroken[60 - resumed.len()..]) {
        assert!(
            found.0 == wanted.0 && (found.1 - wanted.1).abs() < 0.01,
            "{found:?}, not {wanted:?}"
        );
    }

    let added = folder.path().join("counting.txt");
    std::fs::write(&added, String::from_iter((0..9000).map(|number| format!("{number} sheep\n"))))
        .unwrap();
    let longer =
        finish(start("killed", 1, "80", &[two[0], two[1], &format!("{}=0.5", added.display())]));
    let all = [unbroken, steps(&longer)].concat();
    let samples = Vec::from_iter(all.iter().flat_map(|step| step.0.split(' ').skip(3)));
    assert_eq!((samples.len(), HashSet::<_>::from_iter(&samples).len()), (640, 640));
    let new = samples.iter().filter(|sample| sample.starts_with("counting")).count();
    assert!(
        (30..80).contains(&new)
            && longer.last().unwrap().starts_with(&format!("counting: {} tokens", 32 * new))
    );
}
