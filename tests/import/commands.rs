//! What the commands promise, whatever the format.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use batchline::list::{Codec, ListWriter};
use serde_json::json;

use crate::{Scratch, common};

fn lines(count: u32) -> String {
    (0..count).map(|n| format!("{{\"n\": {n}, \"text\": \"{n:100}\"}}\n")).collect()
}

fn names(scratch: &Scratch) -> Vec<String> {
    let entries = std::fs::read_dir(&scratch.0).unwrap();
    let mut names = Vec::from_iter(entries.map(|e| e.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn the_order_of_a_shuffled_list_never_changes() {
    let scratch = Scratch::with("a.jsonl", lines(10));
    scratch.run("pack a.jsonl --shuffle --seed 7 -o a.bl").succeeds();
    assert_eq!(scratch.column("a.bl", "n"), json!([5, 6, 9, 4, 0, 8, 7, 3, 1, 2]));
}

#[test]
fn a_list_and_its_source_look_the_same() {
    let scratch = Scratch::with("a.jsonl", "{\"z\": 1, \"a\": \"x\"}\n{\"z\": null}\n");
    assert_eq!(scratch.run("pack a.jsonl -o a.bl --json").records()[0]["records"], 2);
    for path in ["a.jsonl", "a.bl"] {
        assert_eq!(scratch.run(&format!("cat {path} --index 0")).stdout, "{\"z\":1,\"a\":\"x\"}\n");
        scratch.run(&format!("cat {path} --index 2")).fails(&["index 2 is out of range"]);
        let summary = scratch.run(&format!("inspect {path} --json")).records().remove(0);
        let fields = json!([
            {"name": "z", "types": ["integer", "null"]},
            {"name": "a", "types": ["missing", "text"]},
        ]);
        assert_eq!((&summary["records"], &summary["fields"]), (&json!(2), &fields));
        assert_eq!(
            scratch.run(&format!("verify {path}")).succeeds().stdout,
            "all 2 records are good\n"
        );
    }
}

#[test]
fn lists_of_other_codecs_show_their_bytes() {
    let scratch = Scratch::new();
    let mut writer = ListWriter::create(scratch.path("a.bl"), Codec::Postcard).unwrap();
    writer.push(&(1u8, 2u8)).unwrap();
    writer.finish().unwrap();
    assert_eq!(scratch.cat("a.bl"), json!(["AQI="]));
    scratch.run("verify a.bl").succeeds();
    for (codec, name) in
        [(Codec::MessagePack, "messagepack"), (Codec::Postcard, "postcard"), (Codec::Raw, "raw")]
    {
        ListWriter::<()>::create(scratch.path("a.bl"), codec).unwrap().finish().unwrap();
        assert_eq!(scratch.run("inspect a.bl --json").records()[0]["codec"], name);
    }
}

#[test]
fn verify_lists_each_damaged_record() {
    let scratch = Scratch::with("a.txt", "alpha\nbravo\ncharlie\ndelta\n");
    scratch.run("pack a.txt -o a.bl").succeeds();
    let mut bytes = scratch.read("a.bl");
    for word in [b"bravo", b"delta"] {
        let at = bytes.windows(5).position(|window| window == word).unwrap();
        bytes[at] ^= 1;
    }
    scratch.write("a.bl", &bytes);
    let listed = scratch.run("verify a.bl").fails(&["2 faults in 4 records"]).stdout;
    assert!(listed.contains("record 1") && listed.contains("record 3"), "{listed}");
    let report = scratch.run("verify a.bl --json").fails(&["2 faults"]).stdout;
    let bad = &serde_json::from_str::<serde_json::Value>(&report).unwrap()["bad"];
    assert_eq!([&bad[0]["index"], &bad[1]["index"]], [1, 3]);
    assert!(bad[1]["message"].as_str().unwrap().contains("record 3"), "{report}");
    scratch.run("cat a.bl").fails(&["record 1"]);
    scratch.write("a.bl", &bytes[..bytes.len() - 1]);
    scratch.run("inspect a.bl").fails(&["a.bl", "truncated"]);
}

#[test]
fn the_same_input_gives_the_same_bytes_and_two_packs_leave_one_whole_file() {
    let (_guard, scratch) = (common::watchdog(), Scratch::with("a.jsonl", lines(20_000)));
    scratch.run("pack a.jsonl -o one.bl --workers 1").succeeds();
    let start = |line| scratch.command(line).stdout(Stdio::null()).spawn().unwrap();
    for mut child in ["pack a.jsonl -o two.bl --workers 3", "pack a.jsonl -o two.bl"].map(start) {
        assert!(child.wait().unwrap().success());
    }
    assert!(scratch.read("one.bl") == scratch.read("two.bl"));
    assert_eq!(names(&scratch), ["a.jsonl", "one.bl", "two.bl"]);
}

#[test]
fn a_failed_pack_leaves_the_old_output_and_nothing_else() {
    let scratch = Scratch::with("a.jsonl", lines(10_000) + "bad");
    scratch.write("a.bl", "old");
    scratch.write("all-bad.jsonl", "bad\nworse");
    scratch.run("pack a.jsonl -o a.bl").fails(&["line 10001"]);
    scratch.run("pack all-bad.jsonl -o a.bl --skip-bad").fails(&["no record is good"]);
    scratch.run("pack a.jsonl -o ./a.jsonl --skip-bad").fails(&["is an input"]);
    scratch.run("pack missing.csv -o a.bl").fails(&["missing.csv"]);
    assert_eq!(scratch.run("pack a.jsonl -o a.bl --format xml").code, Some(2));
    #[cfg(unix)]
    {
        // A limit on file size fails a write as a full disk does.
        let mut limited = std::process::Command::new("sh");
        let script = "ulimit -f 200; exec \"$0\" pack a.jsonl -o a.bl --skip-bad";
        limited.current_dir(&scratch.0).args(["-c", script, env!("CARGO_BIN_EXE_batchline")]);
        crate::Outcome::of(&mut limited).fails(&["cannot write a.bl"]);
    }
    assert_eq!(scratch.read("a.bl"), b"old");
    assert_eq!(names(&scratch), ["a.bl", "a.jsonl", "all-bad.jsonl"]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupted_pack_leaves_the_old_output_and_nothing_else() {
    use rustix::fs::{Mode, OFlags};
    use rustix::process::{Pid, Signal, kill_process};
    let _guard = common::watchdog();
    let scratch = Scratch::with("a.jsonl", lines(10_000) + &"bad\n".repeat(20_000));
    scratch.write("a.bl", "old");
    let unnamed = rustix::fs::open(scratch.0.path(), OFlags::TMPFILE | OFlags::RDWR, Mode::RWXU);
    for signal in [Signal::INT, Signal::TERM].into_iter().chain(unnamed.map(|_| Signal::KILL)) {
        let mut command = scratch.command("pack a.jsonl -o a.bl --skip-bad");
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        // It cannot finish while its list of skipped lines is not read.
        let mut skipped = BufReader::new(child.stderr.take().unwrap()).lines();
        skipped.next().unwrap().unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        skipped.for_each(drop);
        assert!(!child.wait().unwrap().success());
        assert_eq!(scratch.read("a.bl"), b"old");
        assert_eq!(names(&scratch), ["a.bl", "a.jsonl"]);
    }
}

#[test]
fn cat_into_a_closed_pipe_ends_quietly() {
    let (_guard, scratch) = (common::watchdog(), Scratch::with("a.jsonl", lines(10_000)));
    scratch.run("pack a.jsonl -o a.bl").succeeds();
    for line in ["cat a.jsonl", "cat a.bl"] {
        let mut child =
            scratch.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_pipe_can_be_packed() {
    let (_guard, scratch) = (common::watchdog(), Scratch::new());
    let mut command = scratch.command("pack - -o a.bl --format csv");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"a,b\n1,x\n").unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(scratch.cat("a.bl"), json!([{"a": 1, "b": "x"}]));
}

#[test]
fn text_from_data_never_reaches_the_terminal_as_control_codes() {
    let text = "\x1b[2J\u{9b}31m\x7f\u{202e}";
    let scratch = Scratch::with("a.csv", format!("{text},{text}\n{text},x\n"));
    scratch.write("bad.jsonl", format!("{{\"a\": {text}}}"));
    assert_eq!(scratch.cat("a.csv")[0][text], text);
    for line in
        ["cat a.csv", "inspect a.csv", "inspect a.csv --json", "cat bad.jsonl", "verify bad.jsonl"]
    {
        let outcome = scratch.run(line);
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains("31m") && !shown.contains(['\x1b', '\u{9b}', '\x7f']), "{shown:?}");
    }
}
