//! WebDataset.

use serde_json::json;

use crate::{Scratch, base64, gzip, png};

pub fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn members_become_fields_by_their_extensions() {
    let key = format!("v1.0/{}", "long".repeat(40));
    let names =
        ["cls", "seg.PNG", "txt.gz", "meta.json"].map(|extension| format!("{key}.{extension}"));
    let members: [(&str, &[u8]); 7] = [
        ("README", b"about"),
        (&names[0], b"7\n"),
        ("v1.0/._stray.cls", b"\0"),
        (&names[1], &png()),
        (&names[2], &gzip("héllo")),
        (&names[3], b"[1, {\"a\": null}]"),
        ("next.bin", &[0xff]),
    ];
    let outcome = Scratch::with("a.tgz", gzip(tar(&members))).run("cat a.tgz");
    let first = json!({
        "__key__": key, "cls": 7, "seg.png": base64(&png()), "txt": "héllo", "meta.json": [1, {"a": null}],
    });
    assert_eq!(
        outcome.says(&["passed over 2"]).records(),
        [first, json!({"__key__": "next", "bin": "/w=="})]
    );
}

#[test]
fn shards_are_read_in_order() {
    let scratch = Scratch::new();
    let shard = |n: u32| tar(&[(&format!("{n}.cls"), n.to_string().as_bytes())]);
    (9..=11).for_each(|n| scratch.write(format!("data/s-{n:03}.tar"), shard(n)));
    scratch.write("joined.tar", [shard(9), shard(10), shard(11)].concat());
    let expected =
        json!(Vec::from_iter((9..=11).map(|n| json!({"__key__": n.to_string(), "cls": n}))));
    for path in ["data/s-{009..011}.tar", "data", "joined.tar"] {
        assert_eq!(scratch.cat(path), expected, "{path}");
    }
    scratch.run("cat data/s-{009..012}.tar").fails(&["s-012.tar"]);
}

#[test]
fn faults_name_their_member() {
    let whole = tar(&[("a.cls", b"1"), ("a.txt", b"x"), ("b.cls", b"2"), ("b.txt", &[b'y'; 600])]);
    let cases = [
        (tar(&[("a.cls", b"cat")]), "a.cls: it does not hold an integer"),
        (tar(&[("a.json", b"{")]), "a.json: invalid JSON"),
        (tar(&[("a.jpg", b"")]), "a.jpg"),
        (tar(&[("a.txt", b"1"), ("a.txt.gz", &gzip("2"))]), "twice"),
        (tar(&[("a.cls", b"1"), ("b.cls", b"2"), ("a.txt", b"x")]), "--sort=name"),
        (tar(&[("a.txt.gz", &gzip([b'x'; 5000]))]), "--max-record-size"),
        (whole[..3072].to_vec(), "after member b.cls: the file is truncated"),
        (whole[..3700].to_vec(), "member b.txt: the file is truncated"),
    ];
    for (content, cause) in cases {
        Scratch::with("s.tar", content)
            .run("pack s.tar -o a.bl --max-record-size 4K")
            .fails(&["s.tar", cause]);
    }
    let scratch = Scratch::with("s.tar", &whole[..3072]);
    scratch.run("pack s.tar -o a.bl --skip-bad").succeeds().says(&["the rest of the file"]);
    assert_eq!(scratch.cat("a.bl"), json!([{"__key__": "a", "cls": 1, "txt": "x"}]));
}
