//! Files that do not belong in one list.

use crate::parquet::{hugging_face, nested};
use crate::{Scratch, png};

fn with_files(names: &[&str], content: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::new();
    names.iter().for_each(|name| scratch.write(name, &content));
    scratch
}

#[test]
fn splits_are_joined_only_when_they_are_named() {
    let cases = [
        ["d/test.jsonl", "d/train.jsonl"],
        ["d/data/train-00000-of-00001.jsonl", "d/data/validation-00000-of-00001.jsonl"],
        ["d/Dev/0.jsonl", "d/Training/0.jsonl"],
        ["d/captions_train2017.jsonl", "d/captions_val2017.jsonl"],
        ["d/train_test/test.jsonl", "d/train_test/train.jsonl"],
        ["d/train.jsonl", "d/train_test.jsonl"],
        ["d/other/train.jsonl", "d/self-training/test.jsonl"],
        ["d/test/eval.jsonl", "d/train/eval.jsonl"],
    ];
    for [first, second] in cases {
        let scratch = with_files(&[first, second], "{\"a\": 1}");
        scratch.run("pack d -o a.bl --skip-bad").fails(&[first, second, "different splits"]);
        assert_eq!(scratch.run(&format!("cat {first} {second}")).records().len(), 2);
    }
    let one_split = [
        ["test/train-0.jsonl", "test/train-1.jsonl"],
        ["test/latest.jsonl", "test/trainers.jsonl"],
        ["test/val-0.jsonl", "test/validation-1.jsonl"],
    ];
    for names in one_split {
        assert_eq!(with_files(&names, "{\"a\": 1}").run("cat test").records().len(), 2);
    }
}

#[test]
fn a_few_shards_that_are_named_like_splits_get_a_note() {
    let classes = ["bullet_train", "cat", "dog", "owl", "test_tube"];
    let names = classes.map(|class| format!("d/train/{class}.jsonl"));
    let scratch = with_files(&names.each_ref().map(String::as_str), "{\"a\": 1}");
    assert_eq!(scratch.run("cat d").says(&["bullet_train", "test_tube"]).records().len(), 5);
}

#[test]
fn no_file_beside_the_shards_is_passed_over_in_silence() {
    let beside = |name| with_files(&["d/0.jsonl", "d/1.jsonl", name], "{\"a\": 1}");
    for (name, kind) in
        [("d/2.json.gz", "1 .gz"), ("d/1.jsonl.crc", "1 .crc"), ("d/x", "1 without")]
    {
        assert_eq!(beside(name).run("cat d").says(&["passed over", kind]).records().len(), 2);
    }
    assert_eq!(beside("d/README.md").run("cat d").succeeds().stderr, "");
    for (name, advice) in [("d/2.jsonl.xz", "unpack"), ("d/2.jsonl.gz.incomplete", "download")] {
        beside(name).run("pack d -o a.bl --skip-bad").fails(&[name, advice]);
    }
    with_files(&["d/0.jsonl", "d/0.tif"], "{\"a\": 1}").run("cat d").fails(&["1 .tif"]);
    #[cfg(unix)]
    {
        let scratch = beside("d/2.jsonl");
        std::os::unix::fs::symlink(scratch.path("nowhere"), scratch.path("d/more")).unwrap();
        for command in ["cat d", "cat d --format jsonl"] {
            scratch.run(command).succeeds().says(&["d/more", "leads nowhere"]);
        }
    }
}

#[test]
fn splits_in_an_image_folder_are_reported() {
    let scratch = with_files(&["d/cat/test/a.png", "d/cat/train/b.png"], png());
    scratch.run("pack d -o a.bl").succeeds().says(&["\"cat/test\" and \"cat/train\"", "splits"]);
    let scratch = with_files(&["d/train/cat/a.png", "d/val/cat/b.png"], png());
    scratch.run("pack d -o a.bl").succeeds().says(&["\"train\" and \"val\"", "splits"]);
    let classes = ["bullet_train", "cat", "dog", "owl", "test_tube"];
    let names = classes.map(|class| format!("d/{class}/a.png"));
    let scratch = with_files(&names.each_ref().map(String::as_str), png());
    assert_eq!(scratch.run("pack d -o a.bl").succeeds().stderr, "");
}

#[test]
fn tables_with_other_columns_are_joined_only_when_they_are_named() {
    let scratch = Scratch::with("d/a.csv", "id,score\n1,2\n");
    scratch.write("d/b.csv", "score,id\n3,4\n");
    assert_eq!(scratch.run("cat d --format csv").succeeds().stderr, "");
    scratch.write("d/c.csv", "id,year\n5,6\n");
    let difference = ["d/c.csv", "d/a.csv", "has \"year\"", "lacks \"score\""];
    scratch.run("pack d --format csv -o a.bl --skip-bad").fails(&difference);
    scratch.write("first/a.csv", "id\n1\n");
    scratch.run("pack first d --format csv -o a.bl").fails(&difference);
    assert_eq!(scratch.run("cat d/a.csv d/c.csv").says(&difference).records().len(), 2);

    scratch.write("p/a.parquet", nested());
    scratch.write("p/b.parquet", hugging_face(&png()));
    scratch.run("pack p -o a.bl").fails(&[
        "p/b.parquet",
        "p/a.parquet",
        "has \"image\", \"label\"",
    ]);
}

#[test]
fn shards_whose_records_may_vary_get_one_note() {
    let scratch = with_files(&["d/b.jsonl", "d/c.jsonl"], "{\"id\": 1, \"url\": \"x\"}");
    scratch.write("d/a.jsonl", "{\"id\": 1}");
    let outcome = scratch.run("cat d").says(&["d/b.jsonl", "d/a.jsonl", "has \"url\""]);
    assert_eq!(outcome.stderr.lines().count(), 1);
    assert_eq!(outcome.records().len(), 3);
}

#[cfg(unix)]
#[test]
fn an_input_that_is_replaced_between_two_readings_is_an_error() {
    let _watchdog = crate::common::watchdog();
    let scratch = Scratch::with("last.csv", "a,b\n1,2\n");
    scratch.write("first.csv", "a,b\n1,2\n");
    // Far more inputs than the reader can be ahead by.
    let mut paths = vec![scratch.path("first.csv"); 50];
    paths.push(scratch.path("last.csv"));
    let last = scratch.path("last.csv");
    let import = batchline::import::Import::from_paths(&paths).workers(1);
    let mut is_first = true;
    let outcome = import.for_each(|_: serde::de::IgnoredAny| {
        if std::mem::take(&mut is_first) {
            crate::common::replace_unseen(&last, b"b,a\n1,2\n");
        }
        std::ops::ControlFlow::Continue(())
    });
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("last.csv") && error.contains("replaced"), "{error}");
}
