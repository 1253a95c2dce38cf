//! Images at the command line, and in packed lists.

#![cfg(feature = "cli")]

use std::path::Path;
use std::process::Command;

use batchline::list::{Codec, ListWriter};
use batchline::vision::{Decoder, ImageList, Images, Picture};
use batchline::{Dataset, KeyedRng, SerializedList};
use serde_json::Value;
use tempfile::TempDir;

use crate::common;
use crate::support::*;

/// Runs the program in `folder`; gives its stdout, or its stderr if it exits with 1.
fn batchline(folder: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_batchline"));
    let output = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.code() {
        Some(0) => Ok(text(output.stdout)),
        Some(1) => Err(text(output.stderr)),
        other => panic!("{arguments}: {other:?}: {}", text(output.stderr)),
    }
}

fn photos() -> TempDir {
    let root = TempDir::new().unwrap();
    for (at, (name, file, _)) in jpegs().into_iter().enumerate() {
        let file = with_orientation(&file, 1 + (at as u8 + 5) % 8);
        write_file(root.path(), format!("photos/{}/{name}", at / 7), &file);
    }
    root
}

fn read_picture(path: impl AsRef<Path>) -> Picture {
    Decoder::new().decode(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn packing_changes_no_delivered_byte() {
    let (_watchdog, root) = (common::watchdog(), photos());
    batchline(root.path(), "pack photos -o photos.bl").unwrap();
    batchline(root.path(), "verify photos.bl").unwrap();
    let checksum = |what: &str| {
        let arguments =
            format!("bench {what} --size 16 --batch-size 7 --samples 63 --checksum --json");
        let report: Value =
            serde_json::from_str(&batchline(root.path(), &arguments).unwrap()).unwrap();
        assert_eq!((&report["workload"], &report["samples"]), (&"images".into(), &63.into()));
        report["checksum"].clone()
    };
    let expected = checksum("photos --index-memory 0 --workers 1");
    assert_eq!(
        [checksum("photos --workers 3 --index-memory 1G --layout nchw"), checksum("photos.bl")],
        [expected.clone(), expected.clone()]
    );
    assert_ne!(checksum("photos.bl --output f32"), expected);
    assert_ne!(checksum("photos.bl --layout nhwc"), expected);
    assert_ne!(checksum("photos.bl --seed 1"), expected);
}

#[test]
fn bench_finds_the_images_in_shards() {
    let (_watchdog, root) = (common::watchdog(), TempDir::new().unwrap());
    for (shard, member, bytes) in [
        ("shards/0.tar", "a.jpg", fixture("420.jpg")),
        ("shards/1.tar", "b.jpg", fixture("444.jpg")),
        ("words.tar", "a.txt", b"no image".to_vec()),
    ] {
        let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_ustar());
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, member, &bytes[..]).unwrap();
        write_file(root.path(), shard, &archive.into_inner().unwrap());
    }
    for input in ["shards/0.tar", "shards/{0..1}.tar", "shards", "words.tar"] {
        let arguments = format!("bench {input} --size 8 --batch-size 1 --samples 2 --json");
        let report: Value =
            serde_json::from_str(&batchline(root.path(), &arguments).unwrap()).unwrap();
        assert_eq!(report["workload"], if input == "words.tar" { "records" } else { "images" });
    }
}

#[test]
fn bench_generates_its_own_photos() {
    let _watchdog = common::watchdog();
    let report = batchline(Path::new("."), "bench --samples 4 --batch-size 2 --json").unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((&report["workload"], &report["samples"]), (&"images".into(), &4.into()));
}

#[test]
fn bench_delivers_other_bytes_for_each_element_type() {
    let (_watchdog, root) = (common::watchdog(), photos());
    let checksums = ["u8", "f32", "bf16", "f16"].map(|output| {
        let command = format!(
            "bench photos --samples 4 --batch-size 2 --size 8 --checksum --json --output {output}"
        );
        let report = batchline(root.path(), &command).unwrap();
        serde_json::from_str::<Value>(&report).unwrap()["checksum"].to_string()
    });
    assert_eq!(std::collections::HashSet::from(checksums).len(), 4);
}

#[test]
fn preview_draws_one_image_or_a_sheet() {
    let (_watchdog, root) = (common::watchdog(), photos());
    let root = root.path();
    let first = read_picture(root.join("photos/0/410.jpg"));
    assert_eq!((first.width(), first.height()), (53, 67));
    batchline(root, "pack photos -o photos.bl").unwrap();
    for input in ["photos", "photos.bl", "photos/0/410.jpg"] {
        batchline(root, &format!("preview {input} -o out.png --plain")).unwrap();
        assert_eq!(read_picture(root.join("out.png")), first, "{input}");
    }
    batchline(root, "preview photos -o out.png --plain --ignore-orientation").unwrap();
    assert_eq!(read_picture(root.join("out.png")), read_picture(fixture_path("410.jpg")));

    batchline(root, "preview photos/0/410.jpg -o out.png --eval --size 28").unwrap();
    let expected = first.resize(32, 40).unwrap().crop(2, 6, 28, 28).unwrap();
    assert_eq!(read_picture(root.join("out.png")).crop(40, 8, 28, 28).unwrap(), expected);
    batchline(root, "preview photos.bl -o out.png --size 20").unwrap();
    let sheet = read_picture(root.join("out.png"));
    assert_eq!((sheet.width(), sheet.height()), (3 * 60, 6 * 36));

    assert!(batchline(root, "preview out.png -o ./out.png").unwrap_err().contains("is the input"));
    write_file(root, "photos/0/410.jpg", &fixture("410.jpg")[..700]);
    let error = batchline(root, "preview photos -o out.png --plain").unwrap_err();
    assert!(error.contains("410.jpg") && error.contains("truncated"), "{error}");
    assert_eq!(read_picture(root.join("out.png")), sheet);
}

/// The fixture was packed by the first release, from three of the JPEGs beside it.
#[test]
fn a_list_of_the_first_release_keeps_its_photos_and_indexes() {
    let path = fixture_path("photos-v1.bl");
    SerializedList::<()>::open(&path).unwrap().verify().unwrap();
    batchline(&fixture_path(""), "verify photos-v1.bl").unwrap();
    let (list, images) = (ImageList::open(&path).unwrap(), Images::train(8));
    assert_eq!(list.classes(), ["colour", "grey"]);
    assert_eq!(list.len(), 3);
    let stored = std::fs::read(&path).unwrap();
    for (index, (name, label)) in (0..).zip([("420.jpg", 0), ("restart-3.jpg", 0), ("grey.jpg", 1)])
    {
        let (sample, file) = (list.get(index).unwrap(), fixture(name));
        assert_eq!((&sample.encoded().unwrap()[..], sample.label()), (&file[..], Some(label)));
        let seek_index = Decoder::new().seek_index(&file).unwrap().unwrap();
        assert!(stored.windows(seek_index.len()).any(|window| window == seek_index), "{name}");
        let (mut packed, mut plain) = ([0; 192], [0; 192]);
        images.write(&sample, &mut KeyedRng::new(index), &mut packed).unwrap();
        images.write(&file.into(), &mut KeyedRng::new(index), &mut plain).unwrap();
        assert_eq!(packed, plain);
    }
}

#[test]
fn bench_and_preview_need_no_integer_labels() {
    #[derive(serde::Serialize)]
    struct Record {
        image: batchline::Bytes,
        label: &'static str,
    }
    let (_watchdog, root) = (common::watchdog(), TempDir::new().unwrap());
    let mut list = ListWriter::create(root.path().join("a.bl"), Codec::MessagePack).unwrap();
    list.push(&Record { image: fixture("420.jpg").into(), label: "cat" }).unwrap();
    list.finish().unwrap();
    batchline(root.path(), "preview a.bl -o out.png --size 8").unwrap();
    let report = batchline(root.path(), "bench a.bl --size 8 --batch-size 1 --samples 1 --json");
    assert_eq!(serde_json::from_str::<Value>(&report.unwrap()).unwrap()["workload"], "images");
}

#[test]
fn bench_and_preview_say_where_the_flags_for_reading_go() {
    let (_watchdog, root) = (common::watchdog(), TempDir::new().unwrap());
    write_file(root.path(), "a.csv", b"a,b,c\n1,2,3\n4,5,6\n7,8\n");
    for command in ["bench a.csv", "preview a.csv -o out.png"] {
        let error = batchline(root.path(), command).unwrap_err();
        assert!(error.contains("--pad-rows") && error.contains("`batchline pack`"), "{error}");
    }
}

#[test]
fn packed_images_are_checked_and_can_be_read_by_position() {
    let _watchdog = common::watchdog();
    let root = photos();
    batchline(root.path(), "pack photos -o a.bl").unwrap();
    let bench = |flags: &str| {
        let report =
            batchline(root.path(), &format!("bench {flags} --samples 20 --checksum --json"));
        report.map(|report| serde_json::from_str::<Value>(&report).unwrap()["checksum"].to_string())
    };
    for what in ["a.bl --size 8", "a.bl --workload records", "--workload tokens"] {
        let mapped = bench(what).unwrap();
        assert_eq!(bench(&format!("{what} --positioned-reads")).unwrap(), mapped);
    }

    // A letter of the first image's name, which no decoder would miss.
    let path = root.path().join("a.bl");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[64 + 8] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    assert!(bench("a.bl --size 8").unwrap_err().contains("a.bl: record 0"));
    bench("a.bl --size 8 --no-check-records").unwrap();
    let list = ImageList::open(&path).unwrap();
    assert!(list.label(0).is_err() && list.clone().check_records(false).get(0).is_ok());

    let list = list.positioned_reads(true);
    std::fs::File::create(&path).unwrap();
    assert!(list.get(1).unwrap_err().to_string().contains("truncated"));
    assert_eq!(list.name(1), None);
}

#[test]
fn every_recipe_can_be_measured_and_looked_at() {
    let (_watchdog, root) = (common::watchdog(), photos());
    for name in
        ["resnet-v2", "deit", "cifar", "simclr", "dino", "clip", "segmentation", "detection"]
    {
        let checksum = |workers| {
            let line = format!(
                "bench photos --recipe {name} --size 16 --batch-size 4 --samples 8 --workers {workers} --checksum --json"
            );
            serde_json::from_str::<Value>(&batchline(root.path(), &line).unwrap()).unwrap()["checksum"].take()
        };
        assert!(checksum(1).is_string() && checksum(1) == checksum(3));
        let steps = batchline(
            root.path(),
            &format!("preview photos --recipe {name} --size 16 --batch-size 2 -o a.png"),
        )
        .unwrap();
        assert!(
            steps.contains("normalize") && read_picture(root.path().join("a.png")).width() > 32
        );
    }
    assert!(
        batchline(root.path(), "bench photos --recipe deit --output u8")
            .unwrap_err()
            .contains("floats")
    );
    assert!(
        batchline(root.path(), "preview photos --recipe vit -o a.png")
            .unwrap_err()
            .contains("deit")
    );
}

#[test]
fn a_preview_draws_boxes_and_masks() {
    let (root, black) = (TempDir::new().unwrap(), painted(32, 32, |_, _| [0; 3]));
    write_file(root.path(), "d/a.png", &encode(&black, image::ImageFormat::Png));
    let coco = r#"{"images":[{"id":1,"file_name":"a.png"}],"categories":[{"id":1,"name":"a"}],"annotations":[{"image_id":1,"category_id":1,"bbox":[4,4,10,10]}]}"#;
    write_file(root.path(), "coco.json", coco.as_bytes());
    let count = |line: &str, color: [u8; 3]| {
        batchline(root.path(), &format!("preview {line} --eval -o a.png")).unwrap();
        read_picture(root.path().join("a.png"))
            .pixels()
            .chunks(3)
            .filter(|pixel| **pixel == color)
            .count()
    };
    assert_eq!(count("coco.json --images d --recipe detection --size 32", [255, 60, 60]), 40);
    image::GrayImage::from_fn(32, 32, |x, _| [u8::from(x < 8)].into())
        .save(root.path().join("d/m.png"))
        .unwrap();
    write_file(root.path(), "d/metadata.csv", b"file_name,mask_file_name\na.png,m.png\n");
    assert_eq!(count("d --recipe segmentation --size 30", [30, 110, 30]), 8 * 32);
}
