//! Where the labels and captions of an image folder come from.

use batchline::Dataset;
use batchline::vision::ImageFolder;
use serde_json::json;

use crate::recorder::traced;
use crate::{Scratch, base64, picture, png};

fn with_images(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    names.iter().for_each(|name| scratch.write(name, png()));
    scratch
}

fn labels(folder: &ImageFolder) -> Vec<Option<i64>> {
    (0..folder.len()).map(|index| folder.get(index).unwrap().label()).collect()
}

#[test]
fn doubtful_classes_are_reported_by_the_commands_and_in_place() {
    let cases: [(&[&str], &str); 5] = [
        (&["d/photos/cat/a.png", "d/photos/dog/b.png"], "one class, \"photos\""),
        (&["d/0/a.png", "d/1/a.png", "d/10/a.png", "d/2/a.png"], "\"10\" is label 2"),
        (
            &["d/__pycache__/a.pyc", "d/cat/a.png", "d/dog/a.png"],
            "\"__pycache__\" is taken as class 0",
        ),
        (
            &["d/annotations/a.dat", "d/cat/a.png", "d/dog/a.png"],
            "shifts the labels after it: \"annotations\"",
        ),
        (
            &["d/cat/a.png", "d/dog/a.png", "d/truth.csv", "d/README.txt"],
            "did not read \"truth.csv\", which",
        ),
    ];
    for (names, note) in cases {
        let scratch = with_images(names);
        scratch.run("cat d").succeeds().says(&[note]);
        let (_, log) = traced(|| ImageFolder::open(scratch.path("d")).unwrap());
        assert!(log.contains(note), "{log}");
    }
    assert_eq!(with_images(&["d/0/a.png", "d/1/a.png"]).run("cat d").stderr, "");
}

#[test]
fn a_file_of_labels_is_read_however_it_is_written() {
    let scratch = with_images(&["val/images/1.png", "val/images/2.png", "val/images/3.png"]);
    let named = [
        ("val/a.txt", "1.png\towl\t0\t9\n3.png\towl\t0\t9\n2.png\tcat\t0\t9\n"),
        ("a.csv", "id,breed\n1,owl\n2,cat\n3,owl\n"),
        (
            "a.csv",
            "size,Target,path\n3,owl,val\\images\\1.png\n2,cat,./images/2.png\n2,owl,images/3\n",
        ),
        (
            "a.jsonl",
            "{\"f\":\"1.png\",\"c\":\"owl\"}\n{\"f\":\"2.png\",\"c\":\"cat\"}\n{\"f\":\"3.png\",\"c\":\"owl\"}",
        ),
    ];
    let numbered = [
        ("a.txt", "images/1.png 7\nimages/2.png 2\nimages/3.png 7\n"),
        ("a.csv", "label,id\n7,1\n2,2\n7,3\n"),
    ];
    for (files, expected, classes) in
        [(&named[..], [1, 0, 1], json!(["cat", "owl"])), (&numbered, [7, 2, 7], json!(null))]
    {
        for (name, content) in files {
            scratch.write(name, content);
            let arguments = format!("val --labels {name}");
            assert_eq!(scratch.column(&arguments, "label"), json!(expected), "{content}");
            assert_eq!(scratch.classes(&arguments), classes);
            let folder = ImageFolder::options()
                .labels(scratch.path(name))
                .open(scratch.path("val"))
                .unwrap();
            assert_eq!(labels(&folder), expected.map(Some));
            assert_eq!(folder.classes().len(), classes.as_array().map_or(0, Vec::len));
        }
    }
    assert_eq!(scratch.run("verify val --labels val/a.txt").succeeds().stderr, "");
    assert_eq!(scratch.cat("val --labels val/a.txt")[0]["column_4"], 9);
    scratch.run("pack val --labels a.csv -o a.csv").fails(&["is an input"]);
}

#[test]
fn labels_that_do_not_fit_the_folder_are_named() {
    let scratch = with_images(&["d/x/a.png", "d/y/a.png", "d/y/b.png"]);
    let cases: [(&str, &[&str]); 4] = [
        ("a.png,1\nb.png,2\n", &["\"a.png\" could be several"]),
        ("id,kind\nq,1\n", &["no column has the name of an image", "\"kind\""]),
        ("id,age,sex\nb,1,2\n", &["`label`", "\"sex\""]),
        (
            "x/a.png,1\nb.png,2\nother/y/a.png,3\n",
            &["no row for \"y/a.png\"", "\"other/y/a.png\" are left out"],
        ),
    ];
    for (content, parts) in cases {
        scratch.write("l.csv", content);
        scratch.run("verify d --labels l.csv").fails(parts);
    }
    assert_eq!(scratch.column("d --labels l.csv", "label"), json!([1, null, 2]));
    scratch.run("cat l.csv --labels l.csv").fails(&["folders of images"]);
}

#[test]
fn hugging_faces_metadata_gives_labels_and_columns() {
    let scratch = with_images(&["d/images/0.png", "d/images/1.png"]);
    scratch.write(
        "d/metadata.csv",
        "file_name,label,name,text\nimages/1.png,0,B,two\nimages/0.png,2,A,one\n",
    );
    let first = json!({"name": "images/0.png", "label": 2, "image": base64(&png()), "metadata_name": "A", "text": "one"});
    let outcome = scratch.run("cat d");
    assert_eq!((outcome.stderr.clone(), outcome.records().remove(0)), (String::new(), first));
    let (folder, log) = traced(|| ImageFolder::open(scratch.path("d")).unwrap());
    assert!(log.contains("metadata.csv") && log.contains("labels(FILE)"), "{log}");
    assert_eq!(labels(&folder), [Some(0); 2]);

    // Each folder has its own, without labels, and one image has two captions.
    let scratch = with_images(&["d/cat/0.png", "d/dog/0.png"]);
    let row = |text: &str| json!({"file_name": "0.png", "text": text}).to_string() + "\n";
    scratch.write("d/cat/metadata.jsonl", row("a") + &row("b"));
    scratch.write("d/dog/metadata.jsonl", row("c"));
    assert_eq!(scratch.column("d", "text"), json!(["a", "b", "c"]));
    assert_eq!(scratch.column("d", "label"), json!([0, 0, 1]));
    scratch.write("d/dog/metadata.jsonl", "{\"source\": \"web\"}");
    scratch
        .run("cat d")
        .succeeds()
        .says(&["did not read \"dog/metadata.jsonl\"", "several rows name \"cat/0.png\""]);
}

#[test]
fn captions_beside_the_pictures_are_fields_and_shards_are_no_classes() {
    let scratch = with_images(&["d/00000/0.png", "d/00000/1.png", "d/00001/2.png"]);
    let before = ImageFolder::open(scratch.path("d")).unwrap();
    for key in ["00000/0", "00000/1", "00001/2"] {
        scratch.write(format!("d/{key}.txt"), format!("about {key}"));
        scratch.write(format!("d/{key}.json"), "{\"width\": 3}");
    }
    scratch.write("d/00000.parquet", crate::parquet::nested());
    let last = json!({"name": "00001/2.png", "label": null, "image": base64(&png()), "txt": "about 00001/2", "json": {"width": 3}});
    assert_eq!(scratch.run("cat d").says(&["shards", "00000.parquet"]).records()[2], last);
    assert_eq!(scratch.classes("d"), json!(null));
    let folder = ImageFolder::open(scratch.path("d")).unwrap();
    assert_eq!((labels(&folder), folder.classes().len()), (vec![None; 3], 0));
    assert_eq!((labels(&before)[2], before.fingerprint()), (Some(1), folder.fingerprint()));

    std::fs::rename(scratch.path("d/00000/1.txt"), scratch.path("d/00000/5.txt")).unwrap();
    scratch.run("verify d").fails(&["no .txt file is beside \"00000/1.png\"", "00000/5.txt"]);
    assert_eq!(scratch.cat("d")[1]["txt"], json!(null));
}

#[test]
fn tiff_files_are_taken_by_the_commands_and_on_request() {
    let scratch = with_images(&["d/cat/a.png", "d/dog/b.png"]);
    let before = ImageFolder::open(scratch.path("d")).unwrap().fingerprint();
    scratch.write("d/dog/c.tif", picture(3, 2, image::ImageFormat::Tiff));
    image::Rgb32FImage::new(2, 2).save(scratch.path("d/dog/floats.tiff")).unwrap();
    scratch.run("pack d -o a.bl").succeeds().says(&["1 .tiff", "8 or 16 bits"]);
    assert_eq!(scratch.column("a.bl", "label"), json!([0, 1, 1]));

    let (folder, log) = traced(|| ImageFolder::open(scratch.path("d")).unwrap());
    assert!(folder.fingerprint() == before && log.contains("tiff(true)"), "{log}");
    let folder = ImageFolder::options().tiff(true).open(scratch.path("d")).unwrap();
    let decode = |index| folder.get(index).unwrap().decode(&Default::default()).unwrap();
    assert_eq!((folder.len(), decode(2)), (3, decode(0)));
}

#[test]
fn file_names_count_for_more_than_the_numbers_of_rows() {
    let scratch = with_images(&["d/1.png", "d/2.png"]);
    scratch.write("l.csv", "id,file,label\n1,2.png,cat\n2,1.png,dog\n");
    assert_eq!(scratch.column("d --labels l.csv", "label"), json!([1, 0]));
    scratch.write("l.csv", "row,id,label\n1,2,cat\n2,1,dog\n");
    scratch
        .run("cat d --labels l.csv")
        .succeeds()
        .says(&["\"row\" is taken for the images' names, and not \"id\""]);
}

#[test]
fn a_class_may_have_spaces_in_its_name() {
    let scratch = with_images(&["d/0.png", "d/1.png", "d/2.png"]);
    scratch.write("l.txt", "0 Boeing 707\n1 A320\n2 Boeing 747\n");
    assert_eq!(scratch.classes("d --labels l.txt"), json!(["A320", "Boeing 707", "Boeing 747"]));
    scratch.write("l.txt", "0 5 1\n1 6 1\n2 5 0\n");
    assert_eq!(scratch.column("d --labels l.txt", "label"), json!([5, 6, 5]));
}

#[test]
fn labels_that_are_no_plain_classes_are_told_of() {
    let scratch = with_images(&["d/0.png", "d/1.png", "d/2.png"]);
    let cases = [
        ("id,label\n0,cat\n1,\n2,NA\n", "the label is missing for \"1.png\", \"2.png\""),
        ("id,label\n0,1\n1,-1\n2,1\n", "some labels are -1"),
        ("id,tags\n0,clear\n1,haze water\n2,clear\n", "\"haze water\" is one class"),
        ("id,target\n0,0.5\n1,1.5\n2,2.5\n", "\"label\" holds no integers"),
    ];
    for (content, note) in cases {
        scratch.write("l.csv", content);
        scratch.run("cat d --labels l.csv").succeeds().says(&[note]);
    }
    let error =
        ImageFolder::options().labels(scratch.path("l.csv")).open(scratch.path("d")).unwrap_err();
    assert!(error.to_string().contains("no integers or names"), "{error}");
    scratch.write("l.csv", "image,caption\n0.png,a dog\n1.png,a cat\n2.png,an owl\n");
    assert_eq!(scratch.column("d --labels l.csv", "caption"), json!(["a dog", "a cat", "an owl"]));
}

#[test]
fn a_row_takes_the_further_pictures_that_it_names() {
    let scratch = with_images(&["d/images/0.png"]);
    let edges = picture(5, 4, image::ImageFormat::Png);
    scratch.write("d/edges/0.png", &edges);
    scratch.write("d/metadata.csv", "file_name,edges_file_name\nimages/0.png,edges/0.png\n");
    let expected = json!({"name": "images/0.png", "label": null, "image": base64(&png()), "edges": base64(&edges)});
    assert_eq!(scratch.cat("d"), json!([expected]));
    scratch.run("verify d").succeeds();
}
