//! Seeded mutations of a file of each format. `BATCHLINE_FUZZ_ROUNDS` makes the run longer.

use batchline::import::Import;
use batchline::{ErrorKind, KeyedRng};
use serde_json::Value;

use crate::{Scratch, archives, arrays, coco, common, gzip, parquet, utf16};

const TOKENS: [&[u8]; 24] = [
    b"\"",
    b"\\",
    b"\\u",
    b"\\ud800",
    b",",
    b";",
    b"\t",
    b"\n",
    b"\r",
    b"[",
    b"]",
    b"{",
    b"}",
    b"(",
    b")",
    b"-",
    b".",
    b"e",
    b"0",
    b"99999999999999999999",
    b"\xff\xff\xff\x7f",
    b"\0",
    b"\xc3\xa9",
    b" ",
];

fn mutate(bytes: &mut Vec<u8>, rng: &mut KeyedRng) {
    for _ in 0..=rng.below(3) {
        let at = rng.below(bytes.len() as u64 + 1) as usize;
        let end = (at + rng.below(8) as usize).min(bytes.len());
        let token = TOKENS[rng.below(TOKENS.len() as u64) as usize];
        match rng.below(10) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            3..=5 => drop(bytes.splice(at..at, token.to_vec())),
            6 | 7 => bytes[at..].iter_mut().zip(token).for_each(|(byte, new)| *byte = *new),
            _ => bytes[at..].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.below(8)),
        }
    }
}

/// Calls `check` with each mutation of `original` and the outcome of importing it.
fn fuzz(
    name: &str,
    original: &[u8],
    check: impl Fn(&[u8], Option<batchline::SerializedList<Value>>),
) {
    let rounds = std::env::var("BATCHLINE_FUZZ_ROUNDS").map_or(300, |n| n.parse().unwrap());
    let (scratch, mut accepted) = (Scratch::new(), 0);
    for seed in 0..rounds {
        let (_guard, mut bytes) = (common::watchdog(), original.to_vec());
        mutate(&mut bytes, &mut KeyedRng::new(seed));
        scratch.write(name, &bytes);
        let import = Import::new(scratch.path(name)).workers(1).max_record_size(1 << 20);
        let outcome = import.skip_bad(seed % 2 == 1 && name != "one.jsonl").to_list();
        match &outcome {
            Ok(list) => {
                accepted += 1;
                for index in 0..list.len() {
                    list.view::<serde::de::IgnoredAny>(index).unwrap();
                }
            }
            Err(error) => {
                assert_ne!(error.kind(), ErrorKind::Panic, "seed {seed}: {error}");
                assert!(error.to_string().contains(name), "seed {seed}: {error}");
            }
        }
        check(&bytes, outcome.ok());
    }
    assert!(accepted > 0 && accepted < rounds, "{name}: {accepted} of {rounds} were accepted");
}

const OBJECT: &str =
    r#"{"a": [1, -2.5e3, 0.25, true, null], "b": {"c": "x\n\u00e9\ud83e\udd80é"}}"#;

#[test]
fn json_agrees_with_serde_json() {
    fuzz("one.jsonl", OBJECT.as_bytes(), |bytes, list| {
        // Raw control characters are where the two differ by design.
        if bytes.iter().any(u8::is_ascii_control) || bytes.trim_ascii().is_empty() {
            return;
        }
        let theirs = serde_json::from_slice::<Value>(bytes);
        let shown = String::from_utf8_lossy(bytes);
        let has_long_number = shown.contains("99999");
        match (list, theirs) {
            (Some(list), Ok(theirs)) if theirs.is_object() && !has_long_number => {
                // Floats are compared elsewhere, since serde_json rounds them less exactly.
                let ours = list.get(0).unwrap();
                let paths = ["/b", "/a/0", "/a/3", "/a/4"];
                let scalar =
                    |value: &Value, path| value.pointer(path).filter(|v| !v.is_f64()).cloned();
                assert!(
                    paths
                        .iter()
                        .all(|p| scalar(&ours, p) == scalar(&theirs, p) || shown.contains("-0")),
                    "{shown}"
                );
            }
            (Some(_), Err(error)) => assert!(error.to_string().contains("out of range"), "{shown}"),
            (None, Ok(theirs)) => assert!(!theirs.is_object(), "{shown}"),
            _ => {}
        }
    });
}

#[test]
fn json_documents_and_coco() {
    fuzz("a.json", format!("[{OBJECT},\n{OBJECT}]").as_bytes(), |_, _| ());
    fuzz("coco.json", coco::document().to_string().as_bytes(), |_, _| ());
}

#[test]
fn tables_and_text() {
    let table =
        "Title\n\nid;text;mass;ok\n1;\"a \"\"b\"\"\nc\";1.234,5;true\n007;é;-2e3;NA\n3;x;1 000;\n";
    fuzz("a.csv", table.as_bytes(), |_, _| ());
    fuzz(
        "a.tsv",
        &utf16(&format!("\u{feff}{}", table.replace(';', "\t")), u16::to_le_bytes),
        |_, _| (),
    );
    fuzz("a.txt", table.as_bytes(), |_, _| ());
}

#[test]
fn arrays() {
    let descr = "[('a\\xe9', '<U1'), (('t', 'b'), [('c', '>f2')], (2,))]";
    fuzz("a.npy", &arrays::npy(1, descr, true, "(2, 2L)", &[0; 32]), |_, _| ());
    fuzz("b.npy", &arrays::npy(2, "'<c8'", false, "(3, 1, 2)", &[7; 48]), |_, _| ());
    fuzz("a.idx", &arrays::idx(0x0b, &[2, 3, 2], &[1; 24]), |_, _| ());
    let array = arrays::npy(1, "'|u1'", true, "(2, 2)", &[1; 4]);
    fuzz("a.npz", &arrays::npz(&[("x", array.clone()), ("y", array)]), |_, _| ());
}

#[test]
fn arrow() {
    for is_file in [false, true] {
        fuzz(
            "a.arrow",
            &crate::arrow::write(&crate::arrow::every_type(), is_file, None),
            |_, _| (),
        );
    }
}

#[test]
fn archives() {
    let members: [(&str, &[u8]); 3] =
        [("a.cls", b"1"), ("a.json", OBJECT.as_bytes()), ("b.txt.gz", &gzip("x"))];
    fuzz("a.tar", &archives::tar(&members), |_, _| ());
}

#[test]
fn parquet() {
    fuzz("a.parquet", &parquet::nested(), |_, _| ());
}

#[test]
fn a_parquet_page_without_its_dictionary_is_reported_as_damage() {
    let mut bytes = parquet::nested();
    mutate(&mut bytes, &mut KeyedRng::new(2112));
    let outcome = Scratch::with("a.parquet", bytes).run("cat a.parquet");
    assert_eq!(outcome.fails(&["a.parquet", "damaged"]).stderr.lines().count(), 1);
}
