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

#[test]
fn folders_of_pictures_and_inner_archives_are_classes() {
    let png = png();
    let folders = tar(&[
        ("t/LICENSE.txt", b"x"),
        ("t/owl/0.png", &png),
        ("t/cat/deep/1.png", &png),
        ("t/owl/2.png", &png),
    ]);
    let inner = |names: [&str; 2]| tar(&names.map(|name| (name, &png[..])));
    let nested = tar(&[
        ("n/owl.tar", &inner(["0.png", "1.png"])),
        ("n/cat.tar", &inner(["0.png", "1.png"])),
    ]);
    for (archive, labels) in [(folders, json!([1, 0, 1])), (nested, json!([1, 1, 0, 0]))] {
        for (name, content) in [("a.tar.gz", gzip(&archive)), ("a.tar", archive)] {
            let scratch = Scratch::with(name, content);
            assert_eq!(scratch.column(name, "label"), labels);
            assert_eq!(scratch.classes(name), json!(["cat", "owl"]));
            scratch
                .run(&format!("verify {name}"))
                .succeeds()
                .says(&["classes", "--format webdataset"]);
            assert_eq!(scratch.classes(&format!("{name} --format webdataset")), json!(null));
        }
    }
    let scratch = Scratch::with(
        "0.tar",
        tar(&[("t/cat/0.png", &png), ("t/dog/1.png", &png), ("t/notes.csv", b"")]),
    );
    scratch.write("1.tar", tar(&[("t/owl/2.png", &png)]));
    assert_eq!(scratch.column("0.tar 1.tar", "label"), json!([0, 1, 2]));
    scratch.run("cat 0.tar").says(&["t/notes.csv"]);
}

#[test]
fn shards_with_folders_in_their_keys_get_no_labels() {
    let png = png();
    let shard = tar(&[("a/0.png", &png), ("a/0.cls", b"5"), ("b/1.png", &png), ("b/1.cls", b"6")]);
    let scratch = Scratch::with("a.tar", &shard);
    scratch.write("nested.tar", tar(&[("x.tar", &shard), ("y.tar", &shard)]));
    scratch.write("sources.tar", tar(&[("x.tar", &tar(&[("a.tex", b"")]))]));
    scratch.write("0.tar", tar(&[("00000/0.png", &png)]));
    scratch.write("1.tar", tar(&[("00001/0.png", &png)]));
    assert_eq!(scratch.column("a.tar 0.tar 1.tar", "label"), json!([null, null, null, null]));
    assert_eq!(scratch.column("nested.tar", "cls"), json!([5, 6, 5, 6]));
    assert_eq!(scratch.column("nested.tar", "label")[0], json!(null));
    assert!(scratch.cat("sources.tar")[0]["tar"].is_string());
}

#[test]
fn the_conventions_of_webdataset_hold() {
    let members: [(&str, &[u8]); 7] = [
        ("__meta__/info.json", b"{}"),
        ("a.txt", b"x"),
        ("a.cls", b"0"),
        ("b.txt", b"y"),
        ("b.cls", b"1"),
        ("a.cls", b"2"),
        ("a.txt", b"z"),
    ];
    let scratch = Scratch::with("a.tar", tar(&members));
    assert_eq!(scratch.column("a.tar", "cls"), json!([0, 1, 2]));
    scratch.run("verify a.tar").succeeds().says(&["\"a\" comes again", "__meta__/info.json"]);

    scratch.write(
        "dots.tar",
        tar(&[("clip 2.0.txt", b"x"), ("clip 2.1.txt", b"y"), ("other.txt", b"z")]),
    );
    assert_eq!(scratch.run("cat dots.tar").says(&["first dot", "clip 2.0.txt"]).records().len(), 2);
    scratch.write(
        "parts.tar",
        tar(&[("0.a.txt", b"x"), ("0.b.txt", b"y"), ("1.a.txt", b"x"), ("1.b.txt", b"y")]),
    );
    assert_eq!(scratch.run("cat parts.tar").succeeds().stderr, "");
}

#[test]
fn a_member_without_its_partner_fails_verify() {
    let (png, jpeg) = (png(), crate::picture(8, 8, image::ImageFormat::Jpeg));
    let members: [(&str, &[u8]); 6] = [
        ("0.jpg", &jpeg),
        ("0.cls", b"0"),
        ("1.png", &png),
        ("2.cls", b"1"),
        ("3.png", &png),
        ("3.cls", b"1"),
    ];
    let scratch = Scratch::with("a.tar", tar(&members));
    let lacks = ["key 1 lacks `cls`", "key 2 lacks `jpg`"];
    scratch.run("verify a.tar").fails(&lacks).says(&["2 faults in 4 records"]);
    scratch.run("pack a.tar -o a.bl").succeeds().says(&lacks);
    scratch.run("verify a.bl").fails(&["1 of 4 records have no image", "record 2"]);
}

#[test]
fn class_folders_survive_dots_in_names_and_files_about_them() {
    let png = png();
    let members: [(&str, &[u8]); 5] = [
        ("pets/cat/cat.0.png", &png),
        ("pets/cat/cat.1.png", &png),
        ("pets/dog/dog.0.png", &png),
        ("pets/meta/train.json", b"{}"),
        ("pets/meta/train.txt", b"x"),
    ];
    let scratch = Scratch::with("a.tar", tar(&members));
    assert_eq!(scratch.column("a.tar", "label"), json!([0, 0, 1]));
    scratch.write(
        "b.tar",
        tar(&[
            ("a/x.left.png", &png),
            ("a/x.right.png", &png),
            ("b/y.left.png", &png),
            ("b/y.right.png", &png),
        ]),
    );
    assert_eq!(scratch.column("b.tar", "__key__"), json!(["a/x", "b/y"]));
}

#[test]
fn imagenets_inner_archives_are_classes_when_unpacked_too() {
    let scratch = Scratch::new();
    for name in ["in/n02000000", "in/n01000000", "other/a", "other/b"] {
        scratch.write(format!("{name}.tar"), tar(&[("1.png", &png()), ("2.png", &png())]));
    }
    assert_eq!(scratch.column("in", "label"), json!([0, 0, 1, 1]));
    assert_eq!(scratch.classes("in"), json!(["n01000000", "n02000000"]));
    scratch.run("cat other").succeeds().says(&["the pictures have no labels"]);
}

#[test]
fn img2datasets_tar_files_are_read_and_its_failed_downloads_can_be_left_out() {
    let scratch =
        Scratch::with("d/00000.tar", tar(&[("a.png", &png()), ("a.txt", b"x"), ("b.txt", b"y")]));
    scratch.write("d/00000.parquet", crate::parquet::nested());
    assert_eq!(scratch.column("d", "txt"), json!(["x", "y"]));
    scratch.run("pack d --image-field png --skip-bad -o a.bl").succeeds();
    assert_eq!(scratch.column("a.bl", "txt"), json!(["x"]));
}
