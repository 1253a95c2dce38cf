//! COCO JSON.

use batchline::import::Import;
use serde_json::{Value, json};

use crate::{Scratch, base64, png};

pub fn document() -> Value {
    json!({
        "annotations": [
            {"id": 1, "image_id": 20, "category_id": 90, "segmentation": [[1, 2.5, 3, 4, 5, 6]]},
            {"id": 2, "image_id": 20, "category_id": 3, "segmentation": {"counts": [1, 5], "size": [2, 3]}},
            {"id": 3, "image_id": 20, "category_id": 3, "segmentation": {"counts": "1\\5", "size": [2, 3]}},
            {"id": 4, "image_id": 20, "category_id": 3, "keypoints": [1, 1, 2], "num_keypoints": 1},
            {"id": 5, "image_id": 20.0, "caption": "A cat."},
        ],
        "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat", "keypoints": ["nose"]}],
        "images": [{"id": 10, "file_name": "a.png"}, {"id": 20, "file_name": "sub\\b.png"}],
        "info": {"year": 2017},
    })
}

#[test]
fn each_image_gets_its_annotations_and_dense_categories() {
    let scratch = Scratch::with("c.json", document().to_string());
    let mut annotations = document()["annotations"].take();
    for (index, dense) in [1, 0, 0, 0].into_iter().enumerate() {
        annotations[index]["category_index"] = dense.into();
    }
    let expected = json!([
        {"id": 10, "file_name": "a.png", "annotations": []},
        {"id": 20, "file_name": "sub\\b.png", "annotations": annotations},
    ]);
    assert_eq!(scratch.cat("c.json"), expected);

    let list = Import::new(scratch.path("c.json")).to_list::<()>().unwrap();
    assert_eq!(list.metadata("classes").unwrap(), Some(json!(["cat", "dog"])));
    assert_eq!(
        list.metadata::<Value>("categories").unwrap().unwrap()[0],
        document()["categories"][1]
    );
}

#[test]
fn images_are_embedded_on_request_and_a_missing_one_is_named() {
    let scratch = Scratch::with("c.json", document().to_string());
    scratch.write("val/sub/b.png", png());
    scratch.run("pack c.json --images val -o a.bl").fails(&["image 10", "val/a.png"]);
    scratch.run("pack c.json --images val -o a.bl --skip-bad").succeeds().says(&["a.png"]);
    assert_eq!(scratch.cat("a.bl")[0]["image"], base64(&png()));
    scratch.run("pack c.json --images val -o a.bl --max-side 2").fails(&["boxes"]);
}

#[test]
fn broken_links_are_named() {
    let cases = [
        ("/annotations/1/image_id", json!(7), "annotations[1]: no image has the id 7"),
        ("/annotations/1/category_id", json!(4), "no category has the id 4"),
        ("/images/0/id", json!(20), "another image has its id"),
        ("/categories/0/id", json!(3), "two categories"),
        ("/images/0/file_name", json!("../c.json"), "outside"),
    ];
    for (pointer, value, cause) in cases {
        let mut broken = document();
        *broken.pointer_mut(pointer).unwrap() = value;
        let scratch = Scratch::with("c.json", broken.to_string());
        scratch.write("val/a.png", png());
        scratch.run("cat c.json --images val").fails(&["c.json", cause]);
    }
}

#[test]
fn a_broken_file_is_still_read_as_coco_so_that_its_fault_is_named() {
    let whole = serde_json::to_string_pretty(&document()).unwrap();
    let cut = &whole[..whole.find("caption").unwrap()];
    let comma = format!("{},\n}}", whole.strip_suffix("\n}").unwrap());
    for (broken, line) in [(cut, 56), (&comma, comma.lines().count())] {
        let scratch = Scratch::with("c.json", broken);
        scratch.write("val/a.png", png());
        let line = format!("line {line}: invalid JSON");
        for flags in ["", "--images val", "--max-record-size 500"] {
            scratch.run(&format!("cat c.json {flags}")).fails(&[&line]);
        }
    }
}

#[test]
fn lvis_and_panoptic_files_are_read() {
    let document = json!({
        "images": [{"id": 1, "coco_url": "http://images.example/val2017/a.png"}],
        "annotations": [{"image_id": 1, "segments_info": [{"category_id": 9}, {"category_id": 5}]}],
        "categories": [{"id": 9, "name": "b"}, {"id": 5, "name": "a"}],
    });
    let scratch = Scratch::with("c.json", document.to_string());
    scratch.write("coco/val2017/a.png", png());
    for folder in ["coco", "coco/val2017"] {
        let record = scratch.cat(&format!("c.json --images {folder}"))[0].take();
        assert_eq!(
            (&record["file_name"], &record["image"]),
            (&json!("a.png"), &json!(base64(&png())))
        );
        let segments = json!([{"category_id": 9, "category_index": 1}, {"category_id": 5, "category_index": 0}]);
        assert_eq!(record["annotations"][0]["segments_info"], segments);
    }
}

#[test]
fn a_picture_of_another_size_than_its_annotations_fails_verify() {
    let images = [(1, 3, 2), (2, 2, 3)]
        .map(|(id, w, h)| json!({"id": id, "file_name": "a.png", "width": w, "height": h}));
    let scratch = Scratch::with("c.json", json!({"images": images, "annotations": []}).to_string());
    scratch.write("val/a.png", png());
    let parts = ["image 2 (a.png)", "2×3 in the JSON, but 3×2", "1 fault in 2 records"];
    scratch.run("verify c.json --images val").fails(&parts);
    scratch.run("pack c.json --images val -o a.bl").succeeds().says(&parts[..2]);
}
