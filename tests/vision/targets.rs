//! Masks, boxes, keypoints and outlines follow their picture.

use batchline::list::{Codec, ListWriter};
use batchline::vision::*;
use batchline::{Bytes, Dataset};
use image::ImageFormat;
use serde_json::json;

use crate::common;
use crate::support::*;

fn geometry() -> Vec<Vec<Step>> {
    let nearest = |step: Step| step.filter(Filter::Nearest);
    vec![
        vec![
            nearest(Step::random_resized_crop([50, 40], 0.2..=1.0, 0.5..=2.0)),
            Step::flip().chance(0.5),
        ],
        vec![
            Step::flip(),
            nearest(Step::resize_shorter(20..=90, Some(100))),
            Step::random_crop([48, 48]),
        ],
        vec![
            nearest(Step::scale_jitter([64, 64], 0.5..=2.0)),
            Step::flip_vertically(),
            Step::center_crop([64, 50]),
        ],
        vec![nearest(Step::letterbox([70, 70])), Step::pad(3), Step::flip()],
        vec![
            Step::translate_x(-0.5..=0.5),
            Step::translate_y(-0.5..=0.5),
            nearest(Step::resize([80, 33])),
        ],
        vec![Step::rotate(-180.0..=180.0), Step::flip()],
        vec![Step::shear_x(-0.4..=0.4), Step::pad(2), Step::shear_y(-0.4..=0.4)],
    ]
}

/// Each pixel's colour is its place, from 1, and so is its value in the mask.
fn map_of_itself() -> ImageSample {
    let mask =
        Mask::new(60, 40, (0..2400).map(|at| (1 + at % 60) * 256 + 1 + at / 60).collect()).unwrap();
    let corners = vec![20.0, 10.0, 40.0, 10.0, 40.0, 30.0, 20.0, 30.0];
    let object = Object::new([20.0, 10.0, 40.0, 30.0], 5).with_polygons(vec![corners]);
    let sample = ImageSample::from(painted(60, 40, |x, y| [1 + x as u8, 1 + y as u8, 0]));
    sample.with_mask(mask).with_objects([object.with_keypoints(&[[30.5, 20.5, 2.0]])])
}

#[test]
fn every_target_goes_where_its_pixels_go() {
    for (number, steps) in geometry().into_iter().enumerate() {
        let recipe = Recipe::new(steps)
            .masks(true)
            .ignore_value(0)
            .boxes(true)
            .keypoints(&[0])
            .instance_masks(true);
        let batch = apply(vec![map_of_itself(); 20], recipe.multiple_of(16)).unwrap();
        let (objects, width) = (batch.objects.as_ref().unwrap(), batch.pixels.shape()[3]);
        for row in 0..20 {
            let (pixels, mask) =
                (as_bytes(batch.pixels.row(row)), batch.masks.as_ref().unwrap().row(row));
            let shown = Vec::from_iter(
                pixels.iter().zip(&pixels[mask.len()..]).take(mask.len()).map(|(&x, &y)| [x, y]),
            );
            assert!(
                shown
                    .iter()
                    .map(|&place| i64::from(u16::from_be_bytes(place)))
                    .eq(mask.iter().copied()),
                "{number}"
            );

            let inside = Vec::from_iter(
                shown.iter().map(|[x, y]| u8::from((21..=40).contains(x) && (11..=30).contains(y))),
            );
            let at = objects.offsets[row] as usize;
            if at == objects.offsets[row + 1] as usize {
                assert!(!inside.contains(&1), "{number}");
                continue;
            }
            assert_eq!(
                (objects.masks.as_ref().unwrap().row(at), objects.labels[at]),
                (&inside[..], 5)
            );
            let places = || {
                (0..inside.len()).filter(|&at| inside[at] == 1).map(|at| [at % width, at / width])
            };
            for axis in (0..2).filter(|_| inside.contains(&1)) {
                let (least, most) = (
                    places().map(|at| at[axis]).min().unwrap(),
                    places().map(|at| at[axis]).max().unwrap(),
                );
                let slack = [
                    least as f32 - objects.boxes.row(at)[axis],
                    objects.boxes.row(at)[2 + axis] - (most + 1) as f32,
                ];
                // A warp's box is the one around its corners.
                assert!(
                    slack.iter().all(|&slack| slack > -1.5
                        && (slack < 1.5 || number == 6 || number == 5 && slack < 2.5)),
                    "{number}: {slack:?}"
                );
            }
            let &[x, y, seen] = objects.keypoints.as_ref().unwrap().row(at) else { panic!() };
            let [from_x, from_y] = shown[y as usize * width + x as usize];
            assert!(
                [x, y, seen] == [0.0; 3] || from_x.abs_diff(31) <= 1 && from_y.abs_diff(21) <= 1,
                "{number}"
            );
            assert!(seen == 2.0 || !shown.contains(&[31, 21]), "{number}");
        }
    }
}

#[test]
fn boxes_are_clamped_and_dropped_with_their_labels() {
    let objects =
        [([0.0, 0.0, 4.0, 4.0], 1), ([2.0, 6.0, 30.0, 12.0], 2), ([8.0, 8.0, 8.0, 12.0], 3)];
    let sample = ImageSample::from(pattern(20, 20, 0));
    let samples = vec![
        sample.clone().with_objects(objects.map(|(bounds, label)| Object::new(bounds, label))),
        sample.with_objects([]),
    ];
    let batch = apply(
        samples.clone(),
        Recipe::new([Step::center_crop([10, 10]), Step::resize([20, 30])]).boxes(true),
    )
    .unwrap();
    let objects = batch.objects.unwrap();
    assert_eq!(
        (&*objects.offsets, &*objects.labels, &*objects.boxes),
        (&[0, 1, 1][..], &[2][..], &[0.0, 3.0, 20.0, 21.0][..])
    );
    assert_eq!((batch.sizes.row(0), batch.original_sizes.row(0)), (&[30, 20][..], &[20, 20][..]));
    let none =
        apply(samples[1..].to_vec(), Recipe::detection(32).instance_masks(true).keypoints(&[0]))
            .unwrap()
            .objects
            .unwrap();
    assert_eq!((none.boxes.shape(), none.masks.unwrap().shape()), (&[0, 4][..], &[0, 32, 32][..]));
}

#[test]
fn a_flip_swaps_left_and_right_keypoints() {
    let object = Object::new([0.0, 0.0, 9.0, 9.0], 0).with_keypoints(&[
        [5.0, 1.0, 2.0],
        [2.0, 3.0, 1.0],
        [7.0, 7.0, 0.0],
    ]);
    let moved = |steps: Vec<Step>| {
        let sample = ImageSample::from(pattern(10, 10, 0)).with_objects([object.clone()]);
        apply(vec![sample], Recipe::new(steps).boxes(true).keypoints(&[0, 2, 1]))
            .unwrap()
            .objects
            .unwrap()
            .keypoints
            .unwrap()
            .to_vec()
    };
    assert_eq!(moved(vec![Step::flip()]), [5.0, 1.0, 2.0, 0.0, 0.0, 0.0, 8.0, 3.0, 1.0]);
    assert_eq!(
        moved(vec![Step::flip(), Step::grey(), Step::flip_vertically()]),
        [5.0, 9.0, 2.0, 8.0, 7.0, 1.0, 0.0, 0.0, 0.0]
    );
}

#[test]
fn cocos_runs_become_masks_and_crowds_are_left_out() {
    let annotation = |counts, crowd| json!({"bbox": [0, 0, 3, 2], "category_id": 4, "iscrowd": crowd, "segmentation": {"size": [2, 3], "counts": counts}});
    let run = |annotations: serde_json::Value, crowds| {
        let objects: Vec<Object> = serde_json::from_value(annotations).unwrap();
        let sample = ImageSample::from(pattern(3, 2, 0)).with_objects(objects);
        apply(vec![sample], Recipe::new([]).boxes(true).instance_masks(true).crowds(crowds))
            .map(|batch| batch.objects.unwrap())
    };
    let both = json!([annotation(json!([1, 2, 3]), 1), annotation(json!("123"), 0)]);
    let kept = run(both.clone(), true).unwrap();
    assert_eq!(
        (&*kept.crowds, &*kept.masks.unwrap()),
        (&[1, 0][..], &[0, 1, 0, 1, 0, 0].repeat(2)[..])
    );
    assert_eq!(*run(both, false).unwrap().crowds, [0]);
    assert!(
        run(json!([annotation(json!([1, 2]), 0)]), false)
            .unwrap_err()
            .to_string()
            .contains("do not add up")
    );
}

fn mask_values(file: Vec<u8>) -> batchline::Result<Vec<i64>> {
    let (width, height) = Decoder::new().size(&file).unwrap();
    let sample = ImageSample::from(pattern(width, height, 0)).with_mask(file);
    Ok(apply(vec![sample], Recipe::new([]).masks(true))?.masks.unwrap().to_vec())
}

#[test]
fn a_mask_keeps_its_stored_values() {
    let png = |color, depth, row: &[u8]| {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 3, 1);
        encoder.set_color(color);
        encoder.set_depth(depth);
        encoder.set_palette(vec![200; 48]);
        encoder.write_header().unwrap().write_image_data(row).unwrap();
        file
    };
    use png::{BitDepth::*, ColorType::*};
    assert_eq!(mask_values(png(Indexed, Eight, &[0, 7, 14])).unwrap(), [0, 7, 14]);
    assert_eq!(mask_values(png(Indexed, Four, &[0x07, 0xe0])).unwrap(), [0, 7, 14]);
    assert_eq!(mask_values(png(Grayscale, Sixteen, &[0, 0, 0, 70, 1, 24])).unwrap(), [0, 70, 280]);
    assert_eq!(mask_values(png(Rgb, Eight, &[1, 1, 1, 2, 2, 2, 3, 3, 3])).unwrap(), [1, 2, 3]);
    assert!(
        mask_values(png(Rgb, Eight, &[1, 2, 3].repeat(3)))
            .unwrap_err()
            .to_string()
            .contains("colours")
    );
    assert!(mask_values(fixture("grey.jpg")).unwrap_err().to_string().contains("PNG"));

    let Some(folder) = common::shared("cases/masks") else { return };
    for (name, step) in [("grey.png", 7), ("palette.png", 7), ("16-bit.png", 70)] {
        let values = std::collections::BTreeSet::from_iter(
            mask_values(std::fs::read(folder.join(name)).unwrap()).unwrap(),
        );
        assert!(values.into_iter().eq((0..5).map(|class| class * step)), "{name}");
    }
}

#[test]
fn a_target_that_is_missing_or_of_another_size_is_named() {
    let sample = ImageSample::from(pattern(6, 4, 0));
    let error = apply(
        vec![sample.clone().with_mask(encode(&pattern(5, 3, 0), ImageFormat::Png))],
        Recipe::segmentation(8),
    )
    .unwrap_err();
    assert!(
        error.sample() == Some(0)
            && error.to_string().contains("mask is 5×3, but its picture is 6×4"),
        "{error}"
    );
    assert!(
        apply(vec![sample.clone()], Recipe::segmentation(8))
            .unwrap_err()
            .to_string()
            .contains("mask_field")
    );
    assert!(
        apply(vec![sample], Recipe::detection(8))
            .unwrap_err()
            .to_string()
            .contains("objects_field")
    );
}

#[test]
fn an_inverted_box_or_an_object_without_its_keypoints_is_a_bad_sample() {
    for (bounds, words) in [
        ([4.0, 3.0, 2.0, 1.0], "[4.0, 3.0, 2.0, 1.0] is no box's"),
        ([0.0, f32::NAN, 2.0, 1.0], "is no box's"),
        ([0.0, 0.0, f32::INFINITY, 1.0], "is no box's"),
        ([0.0, 0.0, 2.0, 1.0], "0 numbers for the recipe's 17 keypoints"),
    ] {
        let sample = ImageSample::from(pattern(6, 4, 0)).with_objects([Object::new(bounds, 1)]);
        let error =
            apply(vec![sample], Recipe::detection(8).keypoints(&COCO_KEYPOINTS)).unwrap_err();
        assert!(error.sample() == Some(0) && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_list_takes_the_photo_and_not_the_mask() {
    let (photo, mut mask) =
        (encode(&pattern(4, 3, 0), ImageFormat::Png), std::io::Cursor::new(Vec::new()));
    image::GrayImage::from_pixel(4, 3, [9].into()).write_to(&mut mask, ImageFormat::Png).unwrap();
    for [photo_field, mask_field] in
        [["rgb", "png"], ["photo", "annotation"], ["z", "a"], ["image", "label"]]
    {
        let record = std::collections::BTreeMap::from([
            (photo_field, Bytes::from(photo.clone())),
            (mask_field, mask.get_ref().clone().into()),
        ]);
        let mut list = ListWriter::in_memory(Codec::MessagePack).unwrap();
        list.push(&record).unwrap();
        let sample =
            ImageList::new(list.finish().unwrap()).unwrap().mask_field(mask_field).get(0).unwrap();
        assert_eq!(**sample.encoded().unwrap(), photo, "{photo_field}");
        assert_eq!(
            *apply(vec![sample], Recipe::new([]).masks(true)).unwrap().masks.unwrap(),
            [9; 12]
        );
    }
}
