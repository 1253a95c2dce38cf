//! Recipes beside Pillow, torchvision, timm and pycocotools. `BATCHLINE_REFERENCES` names a Python
//! that has them.

use std::ffi::OsStr;
use std::process::Command;

use batchline::vision::Filter::{Bicubic, Bilinear, Nearest};
use batchline::vision::*;
use batchline::{Dataset, Loader};

use crate::common;
use crate::support::*;

const FILL: [u8; 3] = [124, 116, 104];
const DRAWS: usize = 4000;

fn reference(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let python = std::env::var_os("BATCHLINE_REFERENCES").unwrap_or("python3".into());
    let output = Command::new(python)
        .arg(fixture_path("../references.py"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A step, its value and filter, whether it moves pixels, and how far it may be from Pillow.
type Case = (Step, f64, Filter, bool, u8);

fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for filter in [Nearest, Bilinear, Bicubic] {
        let (resized, warped) = (2 * u8::from(filter == Bilinear), u8::from(filter != Nearest));
        let mut add =
            |step: Step, value, most| cases.push((step.filter(filter), value, filter, true, most));
        for side in [97, 700] {
            add(Step::resize([side, 150]), side.into(), resized);
            add(
                Step::resize_shorter([side], Some((f64::from(side) * 1.3) as u32)),
                side.into(),
                resized,
            );
        }
        add(Step::letterbox([200; 2]).fill(FILL), 200.0, resized);
        for degrees in [-27.0, 133.3] {
            add(Step::rotate(degrees..=degrees).fill(FILL), degrees, warped);
        }
        for make in [Step::shear_x, Step::shear_y, Step::translate_x, Step::translate_y] {
            [-0.2713, 0.1297].into_iter().for_each(|by| add(make(by..=by).fill(FILL), by, warped));
        }
    }
    let moving = [
        (Step::pad(7).fill(FILL), 7.0),
        (Step::center_crop([401; 2]), 401.0),
        (Step::flip(), 0.0),
        (Step::flip_vertically(), 0.0),
    ];
    cases.extend(moving.map(|(step, value)| (step, value, Nearest, true, 0)));
    let mut add = |step, value, most| cases.push((step, value, Nearest, false, most));
    for make in [Step::brightness, Step::contrast, Step::saturation, Step::sharpness] {
        [0.19, 1.81].into_iter().for_each(|factor| add(make(factor..=factor), factor, 1));
    }
    [-0.37, 0.0, 0.1].into_iter().for_each(|turn| add(Step::hue(turn..=turn), turn, 1));
    [0.1, 0.7, 2.0, 5.0].into_iter().for_each(|sigma| add(Step::blur(sigma..=sigma), sigma, 2));
    [Step::grey(), Step::invert(), Step::equalize(), Step::autocontrast()]
        .into_iter()
        .for_each(|step| add(step, 0.0, 0));
    add(Step::solarize(128), 128.0, 0);
    add(Step::posterize(3), 3.0, 0);
    cases
}

#[test]
#[ignore = "needs the references"]
fn each_operation_agrees_with_pillow_and_masks_are_exact() {
    let Some(root) = common::shared("data/photos") else { return };
    let (folder, cases) = (ImageFolder::open(root).unwrap(), cases());
    let indices = Vec::from_iter((0..folder.len()).step_by(42));
    let listed = cases
        .iter()
        .map(|(step, value, filter, moves, _)| (step.name(), value, format!("{filter:?}"), moves));
    let paths = indices.iter().map(|&index| folder.path(index).unwrap().display().to_string());
    let theirs = reference(
        ["operations".into(), serde_json::to_string(&Vec::from_iter(listed)).unwrap()]
            .into_iter()
            .chain(paths),
    );
    let (mut theirs, mut failures) = (&theirs[..], Vec::new());
    let samples = Vec::from_iter(indices.iter().map(|&index| {
        let picture = folder.get(index).unwrap().decode(&Decoder::new()).unwrap();
        let green = picture.pixels().chunks(3).map(|pixel| pixel[1].into()).collect();
        folder
            .get(index)
            .unwrap()
            .with_mask(Mask::new(picture.width(), picture.height(), green).unwrap())
    }));
    for (step, _, _, moves, most) in cases {
        let (mut worst, mut wrong_in_masks) = (0, 0);
        for sample in &samples {
            let recipe =
                Recipe::new([step.clone()]).layout(Layout::Nhwc).masks(moves).ignore_value(0);
            let batch = apply(vec![sample.clone()], recipe).unwrap();
            let expected = theirs.split_off(..batch.pixels.len()).unwrap();
            worst = as_bytes(&batch.pixels)
                .iter()
                .zip(expected)
                .fold(worst, |worst, (a, b)| a.abs_diff(*b).max(worst));
            if let Some(mask) = &batch.masks {
                wrong_in_masks += mask
                    .iter()
                    .zip(theirs.split_off(..mask.len()).unwrap())
                    .filter(|&(a, b)| *a != i64::from(*b))
                    .count();
            }
        }
        println!("{step}: {worst}");
        failures.extend(
            (worst > most || wrong_in_masks > 0)
                .then(|| format!("{step}: {worst} levels, {wrong_in_masks} in masks")),
        );
    }
    assert!(failures.is_empty() && theirs.is_empty(), "{failures:#?}");
}

#[test]
#[cfg(feature = "import")]
#[ignore = "needs the references"]
fn outlines_are_filled_as_pycocotools_fills_them() {
    let Some(root) = common::shared("data/coco") else { return };
    for (annotations, images) in [
        ("tiny/instances_val2017.json", "tiny/val2017"),
        ("panoptic_sample/panoptic_coco_detection_format.json", "panoptic_sample/images"),
    ] {
        let theirs = reference([OsStr::new("outlines"), root.join(annotations).as_os_str()]);
        let list = batchline::import::Import::new(root.join(annotations))
            .images(root.join(images))
            .to_list::<()>()
            .unwrap();
        let (list, mut theirs) =
            (ImageList::new(list).unwrap().objects_field("annotations"), &theirs[..]);
        for index in 0..list.len() {
            let recipe = Recipe::new([]).boxes(true).crowds(true).instance_masks(true);
            let ours = apply(vec![list.get(index).unwrap()], recipe)
                .unwrap()
                .objects
                .unwrap()
                .masks
                .unwrap();
            assert!(
                *ours == *theirs.split_off(..ours.len()).unwrap(),
                "image {index} of {annotations}"
            );
        }
        assert!(theirs.is_empty());
    }
}

/// The largest gap between two distribution functions that is left if values may be off by `slack`.
/// Two samples of 4,000 from one distribution are over 0.05 apart once in 10,000 times.
fn distance(mut a: Vec<f64>, mut b: Vec<f64>, slack: f64) -> f64 {
    a.sort_by(f64::total_cmp);
    b.sort_by(f64::total_cmp);
    let share = |values: &[f64], up_to: f64| {
        values.partition_point(|&value| value <= up_to) as f64 / values.len() as f64
    };
    let lead = |a: &[f64], b: &[f64]| {
        a.iter().map(|&value| share(a, value) - share(b, value + slack)).fold(0.0, f64::max)
    };
    lead(&a, &b).max(lead(&b, &a))
}

/// Of a picture of 64×48: each channel's mean in each quarter, its spread, and its roughness.
fn features(pixels: &[u8]) -> Vec<f64> {
    let mut features = vec![0.0; 18];
    let mean = mean_difference(pixels, &vec![0; pixels.len()]);
    for (at, &value) in pixels.iter().enumerate() {
        let (channel, quarter) = (at % 3, at / 96 % 2 + 2 * (at / (192 * 24)));
        features[4 * channel + quarter] += f64::from(value) / 768.0;
        features[12 + channel] += (f64::from(value) - mean).abs() / 3072.0;
        features[15 + channel] += f64::from(value.abs_diff(pixels[at.saturating_sub(3)])) / 3072.0;
    }
    features
}

#[test]
#[ignore = "needs the references"]
fn draws_have_the_distributions_of_torchvision_and_timm() {
    let picture = painted(64, 48, |x, y| {
        [40 + 2 * x + x / 8 % 2 * 30, 60 + 3 * y, 200 - x - y - (x / 4 + y / 4) % 2 * 40]
            .map(|value| value as u8)
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, encode(&picture, image::ImageFormat::Png)).unwrap();
    let policies = [
        ("crop", Step::random_resized_crop([64, 48], 0.08..=1.0, 0.75..=4.0 / 3.0).filter(Bicubic)),
        (
            "random_crop",
            Step::all([Step::pad(8), Step::random_crop([64, 48]), Step::flip().chance(0.5)]),
        ),
        (
            "scale_jitter",
            Step::all([Step::scale_jitter([64, 48], 0.1..=2.0), Step::center_crop([64, 48])]),
        ),
        ("jitter", Step::color_jitter(0.4, 0.4, 0.2, 0.1).chance(0.8)),
        ("rand_augment", Step::rand_augment(2, 9)),
        ("trivial", Step::trivial_augment_wide().filter(Bilinear)),
        ("timm", Step::timm_rand_augment(2, 9.0, 0.5).filter(Bicubic).fill(FILL)),
        ("erase", Step::erase(0.02..=0.33, 0.3..=3.3).chance(0.5)),
    ];
    let distances = policies.map(|(name, step)| {
        let theirs =
            reference(["policies", name, &DRAWS.to_string(), file.path().to_str().unwrap()]);
        let ours =
            apply(vec![picture.clone().into(); DRAWS], Recipe::new([step]).layout(Layout::Nhwc))
                .unwrap();
        let [ours, theirs] = [as_bytes(&ours.pixels), theirs]
            .map(|all| Vec::from_iter(all.chunks(3 * 64 * 48).map(features)));
        assert_eq!(theirs.len(), DRAWS);
        let column = |rows: &[Vec<f64>], at: usize| rows.iter().map(|row| row[at]).collect();
        (
            name,
            (0..18)
                .map(|at| distance(column(&ours, at), column(&theirs, at), 0.6))
                .fold(0.0, f64::max),
        )
    });
    println!("{distances:.3?}");
    assert!(distances.iter().all(|(_, distance)| *distance < 0.04), "{distances:.3?}");

    let theirs = reference(["mixing", &DRAWS.to_string()]);
    let theirs =
        theirs.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect();
    let recipe = Recipe::new([]).classes(2).mixup(0.8).cutmix(1.0).label_smoothing(0.1);
    let loader = Loader::builder(vec![(picture.clone(), 0), (picture, 1)])
        .batch_size(2)
        .collate(recipe)
        .build()
        .unwrap();
    let batches = loader.into_batches().into_iter().take(DRAWS).map(Result::unwrap);
    let ours =
        batches.map(|batch| batch.soft_labels.as_ref().unwrap()[batch.labels[0] as usize].into());
    assert!(distance(ours.collect(), theirs, 1e-5) < 0.04);
}
