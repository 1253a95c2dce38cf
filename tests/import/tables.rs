//! CSV and TSV.

use serde_json::{Value, json};

use crate::{Scratch, gzip, utf16};

#[track_caller]
fn read(content: &str, flags: &str) -> Value {
    Scratch::with("a.csv", content).cat(&format!("a.csv {flags}"))
}

#[track_caller]
fn refused(content: &str, parts: &[&str]) {
    Scratch::with("a.csv", content).run("cat a.csv").fails(&["a.csv"]).says(parts);
}

#[test]
fn every_way_to_save_a_table_gives_the_same_records() {
    let expected = json!([
        {"name": "Zoë, \"Z\"", "code": "007", "mass": 1234.5, "legs": 4},
        {"name": "NA", "code": "12", "mass": null, "legs": null},
    ]);
    let plain = "name,code,mass,legs\n\"Zoë, \"\"Z\"\"\",007,1234.5,4\nNA,12,NA,\n";
    let european = "name;code;mass;legs\r\n\"Zoë, \"\"Z\"\"\";007;1234,5;4\r\nNA;12;NA;\r\n";
    let tabs = european.replace(';', "\t");
    let cases: Vec<Vec<u8>> = vec![
        plain.into(),
        gzip(plain),
        format!("\u{feff}{european}").into(),
        format!("sep=;\r\n{european}").into(),
        european.replace("1234,5", "1.234,5").into(),
        plain.replace("1234.5", "\"1,234.5\"").into(),
        plain.replace('\n', "\r").into(),
        plain.replace('\n', ",\n").into(),
        plain.replace('\n', "\n,,,\n\n").into(),
        plain.replace("\nNA,12", "\nname,code,mass,legs\nNA,12").into(),
        format!("Animals, by mass\n\n{plain}").into(),
        format!("Animals;;;\r\nExported;2024-01-02;;\r\n;;;\r\n{european}").into(),
        format!("# made by a script\n{plain}\x1a").into(),
        european.chars().map(|c| c as u8).collect(),
        utf16(&format!("\u{feff}{tabs}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{plain}"), u16::to_be_bytes),
    ];
    for content in cases {
        let shown = String::from_utf8_lossy(&content).into_owned();
        assert_eq!(Scratch::with("a.csv", content).cat("a.csv"), expected, "{shown}");
    }
}

#[test]
fn a_type_is_decided_over_the_whole_column_and_all_files() {
    let scratch = Scratch::with("a.csv", format!("a,b,c\n{}", "1,2,true\n".repeat(2000)));
    scratch.write("b.csv", "b,a,c\n2.5,one,FALSE\n");
    let records =
        scratch.run("cat a.csv b.csv").says(&["column \"a\" is text", "line 2"]).records();
    assert_eq!(records[0], json!({"a": "1", "b": 2.0, "c": true}));
    assert_eq!(records[2000], json!({"a": "one", "b": 2.5, "c": false}));
}

#[test]
fn what_only_looks_like_a_number_stays_text() {
    let cases = [
        ("+4420", "+331", json!("+4420")),
        ("123456789012345678901", "1", json!("123456789012345678901")),
        ("9007199254740993", "0.5", json!("9007199254740993")),
        ("9007199254740993", "-1", json!(9007199254740993u64)),
        ("12e345", "1", json!("12e345")),
        ("1e300", "1", json!(1e300)),
        ("1.2.3", "1.2", json!("1.2.3")),
        ("Nan", "Inf", json!("Nan")),
        ("nan", "1", json!("NaN")),
        ("NA", "NA", json!("NA")),
        ("", "x", json!("")),
        ("\u{2212}1.5e-3", ".5", json!(-0.0015)),
        ("1.234", "2.345", json!(1.234)),
    ];
    for (first, second, expected) in cases {
        assert_eq!(read(&format!("k,v\na,{first}\nb,{second}\n"), "")[0]["v"], expected);
    }
    assert_eq!(read("labels,score\n\"1,2\",0.5\n3,0.25\n", "")[0]["labels"], "1,2");
    assert_eq!(read("zip,n\n12345,1\n", "--text-column zip"), json!([{"zip": "12345", "n": 1}]));
}

#[test]
fn an_ambiguous_number_asks_for_the_decimal_mark() {
    let table = "item;price\na;1,234\nb;2,500\n";
    refused(table, &["line 2", "1,234", "--decimal"]);
    assert_eq!(read(table, "--decimal ,")[0]["price"], 1.234);
    assert_eq!(read(table, "--decimal .")[0]["price"], 1234);
    assert_eq!(read("a;b\n1.234;0,5\n", ""), json!([{"a": 1234, "b": 0.5}]));
}

#[test]
fn a_doubtful_header_asks_for_its_line() {
    let bare = "5.1,3.5,setosa\n4.9,3.0,setosa\n";
    refused(bare, &["line 1", "--header-line 0"]);
    assert_eq!(
        read(bare, "--header-line 0")[0],
        json!({"column_1": 5.1, "column_2": 3.5, "column_3": "setosa"})
    );
    let grouped = "Size,Price\nwidth,euros\n1,2\n3,4\n5,6\n";
    refused(grouped, &["lines 1 and 2", "--header-line"]);
    assert_eq!(read(grouped, "--header-line 2")[0], json!({"width": 1, "euros": 2}));
    refused("x\n1,5\n2,5\n", &["--header-line", "--delimiter"]);
    assert_eq!(read("x\n1,5\n", "--delimiter ;"), json!([{"x": 1.5}]));
    assert_eq!(read("land,2001,2002\nx,1,2\n", "")[0]["2002"], 2);
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    assert_eq!(read(",a\n0,x\n1,y\n", "")[1], json!({"column_1": 1, "a": "y"}));
    assert_eq!(read("a,a,a_2\nx,y,z\n", ""), json!([{"a": "x", "a_2_": "y", "a_2": "z"}]));
    assert_eq!(read("a, b\n1, x\n", ""), json!([{"a": 1, "b": "x"}]));
    assert_eq!(read("text\nhello\n\"a, b\"\n", ""), json!([{"text": "hello"}, {"text": "a, b"}]));
    assert!(
        Scratch::with("a.csv", "a,b\n").run("cat a.csv").says(&["no records"]).records().is_empty()
    );
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    let start = "id,text\r\n1,\"two\r\nlines\"\r\n\r\n2,x\r\n";
    assert_eq!(read(start, "")[0]["text"], "two\r\nlines");
    refused(&format!("{start}3\r\n4,y\r\n"), &["line 6", "--pad-rows", "--skip-line"]);
    refused(&format!("{start}3,a,b\r\n4,y\r\n"), &["line 6", "3 instead of 2"]);
    refused(&format!("{start}3,\"never closed\r\n4,y\r\n"), &["line 6", "quote"]);
    refused(&format!("{start}3,\"open\r\n4,\"y\"\r\n"), &["line 6", "line 7", "--quotes"]);
    assert_eq!(read(&format!("{start}3\r\n"), "--pad-rows")[2], json!({"id": 3, "text": ""}));

    let scratch = Scratch::with("a.csv", format!("{start}oops,a,b\r\n4,y\r\n"));
    scratch.run("pack a.csv -o a.bl --skip-bad").succeeds().says(&["line 6"]);
    assert_eq!(scratch.cat("a.bl")[2], json!({"id": 4, "text": "y"}));
}

#[test]
fn quotes_in_unquoted_tsv_are_kept() {
    let rows =
        format!("id\ttext\n{}2\t\"Hi,\" she said\n3\t\"open\n4\tend\n", "1\tplain\n".repeat(600));
    let records = Scratch::with("a.tsv", rows).run("cat a.tsv").says(&["ordinary"]).records();
    let texts = Vec::from_iter(records[600..].iter().map(|record| &record["text"]));
    assert_eq!(texts, ["\"Hi,\" she said", "\"open", "end"]);
}

#[test]
fn rows_of_units_and_totals_are_not_taken_for_records_unasked() {
    let table = "id,price\n,$\n1,2.5\n2,3.5\n3,4.5\nTotal,10.5\n";
    refused(table, &["--skip-line"]);
    Scratch::with("a.csv", table).run("cat a.csv --skip-line 6").fails(&["--skip-line 2"]);
    Scratch::with("a.csv", table).run("cat a.csv --skip-line 2").fails(&["--skip-line 6"]);
    assert_eq!(read(table, "--skip-line 2 --skip-line 6")[2], json!({"id": 3, "price": 4.5}));
    assert_eq!(read(table, "--header-line 1")[4], json!({"id": "Total", "price": "10.5"}));
}

#[test]
fn no_record_is_taken_for_a_header_or_an_empty_row() {
    assert_eq!(read("0,1\n0,1\n1,0\n", ""), json!([{"0": 0, "1": 1}, {"0": 1, "1": 0}]));
    assert_eq!(read("a,b\nab,\n", ""), json!([{"a": "ab", "b": ""}]));
    assert_eq!(read("x\n1\n\"\"\n\n2\n", ""), json!([{"x": 1}, {"x": null}, {"x": 2}]));
    assert_eq!(read("x,y\n\"\"\n\"\",\"\"\n1,2\n", ""), json!([{"x": 1, "y": 2}]));

    let bare = "ham,see you\nspam,win now\nham,on my way\nham,call me\n";
    refused(bare, &["line 1", "\"ham\"", "--header-line 0"]);
    assert_eq!(read(bare, "--header-line 0")[0]["column_2"], "see you");
    assert_eq!(read(bare, "--header-line 1")[0]["ham"], "spam");
    assert_eq!(read("word,kind\nword,x\nword,kind\n", ""), json!([{"word": "word", "kind": "x"}]));
    assert_eq!(read("Full,n\nFull,1\nFull,2\n", "")[1], json!({"Full": "Full", "n": 2}));
}

#[test]
fn a_flag_for_tables_is_not_ignored_on_other_formats() {
    let scratch = Scratch::with("a.txt", "a;b\n1;2\n");
    scratch.run("cat a.txt --delimiter ;").fails(&["--format csv"]);
    assert_eq!(scratch.cat("a.txt --delimiter ; --format csv"), json!([{"a": 1, "b": 2}]));
}

#[test]
fn a_header_that_is_a_guess_is_reported() {
    let guesses = [
        ("hello,bonjour\ncat,chat\n", "line 1 (\"hello\", \"bonjour\")"),
        ("first sentence\nsecond sentence\n", "line 1 (\"first sentence\")"),
        ("5.1,3.5\n", "line 1 (\"5.1\", \"3.5\")"),
        ("ann,NA\nbob,3\ncy,4\n", "line 1 (\"ann\", \"NA\")"),
        ("ann,nan\nbob,3\ncy,4\n", "line 1"),
        ("ann,true\nbob,false\ncy,false\n", "line 1"),
        ("ann,?,3\nbob,1,2\ncy,4,5\n", "line 1"),
        (",abc,?\n1,x,2\n3,y,4\n", "line 1"),
        ("0,1\n5,7\n", "line 1"),
        ("Scores\n\nname,score\nann,1\n", "line 3 (\"name\", \"score\")"),
    ];
    for (table, row) in guesses {
        let scratch = Scratch::with("a.csv", table);
        scratch.run("cat a.csv").succeeds().says(&["a.csv", row, "--header-line 0"]);
    }
    let scratch = Scratch::with("a.csv", guesses[0].0);
    scratch.write("b.csv", guesses[0].0);
    assert_eq!(scratch.run("cat a.csv b.csv").stderr.lines().count(), 1);
    for (flag, records) in [(0, 2), (1, 1)] {
        let outcome = scratch.run(&format!("cat a.csv --header-line {flag}"));
        assert_eq!((outcome.stderr.clone(), outcome.records().len()), (String::new(), records));
    }
    for evident in ["name,age\nann,3\n", "name,ok\nann,true\n", ",a,b\n0,x,1\n"] {
        assert_eq!(Scratch::with("a.csv", evident).run("cat a.csv").succeeds().stderr, "");
    }
}

#[test]
fn quotes_that_merge_whole_rows_are_reported() {
    let merged = "id,text,label\n1,\"Wait,0\n2,plain,1\n3,so\",0\n4,last,1\n";
    for (name, table) in [("a.csv", merged.to_owned()), ("a.tsv", merged.replace(',', "\t"))] {
        let scratch = Scratch::with(name, table);
        let outcome = scratch.run(&format!("cat {name}")).says(&["lines 2 to 4", "--quotes false"]);
        assert_eq!(outcome.records().len(), 2);
        assert_eq!(scratch.column(&format!("{name} --quotes false"), "id"), json!([1, 2, 3, 4]));
        assert_eq!(scratch.run(&format!("cat {name} --quotes true")).succeeds().stderr, "");
    }
    assert_eq!(Scratch::with("a.csv", "id,text\n1,\"two\nlines\"\n").run("cat a.csv").stderr, "");
}

#[test]
fn quotes_may_be_escaped_with_a_backslash() {
    let table = "id,text\n1,\"she said \\\"no\\\", then \\\\ left\"\n2,C:\\plain\n";
    refused(table, &["line 2", "--backslash-quotes"]);
    let expected =
        json!([{"id": 1, "text": "she said \"no\", then \\ left"}, {"id": 2, "text": "C:\\plain"}]);
    assert_eq!(read(table, "--backslash-quotes"), expected);
    let open = Scratch::with("a.csv", "id,text\n1,\"a\\\"\n2,\"b\"\n");
    open.run("cat a.csv --backslash-quotes").fails(&["line 2", "closing quote"]);
}

#[test]
fn a_table_without_a_header_gets_its_one_error() {
    let outcome = Scratch::with("a.csv", "0,0,0,0,1\n0,1,0,0,2\n1,0,0,0,3\n").run("cat a.csv");
    assert_eq!(outcome.fails(&["--header-line 0"]).stderr.lines().count(), 1);
    let outcome = Scratch::with("a.csv", "a,a,a\n1,2,3\n").run("cat a.csv");
    assert_eq!(outcome.says(&["\"a_2\", \"a_3\""]).stderr.lines().count(), 1);
}
