//! Records with several pictures, or with places in their picture.

use batchline::Dataset;
use batchline::vision::ImageList;
use image::ImageFormat::{Jpeg, Png};

use crate::archives::tar;
use crate::{Scratch, picture, png};

fn first_image(scratch: &Scratch) -> Vec<u8> {
    let list = ImageList::open(scratch.path("a.bl")).unwrap();
    list.get(0).unwrap().encoded().unwrap().to_vec()
}

#[test]
fn of_two_pictures_the_photo_is_taken_unless_the_other_is_named() {
    let (photo, mask) = (picture(80, 40, Jpeg), picture(80, 40, Png));
    let scratch = Scratch::with("a.tar", tar(&[("0.mask.png", &mask), ("0.rgb.jpg", &photo)]));
    scratch.run("pack a.tar -o a.bl").succeeds().says(&[
        "\"rgb.jpg\" is taken",
        "\"mask.png\"",
        "--image-field",
    ]);
    assert_eq!(first_image(&scratch), photo);
    scratch.run("pack a.tar -o b.bl --image-field mask.png").succeeds();
    assert_eq!(scratch.run("pack b.bl -o a.bl").succeeds().stderr, "");
    assert_eq!(first_image(&scratch), mask);
    scratch.run("pack a.tar -o a.bl --image-field rgb").fails(&["--image-field", "\"rgb\""]);
}

#[test]
fn every_picture_of_a_record_is_checked() {
    let (whole, cut) = (png(), picture(80, 40, Png));
    for second in [&cut[..cut.len() / 2], b"", b"no picture"] {
        let scratch = Scratch::with("a.tar", tar(&[("1.png", &whole), ("1.mask.png", second)]));
        let listed = scratch.run("verify a.tar").fails(&["1 fault"]).stdout;
        assert!(listed.contains("sample 1: mask.png"), "{listed}");
    }
    // A trainer may decode such a TIFF for itself.
    let scratch = Scratch::with("a.tar", tar(&[("1.bands.tif", b"II*\0 many bands")]));
    scratch.run("pack a.tar -o a.bl").succeeds().says(&["bands.tif", "does not decode"]);
}

#[test]
fn max_side_harms_no_mask_and_no_box() {
    let (photo, mask, thumbnail) = (picture(80, 40, Jpeg), picture(80, 40, Png), png());
    type Member<'a> = (&'a str, &'a [u8]);
    let refused: [(&[Member], &str); 5] = [
        (&[("0.jpg", &photo), ("0.png", &mask)], "\"jpg\" but not \"png\""),
        (&[("0.jpg", &photo), ("0.depth.png", &thumbnail)], "\"depth.png\""),
        (&[("0.seg.png", &mask)], "mask in \"seg.png\""),
        (
            &[
                ("0.jpg", &photo),
                ("0.json", br#"{"objects": [{"id": 1}, {"bbox": [1, 2, 3, 4]}]}"#),
            ],
            "\"bbox\"",
        ),
        (&[("0.jpg", &photo), ("0.xml", b"<annotation/>")], "\"xml\""),
    ];
    for (members, cause) in refused {
        let scratch = Scratch::with("a.tar", tar(members));
        scratch.run("pack a.tar -o a.bl --max-side 20 --skip-bad").fails(&["--max-side", cause]);
        scratch.run("pack a.tar -o a.bl --max-side 80").succeeds();
    }
    let harmless = tar(&[
        ("0.jpg", &photo),
        ("0.small.png", &thumbnail),
        ("0.json", br#"{"a": "box", "bbox": null}"#),
    ]);
    let scratch = Scratch::with("a.tar", harmless);
    scratch.run("pack a.tar -o a.bl --max-side 20").succeeds();
    assert_eq!(image::load_from_memory(&first_image(&scratch)).unwrap().width(), 20);
    scratch.write("d/masks/a.png", "");
    image::GrayImage::new(80, 40).save(scratch.path("d/masks/a.png")).unwrap();
    scratch.run("pack d -o a.bl --max-side 20").fails(&["masks/a.png", "mask"]);
}

/// The file is never to be written again. Its fields are NumPy's `arr_0` and `arr_1`.
#[test]
fn a_stored_list_names_its_picture_and_its_label() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/list/fixtures/named-fields.bl");
    let list = batchline::SerializedList::<()>::open(path).unwrap();
    assert_eq!(list.metadata_keys().unwrap(), ["batchline.image_field", "batchline.label_field"]);
    let sample = ImageList::new(list).unwrap().get(0).unwrap();
    assert_eq!((sample.size(&Default::default()).unwrap(), sample.label()), ((5, 4), Some(5)));
}
