use std::path::Path;
use std::process::Command;

use batchline::import::Import;
use batchline::text::{Corpus, Tokenize};
use serde_json::{Value, json};

use crate::corpus::documents_of;
use crate::recorder::traced;
use crate::{assert_says, common};

/// The word `wN` is token N. It starts each text with token 1, and would cut it to 4 and pad it to 9.
fn tokenizer(words: u32) -> String {
    let vocabulary = serde_json::Map::from_iter((0..words).map(|id| (format!("w{id}"), id.into())));
    let [start, text] = [("SpecialToken", "w1"), ("Sequence", "A")]
        .map(|(kind, id)| json!({kind: {"id": id, "type_id": 0}}));
    json!({
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": null, "pad_id": 0, "pad_type_id": 0, "pad_token": "w0"},
        "added_tokens": [],
        "normalizer": null,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, text],
            "pair": [start, text, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"w1": {"id": "w1", "ids": [1], "tokens": ["w1"]}},
        },
        "decoder": null,
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
    })
    .to_string()
}

fn ids(number: u32) -> Vec<u32> {
    (0..number % 23).map(|at| 3 + (number + at) % 90).collect()
}

/// With `words.json`, and `in.jsonl` of this many records.
fn folder(records: u32) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let text = |number| Vec::from_iter(ids(number).iter().map(|id| format!("w{id}"))).join(" ");
    let lines =
        (0..records).map(|number| format!("{}\n", json!({"n": number, "text": text(number)})));
    std::fs::write(folder.path().join("in.jsonl"), String::from_iter(lines)).unwrap();
    std::fs::write(folder.path().join("words.json"), tokenizer(100)).unwrap();
    folder
}

/// Whether it succeeded, and what it printed.
pub fn run(folder: &Path, line: &str) -> (bool, String) {
    let _watchdog = common::watchdog();
    let mut command = Command::new(env!("CARGO_BIN_EXE_batchline"));
    let output = command.current_dir(folder).args(line.split(' ')).output().unwrap();
    let printed = if output.status.success() {
        output.stdout
    } else {
        [output.stdout, output.stderr].concat()
    };
    (output.status.success(), String::from_utf8(printed).unwrap())
}

#[test]
fn every_record_is_a_whole_document_in_order_on_any_workers() {
    let (folder, _watchdog) = (folder(12_000), common::watchdog());
    let tokenize = |workers| {
        Tokenize::new(
            Import::new(folder.path().join("in.jsonl")).workers(workers),
            folder.path().join("words.json"),
        )
    };
    let (corpus, log) =
        traced(|| tokenize(32).eos(2).to_corpus(folder.path().join("out")).unwrap());
    assert!(
        documents_of(&corpus)
            .into_iter()
            .eq((0..12_000).map(|it| [&[1][..], &ids(it), &[2]].concat()))
    );
    assert_says(log, &["truncates to 4 tokens; that is not applied", "pads", "ordinary token"]);
    let bare = tokenize(1).special_tokens(false).to_corpus(folder.path().join("out")).unwrap();
    assert!(documents_of(&bare).into_iter().eq((0..12_000).map(ids)));
}

#[test]
fn the_commands_write_and_read_a_corpus() {
    let folder = folder(5);
    std::fs::write(folder.path().join("large.json"), tokenizer(70_000)).unwrap();
    let json = |line| serde_json::from_str::<Value>(&run(folder.path(), line).1).unwrap();
    assert_eq!(json("tokenize in.jsonl --tokenizer large.json -o out --json")["dtype"], "i32");
    let report = json("tokenize in.jsonl --tokenizer words.json --eos 2 -o out --json");
    assert_eq!(
        [&report["records"], &report["tokens"], &report["dtype"]],
        [&json!(5), &json!(20), &json!("u16")]
    );
    for line in ["inspect out --json", "inspect out.bin --json", "inspect out.idx --json"] {
        let found = json(line);
        assert_eq!(
            [&found["format"], &found["records"], &found["tokens"]],
            [&json!("megatron"), &json!(5), &json!(20)]
        );
    }
    assert_eq!(json("cat out --index 2"), json!({"tokens": [1, 5, 6, 2]}));
    assert_eq!(run(folder.path(), "cat out.idx").1.lines().count(), 5);
    assert_eq!(run(folder.path(), "verify out"), (true, "all 5 records are good\n".into()));
    assert_says(
        run(folder.path(), "verify out --vocabulary 9").1,
        &["out.bin: document 4", "1 fault"],
    );
    std::fs::write(folder.path().join("out.bin"), [0; 38]).unwrap();
    for command in ["verify", "inspect", "cat"] {
        assert_says(run(folder.path(), &format!("{command} out.bin")).1, &["does not fit"]);
    }
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_old_corpus() {
    let folder = folder(5);
    std::fs::write(folder.path().join("late.jsonl"), "{\"text\":\"w5\"}\n{\"text\":null}\n")
        .unwrap();
    std::fs::write(folder.path().join("none.jsonl"), "").unwrap();
    assert!(run(folder.path(), "tokenize in.jsonl --tokenizer words.json -o out").0);
    for (flags, parts) in [
        (
            "in.jsonl --tokenizer words.json --field txt",
            &["in.jsonl: line 1", "no field `txt`", "\"text\""][..],
        ),
        ("in.jsonl --tokenizer words.json --field n", &["`n` is no text"]),
        ("in.jsonl late.jsonl --tokenizer words.json", &["late.jsonl: line 2", "is null"]),
        ("none.jsonl --tokenizer words.json", &["no records"]),
        ("in.jsonl --tokenizer in.jsonl", &["in.jsonl is no tokenizer.json"]),
        ("in.jsonl --tokenizer absent.json", &["absent.json"]),
        ("in.jsonl --tokenizer words.json --eos 100", &["--eos 100", "vocabulary of 100"]),
    ] {
        let (succeeded, printed) = run(folder.path(), &format!("tokenize {flags} -o out"));
        assert!(!succeeded);
        assert_says(printed, parts);
    }
    assert_eq!(documents_of(&Corpus::open(folder.path().join("out")).unwrap()).len(), 5);
    assert_eq!(folder.path().read_dir().unwrap().count(), 6);

    std::fs::rename(folder.path().join("late.jsonl"), folder.path().join("late.bin")).unwrap();
    let late = |output| {
        run(
            folder.path(),
            &format!("tokenize late.bin --tokenizer words.json --skip-bad -o {output}"),
        )
        .1
    };
    assert_says(late("late"), &["late.bin is an input"]);
    assert_says(late("out"), &["1 documents", "1 skipped"]);
}

#[test]
fn plain_text_is_lines_with_a_warning_or_whole_files() {
    let (folder, _watchdog) = (folder(0), common::watchdog());
    std::fs::write(folder.path().join("a.txt"), "w5 w6\nw7\n".repeat(2000)).unwrap();
    std::fs::write(folder.path().join("b.txt"), "w8\r\nw9").unwrap();
    let documents = |whole| {
        let tokenize = Tokenize::new(
            Import::new(folder.path().join("*.txt")),
            folder.path().join("words.json"),
        );
        traced(|| {
            documents_of(
                &tokenize
                    .special_tokens(false)
                    .whole_files(whole)
                    .to_corpus(folder.path().join("out"))
                    .unwrap(),
            )
        })
    };
    let ((lines, warnings), (files, none)) = (documents(false), documents(true));
    assert!(lines.len() == 4002 && files == [[5, 6, 7].repeat(2000), vec![8, 9]]);
    assert_eq!([warnings, none].map(|log| log.matches("--whole-files").count()), [1, 0]);
}
