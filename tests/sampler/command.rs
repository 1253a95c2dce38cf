//! `batchline order` and `batchline bench`.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::watchdog;

/// The JSON lines, or the exit code and the message.
fn batchline(args: &str) -> Result<Vec<Value>, (i32, String)> {
    let _watchdog = watchdog();
    let output =
        Command::new(env!("CARGO_BIN_EXE_batchline")).args(args.split(' ')).output().unwrap();
    if !output.status.success() {
        return Err((output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap()));
    }
    Ok(serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect())
}

#[test]
fn order_prints_a_line_per_batch() {
    let global =
        batchline("order --len 5 --sampler default_eval --batch-size 2 --world 2 --rank 1");
    let expected = [
        json!({"indices": [1, 3], "valid": [true, true]}),
        json!({"indices": [0], "valid": [false]}),
    ];
    assert_eq!(global.unwrap(), expected);
    let group = r#"{"type":"group","args":{"group_size":3,"mode":"eval"}}"#;
    let group =
        batchline(&format!("order --len 11 --world 2 --rank 1 --start 1 --sampler {group}"));
    let expected =
        json!({"indices": [9, 10, 10], "valid": [true, true, false], "references": [9, 9, 9]});
    assert_eq!(group.unwrap(), [expected]);
    let local =
        batchline(r#"order --len 8 --world 4 --local-size 2 --rank 3 --sampler {"type":"local"}"#);
    assert_eq!(local.unwrap().len(), 4);
    assert_eq!(
        batchline("order --len 1000000000000 --start 900000000 --steps 1").unwrap().len(),
        1
    );
}

#[test]
fn order_gives_one_rank_that_accumulates_the_batches_of_several() {
    let order = |more: &str| batchline(&format!("order --len 101 --batch-size 3 {more}")).unwrap();
    let ranks = [0, 1, 2, 3, 4, 5].map(|rank| order(&format!("--world 6 --rank {rank}")));
    let expected = (0..6 * ranks[0].len()).map(|at| {
        let mut line = ranks[at % 6][at / 6].clone();
        line["ends_optimizer_step"] = json!(at % 6 == 5);
        line
    });
    assert_eq!(order("--accumulate 6"), Vec::from_iter(expected));
}

#[test]
fn mistakes_exit_with_1_and_usage_errors_with_2() {
    for (args, code, expected) in [
        ("order --len 5 --world 2 --rank 2", 1, "rank 2"),
        ("order --len 1 --world 2", 1, "no batch"),
        ("order --len 5 --start 6", 1, "5 steps"),
        ("order --len 5 --world 3 --local-size 2", 1, "evenly"),
        ("order --len 5 --batch-size 0", 2, "--batch-size"),
        ("order --len 5 --accumulate 0", 2, "--accumulate"),
        ("order --len 5 --accumulate 6", 1, "--accumulate 6"),
        ("bench --step-ms=-1", 2, "--step-ms"),
        ("bench no-such-file.bin", 1, "no-such-file.bin"),
    ] {
        let (actual, message) = batchline(args).unwrap_err();
        assert!(actual == code && message.contains(expected), "{args}: {actual} {message}");
    }
}

#[test]
fn the_checksum_of_a_benchmark_depends_on_the_seed_and_not_on_the_workers() {
    for workload in ["records", "tokens", "items"] {
        let run = |more| {
            let args =
                format!("bench --workload {workload} --samples 300 --checksum --json {more}");
            batchline(&args).unwrap().remove(0)
        };
        let [one, three, other] = ["--workers 1", "--workers 3", "--seed 1"].map(run);
        assert!(one["checksum"] == three["checksum"] && one["checksum"] != other["checksum"]);
        assert_eq!((&one["rank"], &one["samples"]), (&json!(0), &json!(300)));
        let keys = ["seconds", "samples_per_s", "cpu_seconds", "wait_fraction"];
        assert!(keys.iter().all(|key| one[key].is_f64()), "{one}");
    }
}

#[test]
fn a_benchmark_follows_its_codec_and_token_type() {
    let folder = tempfile::tempdir().unwrap();
    let checksum = |args: &str| {
        let args = format!("bench {args} --samples 4 --batch-size 2 --checksum --json");
        batchline(&args).unwrap()[0]["checksum"].clone()
    };
    let tokens = |name: &str, flags: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, Vec::from_iter(0..=255)).unwrap();
        checksum(&format!("{} --window 4{flags}", path.display()))
    };
    let (narrow, wide) = (tokens("a.bin", ""), tokens("a.u32", ""));
    assert_ne!(narrow, wide);
    assert_eq!(tokens("a.bin", " --token-type u32"), wide);
    assert_eq!(tokens("a.u32", " --token-type u16"), narrow);
    let records = |codec| checksum(&format!("--workload records --codec {codec}"));
    assert_eq!(records("postcard"), records("messagepack"));
}
