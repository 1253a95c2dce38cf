//! Beside megatron-core and `tokenizers`. `BATCHLINE_TEXT_PEERS` names a Python that has them, and
//! `BATCHLINE_TOKENIZER` GPT-2's tokenizer.json.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use batchline::import::Import;
use batchline::text::{Corpus, Tokenize};
use serde::de::DeserializeOwned;

use crate::common;
use crate::corpus::{documents_of, write};

fn peer<T: DeserializeOwned>(arguments: &[&dyn AsRef<OsStr>]) -> T {
    let _watchdog = common::watchdog();
    let python = std::env::var_os("BATCHLINE_TEXT_PEERS").unwrap_or("python3".into());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/text/peers.py");
    let output = std::process::Command::new(python).arg(script).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_str(str::from_utf8(&output.stdout).unwrap().lines().last().unwrap()).unwrap()
}

#[test]
#[ignore = "needs the Python packages"]
fn megatron_and_we_read_each_others_files() {
    let folder = tempfile::tempdir().unwrap();
    let theirs: BTreeMap<String, Vec<Vec<u32>>> = peer(&[&"write", &folder.path()]);
    assert_eq!(theirs.len(), 6);
    for (name, wanted) in &theirs {
        let corpus = Corpus::open(folder.path().join(name)).unwrap();
        assert_eq!((wanted.len(), &documents_of(&corpus)), (40, wanted), "{name}");
        let row = batchline::Dataset::get(&corpus.windows(16), 0).unwrap().to_row().unwrap();
        assert_eq!(row.segment_lens(), [2, 5, 9], "{name}");
    }
    for (name, vocabulary) in [("uint16", 1 << 16), ("int32", 200_001)] {
        write(&folder.path().join("ours"), vocabulary, &theirs[name]);
        assert_eq!(peer::<Vec<Vec<u32>>>(&[&"read", &folder.path().join("ours")]), theirs[name]);
    }
}

#[test]
#[ignore = "needs the Python packages"]
fn our_ids_are_those_of_the_python_package() {
    let Some(prose) = common::shared("data/text/alice29.txt") else { return };
    let (folder, tokenizer) =
        (tempfile::tempdir().unwrap(), std::env::var_os("BATCHLINE_TOKENIZER").unwrap());
    let prose = std::fs::read_to_string(prose).unwrap();
    let odd = ["", " ", "naïve 字 🦀\u{200d}\u{301}", "a<|endoftext|>b", "  it's\t\r\n\n 12345  "];
    let lines = prose
        .split("\r\n\r\n")
        .chain(odd)
        .map(|text| format!("{}\n", serde_json::json!({"text": text})));
    let texts = folder.path().join("texts.jsonl");
    std::fs::write(&texts, String::from_iter(lines)).unwrap();
    let corpus = Tokenize::new(Import::new(&texts), &tokenizer)
        .to_corpus(folder.path().join("out"))
        .unwrap();
    assert!(corpus.token_count() > 40_000);
    assert!(documents_of(&corpus) == peer::<Vec<Vec<u32>>>(&[&"encode", &tokenizer, &texts]));
}
