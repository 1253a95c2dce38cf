//! `--max-depth` counts the levels of the stored record, so every record can be read back.

use batchline::Dataset;
use batchline::list::{Codec, ListWriter};
use batchline::vision::ImageList;
use parquet::data_type::Int32Type;

use crate::Scratch;
use crate::archives::tar;
use crate::parquet::{column, file};

fn arrays(levels: usize) -> String {
    format!("{}{}", "[".repeat(levels), "]".repeat(levels))
}

fn coco(depth: usize) -> Vec<u8> {
    let annotation = format!(r#"{{"image_id": 1, "a": {}}}"#, arrays(depth - 3));
    format!(r#"{{"images": [{{"id": 1}}], "annotations": [{annotation}]}}"#).into()
}

/// Each repeated group is an array of maps, which is two levels.
fn parquet(depth: usize) -> Vec<u8> {
    let groups = (depth - 1) / 2;
    let leaf = if depth.is_multiple_of(2) { "repeated" } else { "optional" };
    let (open, close) = ("repeated group g {".repeat(groups), "}".repeat(groups));
    file(&format!("message m {{ {open} {leaf} int32 a; {close} }}"), None, |group| {
        column::<Int32Type>(group, &[1], &[groups as i16 + 1], &[0]);
    })
}

fn list(depth: usize) -> Vec<u8> {
    let scratch = Scratch::new();
    let mut list = ListWriter::<()>::create(scratch.path("a.bl"), Codec::MessagePack).unwrap();
    list.push_encoded(&[b"\x81\xa1a".repeat(depth), vec![1]].concat()).unwrap();
    list.finish().unwrap();
    scratch.read("a.bl")
}

fn check(name: &str, make: impl Fn(usize) -> Vec<u8> + Send) {
    let run = move || {
        let scratch = Scratch::with(name, make(500));
        let pack = format!("pack {name} -o out.bl --max-depth 500");
        scratch.run(&pack).succeeds();
        let read = scratch.run("cat out.bl").succeeds().stdout;
        assert_eq!(read.matches(['[', '{']).count(), 500);
        for depth in [501, 600] {
            scratch.write(name, make(depth));
            scratch.run(&pack).fails(&[name, "nested more than 500 deep"]);
        }
    };
    // The Parquet writer recurses.
    let thread = std::thread::Builder::new().stack_size(32 << 20);
    std::thread::scope(|scope| drop(thread.spawn_scoped(scope, run).unwrap()));
}

#[test]
fn in_json() {
    check("a.jsonl", |depth| format!("{{\"a\": {}}}", arrays(depth - 1)).into());
}

#[test]
fn in_coco() {
    check("a.json", coco);
}

#[test]
fn in_webdataset() {
    check("a.tar", |depth| tar(&[("a.json", arrays(depth - 1).as_bytes())]));
}

#[test]
fn an_image_is_found_beside_the_deepest_field() {
    let (json, png) = (arrays(499), crate::png());
    let scratch = Scratch::with("a.tar", tar(&[("a.json", json.as_bytes()), ("a.png", &png)]));
    scratch.run("pack a.tar -o a.bl").fails(&["--max-depth raises"]);
    scratch.run("pack a.tar -o a.bl --max-depth 500").succeeds();
    let images = ImageList::open(scratch.path("a.bl")).unwrap();
    assert_eq!(images.get(0).unwrap().encoded().unwrap()[..], png);
}

#[test]
fn in_parquet() {
    check("a.parquet", parquet);
}

#[test]
fn in_a_list() {
    check("a.bl", list);
}
