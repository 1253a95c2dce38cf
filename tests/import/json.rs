//! JSON and text.

use batchline::KeyedRng;
use batchline::import::Import;
use serde_json::{Value, json};

use crate::{Scratch, gzip, utf16};

#[test]
fn every_way_to_save_json_gives_the_same_records() {
    let (a, b) = (r#"{"id": 1, "text": "é}\"\\"}"#, r#"{"id": 2, "text": "\ud83e\udd80\n"}"#);
    let expected = json!([{"id": 1, "text": "é}\"\\"}, {"id": 2, "text": "\u{1f980}\n"}]);
    let lines = format!("{a}\n{b}\n");
    let pretty = |value: &Value| serde_json::to_string_pretty(value).unwrap();
    let cases: [(&str, Vec<u8>); 14] = [
        ("plain.jsonl", lines.clone().into()),
        ("windows.jsonl", format!("\u{feff}{a}\r\n\r\n  \r\n{b}").into()),
        ("mac.jsonl", format!("{a}\r{b}\r").into()),
        ("joined.jsonl", format!("\u{feff}{a}\n\u{feff}{b}\n\x1a").into()),
        ("powershell.jsonl", utf16(&format!("\u{feff}{lines}"), u16::to_le_bytes)),
        ("unmarked.jsonl", utf16(&lines, u16::to_be_bytes)),
        ("members.jsonl.gz", [gzip(format!("{a}\n")), gzip(b)].concat()),
        ("packed.jsonl.zst", zstd::encode_all(lines.as_bytes(), 1).unwrap()),
        ("misnamed.json", lines.clone().into()),
        ("no-extension", gzip(&lines)),
        ("array.json", format!("\u{feff}[{a},{b}]").into()),
        ("array.jsonl", format!("[{a},{b}]\n").into()),
        ("pretty.JSON", pretty(&expected).into()),
        ("jq.jsonl", format!("{}\n{}", pretty(&expected[0]), pretty(&expected[1])).into()),
    ];
    for (name, content) in cases {
        assert_eq!(Scratch::with(name, content).cat(name), expected, "{name}");
    }
}

#[test]
fn numbers_keep_their_values() {
    let line = "{\"a\":[18446744073709551615,-9223372036854775808,9007199254740993,\
                123456789012345678901234567890,NaN,Infinity,-Infinity,1.0,-0.0,1E+2,5e-324]}";
    let outcome = Scratch::with("a.jsonl", line).run("cat a.jsonl").says(&["kept as text"]);
    let expected = "{\"a\":[18446744073709551615,-9223372036854775808,9007199254740993,\
        \"123456789012345678901234567890\",\"NaN\",\"Infinity\",\"-Infinity\",1.0,-0.0,100.0,5e-324]}\n";
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn floats_round_as_the_standard_library_does() {
    let mut rng = KeyedRng::new(0);
    let mut number = |_| {
        let (whole, digits) = (rng.next_u64() >> rng.below(64), 1 + rng.below(18) as usize);
        format!("{whole}.{:0digits$}", rng.below(10u64.pow(digits as u32)))
    };
    let texts: Vec<String> = (0..70_000).map(&mut number).collect();
    let scratch = Scratch::with("a.jsonl", format!("{{\"a\":[{}]}}", texts.join(",")));
    let list = Import::new(scratch.path("a.jsonl")).to_list::<()>().unwrap();
    let record: std::collections::HashMap<&str, Vec<f64>> = list.view(0).unwrap();
    assert_eq!(record["a"], Vec::from_iter(texts.iter().map(|text| text.parse::<f64>().unwrap())));
}

#[test]
fn a_bad_line_is_named_or_skipped() {
    let bad_lines: [(&[u8], &str); 10] = [
        (b"{\"a\": 1,}", "a key in double quotes"),
        (b"{'a': 1}", "a key in double quotes"),
        (b"{\"a\": 007}", "a value"),
        (b"{\"a\": 1.}", "a digit"),
        (b"{\"a\": 1e}", "a digit"),
        (b"{\"a\": \"cut", "a closing quote"),
        (b"{\"a\": 1}{\"a\": 2}", "nothing more"),
        (b"{\"a\": \"\\ud83e\"}", "surrogate"),
        (b"{\"a\": \"caf\xe9\"}", "--encoding"),
        (b"[1, 2]", "must be a JSON object"),
    ];
    for (line, cause) in bad_lines {
        let scratch =
            Scratch::with("a.jsonl", [b"{\"a\": 0}\n\n", line, b"\n{\"a\": 3}\n"].concat());
        scratch.run("pack a.jsonl -o a.bl").fails(&["a.jsonl: line 3", cause]);
        scratch
            .run("pack a.jsonl -o a.bl --skip-bad")
            .succeeds()
            .says(&["skipped: a.jsonl: line 3"]);
        assert_eq!(scratch.cat("a.bl"), json!([{"a": 0}, {"a": 3}]));
    }
}

#[test]
fn records_and_line_numbers_run_on_across_jobs() {
    let lines: Vec<_> =
        (0..30_000).map(|n| format!("{{\"n\":{n},\"pad\":\"{:50}\"}}", "")).collect();
    let scratch = Scratch::with("a.jsonl", lines.join("\n") + "\nnot json");
    scratch.write("a.json", format!("[{},\n7]", lines.join(",\n")));
    #[derive(serde::Deserialize)]
    struct Numbered {
        n: u32,
    }
    for name in ["a.jsonl", "a.json"] {
        let error = Import::new(scratch.path(name)).to_list::<()>().unwrap_err();
        assert!(error.to_string().contains("line 30001"), "{error}");
        let list = Import::new(scratch.path(name)).skip_bad(true).workers(5).to_list().unwrap();
        assert!(list.iter().map(|record: Result<Numbered, _>| record.unwrap().n).eq(0..30_000));
    }
}

#[test]
fn a_wrapped_array_needs_its_key() {
    let scratch = Scratch::with("a.json", r#"{"version": 2, "data": [{"a": 1}, {"a": 2}]}"#);
    scratch.run("cat a.json").fails(&["--records-in data"]);
    scratch.run("cat a.json --records-in rows").fails(&["no \"rows\""]);
    assert_eq!(scratch.cat("a.json --records-in data"), json!([{"a": 1}, {"a": 2}]));
    assert_eq!(scratch.cat("a.json --format json")[0]["version"], 2);
}

#[test]
fn a_cut_file_is_never_taken_for_a_whole_one() {
    let lines = "{\"a\": 1}\n".repeat(1000);
    let (gz, zst) = (gzip(&lines), zstd::encode_all(lines.as_bytes(), 1).unwrap());
    let cases = [("a.jsonl.gz", &gz[..gz.len() - 4]), ("a.jsonl.zst", &zst[..zst.len() - 4])];
    for (name, content) in cases.into_iter().chain([("a.json", &b"[{\"a\": 1}, {\"a\": 2}"[..])]) {
        Scratch::with(name, content).run(&format!("pack {name} -o a.bl")).fails(&[name]);
    }
}

#[test]
fn limits_refuse_and_can_be_raised() {
    let scratch =
        Scratch::with("deep.jsonl", format!("{{\"a\":{}{}}}", "[".repeat(200), "]".repeat(200)));
    scratch.run("cat deep.jsonl").fails(&["line 1", "--max-depth"]);
    scratch.run("cat deep.jsonl --max-depth 201").succeeds();
    scratch.write("bottomless.json", "[{\"a\":".repeat(200_000));
    scratch.run("cat bottomless.json").fails(&["bottomless.json"]);

    scratch.write("long.txt.gz", gzip(format!("first\n{}\nlast", "x".repeat(2 << 20))));
    scratch.run("cat long.txt.gz --max-decompressed-size 1M").fails(&["--max-decompressed-size"]);
    scratch.run("cat long.txt.gz --max-record-size 1K").fails(&["line 2", "--max-record-size"]);
    scratch.run("pack long.txt.gz -o a.bl --max-record-size 1K --skip-bad").succeeds();
    assert_eq!(scratch.cat("a.bl"), json!([{"text": "first"}, {"text": "last"}]));
}

#[test]
fn text_keeps_blank_lines_and_reports_a_guessed_encoding() {
    let expected = json!([{"text": " café "}, {"text": ""}, {"text": "end"}]);
    for content in [" café \n\nend\n", "\u{feff} café \r\n\r\nend"] {
        assert_eq!(Scratch::with("a.txt", content).cat("a.txt"), expected);
    }
    let outcome =
        Scratch::with("a.txt", b" caf\xe9 \n\nend").run("cat a.txt").says(&["windows-1252"]);
    assert_eq!(Value::from(outcome.records()), expected);

    let damaged = ["déjà vu\n".as_bytes(), b"caf\xc3\n"].concat();
    Scratch::with("a.txt", damaged).run("cat a.txt").fails(&["line 2", "--encoding"]);
    let russian = Scratch::with("a.txt", b"\xef\xf0\xe8\xe2\xe5\xf2 \xec\xe8\xf0\n");
    russian.run("cat a.txt").fails(&["--encoding"]);
    assert_eq!(russian.cat("a.txt --encoding windows-1251"), json!([{"text": "привет мир"}]));
}

#[test]
fn a_file_that_is_one_object_says_how_else_to_read_it() {
    let rows = json!([{"text": "kite", "label": 0}, {"text": "seal", "label": null}]);
    let cases = [
        (
            r#"{"text": {"0": "kite", "1": "seal"}, "label": {"0": 0}}"#,
            "--format json-columns",
            rows.clone(),
        ),
        (r#"{"text": ["kite", "seal"], "label": [0, null]}"#, "--format json-columns", rows),
        (
            r#"{"a": {"x": 1, "y": 2}, "b": {"y": 3}}"#,
            "--format json-columns",
            json!([{"__key__": "x", "a": 1, "b": null}, {"__key__": "y", "a": 2, "b": 3}]),
        ),
        (
            "{\n\"9\": {\"q\": 1},\n\"8\": { },\n\"7\": 2}",
            "--format json-entries",
            json!([{"__key__": "9", "q": 1}, {"__key__": "8"}, {"__key__": "7", "value": 2}]),
        ),
        (
            r#"{"train": ["a", ["b"]], "test": ["c"]}"#,
            "--records-in train",
            json!([{"value": "a"}, {"value": ["b"]}]),
        ),
    ];
    for (content, flag, expected) in cases {
        let scratch = Scratch::with("a.json", content);
        assert_eq!(scratch.run("cat a.json").says(&["one object", flag]).records().len(), 1);
        assert_eq!(scratch.cat(&format!("a.json {flag}")), expected);
    }
    let scratch = Scratch::with("a.json", r#"{"a": [1, 2], "b": [3]}"#);
    scratch.run("cat a.json --format json-columns").fails(&["\"b\" has 1 values"]);
    assert_eq!(
        Scratch::with("a.json", r#"{"a": 1, "b": "x", "c": [2]}"#).run("cat a.json").stderr,
        ""
    );
}

#[test]
fn western_text_is_read_however_few_its_accents() {
    for word in ["5 µm", "25°C", "Zoë", "ÄÖÜ", "ação", "Guðmundur", "£5"] {
        let content = Vec::from_iter(format!("1,{word},x\n").repeat(30).chars().map(|c| c as u8));
        assert_eq!(Scratch::with("a.txt", content).cat("a.txt")[0]["text"], format!("1,{word},x"));
    }
    let japanese = Scratch::with(
        "a.txt",
        encoding_rs::SHIFT_JIS.encode("これは日本語の文です。今日は天気がいいですね。").0,
    );
    japanese.run("cat a.txt").fails(&["Shift_JIS", "--encoding"]);
    let broken = Scratch::with("a.txt", b"fine\n\x82\xa0\x81\n");
    broken.run("cat a.txt --encoding shift_jis").fails(&["line 2", "not valid", "--encoding"]);
}
