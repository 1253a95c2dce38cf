//! Folders of shards, as Spark, Hive and others write them.

use serde_json::json;

use crate::{Scratch, gzip};

#[test]
fn partitions_are_columns() {
    let scratch = Scratch::new();
    let folders =
        ["label=0/place=a%2Fb", "label=1/place=7", "label=__HIVE_DEFAULT_PARTITION__/place=c"];
    folders.iter().for_each(|folder| scratch.write(format!("d/{folder}/0.jsonl"), r#"{"n": 1}"#));
    let row = |label, place| json!({"n": 1, "label": label, "place": place});
    assert_eq!(scratch.cat("d"), json!([row(Some(0), "a/b"), row(Some(1), "7"), row(None, "c")]));
    assert_eq!(
        scratch.run("cat d/label=1").says(&["\"label\"", "above"]).records(),
        [json!({"n": 1, "place": 7})]
    );
    scratch.run("cat d/label=1/place=7/0.jsonl").succeeds().says(&["\"place\""]);
    scratch.write("e/_n=5/n=2/0.jsonl", r#"{"n": 1}"#);
    assert_eq!(scratch.run("cat e").stdout, "{\"n\":1,\"_n\":5}\n");
}

#[test]
fn a_writers_own_folders_are_passed_over() {
    let scratch = Scratch::new();
    for name in ["d/0.jsonl", "d/_temporary/0/0.jsonl", "d/sub/_delta_log/0.jsonl"] {
        scratch.write(name, r#"{"n": 1}"#);
    }
    assert_eq!(scratch.run("cat d").says(&["_temporary", "Delta"]).records().len(), 1);
    assert_eq!(scratch.run("cat d/_temporary").records().len(), 1);
}

#[test]
fn json_files_are_shards_unless_they_describe_other_data() {
    let scratch = Scratch::new();
    (0..2).for_each(|n| {
        scratch.write(format!("d/c4.{n}.json.gz"), gzip(format!("{{\"n\": {n}}}\n{{\"n\": 9}}\n")))
    });
    scratch.write("d/README.md", "about ".repeat(100));
    assert_eq!(scratch.column("d", "n"), json!([0, 9, 1, 9]));
    scratch.write("e/config.json", "{}");
    scratch.write("e/rows.csv", "a,b\n1,2\n");
    scratch.run("cat e").fails(&["--format"]);
}

#[test]
fn a_git_lfs_pointer_is_named_whatever_it_stands_for() {
    let scratch = Scratch::new();
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 2007\n",
        "3c".repeat(32)
    );
    ["a.csv", "a.bl", "a.bin", "d/a.jpg", "e/a.tif"]
        .into_iter()
        .for_each(|name| scratch.write(name, &pointer));
    for line in [
        "cat a.csv --format csv",
        "cat a.bl",
        "bench a.bin --window 8",
        "pack d -o o.bl",
        "pack e -o o.bl",
    ] {
        scratch.run(line).fails(&["Git LFS"]);
    }
}

#[test]
fn hives_and_sparks_own_names_are_read() {
    let scratch = Scratch::with("hive/day=1/000000_0", crate::parquet::nested());
    scratch.write("hive/day=2/000000_0.parquet", crate::parquet::nested());
    scratch.write("hive/_SUCCESS", "");
    let outcome = scratch.run("cat hive");
    assert_eq!(outcome.stderr, "");
    let records = outcome.records();
    assert_eq!([&records[0]["day"], &records[records.len() - 1]["day"]], [1, 2]);
    scratch.write("spark/part-00000.csv", "n\n1\n");
    scratch.write("spark/_SUCCESS", "");
    assert_eq!(scratch.cat("spark"), json!([{"n": 1}]));
}
