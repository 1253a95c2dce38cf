//! Image folders.

use batchline::vision::ImageFolder;
use image::ImageFormat::Jpeg;
use serde_json::json;

use crate::recorder::traced;
use crate::{Scratch, base64, picture, png, unbase64};

#[test]
fn a_folder_gives_names_labels_and_the_files_own_bytes() {
    let (scratch, jpeg) = (Scratch::new(), picture(200, 100, Jpeg));
    scratch.write("train/dog/deep/b.JPG", &jpeg);
    scratch.write("train/cat/a.png", png());
    for stray in ["train/.DS_Store", "train/cat/._a.png", "train/dog/Thumbs.db"] {
        scratch.write(stray, "stray");
    }
    scratch.run("pack train -o a.bl").succeeds().says(&["passed over 3"]);
    let expected = json!([
        {"name": "cat/a.png", "label": 0, "image": base64(&png())},
        {"name": "dog/deep/b.JPG", "label": 1, "image": base64(&jpeg)},
    ]);
    assert_eq!(scratch.cat("a.bl"), expected);
    assert_eq!(scratch.run("inspect a.bl --json").records()[0]["classes"], json!(["cat", "dog"]));
    assert_eq!(scratch.cat("train/cat")[0]["label"], json!(null));
    assert_eq!(scratch.cat("train/cat/a.png")[0]["name"], "a.png");

    // The seek index is all that checking adds, and packing a list again adds it too.
    scratch.run("pack train -o plain.bl --no-check-images").succeeds();
    assert!(scratch.read("plain.bl").len() < scratch.read("a.bl").len());
    scratch.run("pack plain.bl -o again.bl").succeeds();
    assert!(scratch.read("again.bl") == scratch.read("a.bl"));
}

#[test]
fn folders_share_their_class_numbers() {
    let scratch = Scratch::new();
    for name in ["a/cat/1.png", "a/owl/2.png", "b/dog/3.png", "b/owl/4.png"] {
        scratch.write(name, png());
    }
    let records = scratch.run("cat a b").records();
    assert_eq!(Vec::from_iter(records.iter().map(|record| &record["label"])), [0, 2, 1, 2]);
}

#[test]
fn a_bad_image_is_named_by_pack_and_by_verify() {
    let (scratch, jpeg) = (Scratch::new(), picture(200, 100, Jpeg));
    scratch.write("d/cut.jpg", &jpeg[..jpeg.len() / 2]);
    scratch.write("d/empty.png", "");
    scratch.write("d/good.jpg", &jpeg);
    scratch.run("pack d -o a.bl").fails(&["cut.jpg"]);
    scratch.run("pack d -o a.bl --skip-bad").succeeds().says(&["cut.jpg", "empty.png"]);
    scratch.run("verify a.bl").succeeds();
    let listed = scratch.run("verify d").fails(&["2 faults in 3 records"]).stdout;
    assert!(listed.contains("cut.jpg") && listed.contains("empty.png"), "{listed}");
    scratch.run("pack d -o a.bl --no-check-images").succeeds();
    for (path, indices) in [("a.bl", json!([0, 1])), ("d", json!([null, null]))] {
        let report = scratch.run(&format!("verify {path} --json")).fails(&["2 faults"]).stdout;
        let bad = &serde_json::from_str::<serde_json::Value>(&report).unwrap()["bad"];
        assert_eq!(json!([bad[0]["index"], bad[1]["index"]]), indices);
    }
    scratch.run("pack d/good.jpg -o a.bl --max-pixels 19999").fails(&["good.jpg", "pixels"]);
    scratch.run("pack d -o d/good.jpg").fails(&["is an input"]);
}

#[test]
fn max_side_shrinks_only_what_is_larger() {
    let scratch = Scratch::with(
        "s.tar",
        crate::archives::tar(&[
            ("a.jpg", &picture(200, 100, Jpeg)),
            ("a.txt", b"after the image"),
            ("b.png", &png()),
        ]),
    );
    scratch.run("pack s.tar -o a.bl --max-side 50").succeeds();
    let records = scratch.cat("a.bl");
    let shrunk = image::load_from_memory(&unbase64(&records[0]["jpg"])).unwrap();
    assert_eq!((shrunk.width(), shrunk.height()), (50, 25));
    assert_eq!(records[0]["txt"], "after the image");
    assert_eq!(records[1]["png"], base64(&png()));
}

fn with_unread_pictures() -> Scratch {
    let scratch = Scratch::with("d/cat/a.png", png());
    for name in ["d/cat/b.tif", "d/dog/c.TIF", "d/dog/d.ppm", "d/dog/._c.tif", "d/dog/e.xml"] {
        scratch.write(name, "unread");
    }
    scratch
}

#[test]
fn pictures_of_other_kinds_are_counted_by_kind() {
    let scratch = with_unread_pictures();
    let kinds = "3 pictures of kinds that are not read (1 .ppm, 2 .tif)";
    scratch.run("pack d -o a.bl").succeeds().says(&[kinds, "passed over 2 entries"]);
    for flags in ["", "--format images"] {
        scratch.run(&format!("pack d/dog -o a.bl {flags}")).fails(&["1 .ppm, 1 .tif", "convert"]);
    }
    scratch.run("cat d/dog/d.ppm").fails(&["picture", "convert"]);

    // Their captions are not the dataset.
    scratch.write("d/dog/metadata.jsonl", "{\"file_name\": \"d.ppm\"}");
    scratch.run("cat d/dog").fails(&["1 .ppm, 1 .tif", "--format jsonl"]);
    assert_eq!(scratch.cat("d/dog --format jsonl"), json!([{"file_name": "d.ppm"}]));
}

#[test]
fn a_folder_read_in_place_warns_of_pictures_of_other_kinds() {
    let scratch = with_unread_pictures();
    let (folder, log) = traced(|| ImageFolder::open(scratch.path("d")).unwrap());
    assert!(log.contains("3 pictures") && log.contains("1 .ppm, 2 .tif"), "{log}");
    assert!(log.contains("WARN"), "{log}");
    assert_eq!(folder.passed_over(), 5);
    let error = ImageFolder::open(scratch.path("d/dog")).unwrap_err().to_string();
    assert!(error.contains("1 .ppm, 1 .tif"), "{error}");
}

#[cfg(unix)]
#[test]
fn a_class_folder_that_is_not_mounted_is_reported() {
    let scratch = Scratch::with("d/cat/a.png", png());
    std::os::unix::fs::symlink(scratch.path("nowhere"), scratch.path("d/dog")).unwrap();
    scratch.run("pack d -o a.bl").succeeds().says(&["\"dog\"", "leads nowhere"]);
}
