//! Recipes through the loader: pixels, views, labels and mixing.

use batchline::batch::{FloatElement, Stack, bf16};
use batchline::list::{Codec, ListWriter};
use batchline::sampler::{Global, Repeated};
use batchline::vision::*;
use batchline::{Batch, Bytes, Dataset, ErrorKind, Loader};
use serde::{Deserialize, Serialize};

use crate::common;
use crate::support::*;

const NAMES: [&str; 8] =
    ["resnet-v2", "deit", "cifar", "simclr", "dino", "clip", "segmentation", "detection"];

/// Pictures of several sizes, with every kind of target.
fn samples(count: u32) -> Vec<ImageSample> {
    let sample = |at: u32| {
        let (width, height) = (30 + at % 5 * 4, 24 + at % 3 * 9);
        let mask =
            Mask::new(width, height, (0..width * height).map(|at| (at % 7) as u16).collect())
                .unwrap();
        let objects = (0..at % 3)
            .map(|number| Object::new([2.0, 3.0, 20.0, 15.0 + number as f32], number.into()));
        ImageSample::from((pattern(width, height, at), i64::from(at % 10)))
            .with_mask(mask)
            .with_objects(objects)
    };
    (0..count).map(sample).collect()
}

fn flat(value: u8, label: i64) -> ImageSample {
    (painted(8, 8, |_, _| [value; 3]), label).into()
}

fn broken() -> ImageSample {
    (b"no picture".to_vec(), 0).into()
}

fn batches<T: FloatElement>(
    samples: Vec<ImageSample>,
    recipe: Recipe<T>,
    size: usize,
    workers: usize,
    count: usize,
) -> Vec<Batch<RecipeBatch<T>>> {
    let _watchdog = common::watchdog();
    let builder = Loader::builder(samples).batch_size(size).workers(workers).skip_bad_samples(99);
    let loader = builder.memory_limit(1).collate(recipe).build().unwrap();
    loader.into_batches().into_iter().take(count).map(Result::unwrap).collect()
}

fn checksum(batch: &RecipeBatch) -> u32 {
    let mut bytes = Vec::from_iter(
        [&batch.pixels]
            .into_iter()
            .chain(&batch.more_views)
            .chain(&batch.soft_labels)
            .map(|array| array.as_bytes()),
    );
    bytes.extend(batch.masks.iter().map(|masks| masks.as_bytes()));
    bytes.extend(batch.objects.iter().map(|objects| objects.boxes.as_bytes()));
    adler32(&bytes.concat())
}

#[test]
fn the_published_recipes_never_change_and_ignore_the_number_of_workers() {
    let sums = NAMES.map(|name| {
        let recipe = Recipe::named(name, Some(24)).unwrap().classes(10);
        let run = |recipe: &Recipe, workers| {
            let sums = Vec::from_iter(
                batches(samples(24), recipe.clone(), 8, workers, 6)
                    .iter()
                    .map(|batch| checksum(batch)),
            );
            adler32(bytemuck::cast_slice(&sums))
        };
        assert_eq!(run(&recipe, 1), run(&recipe, 32), "{name}");
        [run(&recipe, 2), run(&recipe.evaluation(), 2)]
    });
    assert_eq!(
        sums,
        [
            [2196114164, 1985874231],
            [2018183675, 2211449229],
            [2517044391, 1986398517],
            [2411006729, 1914636725],
            [2327252065, 2211449229],
            [2448362160, 2374110429],
            [2702052560, 2575305458],
            [2555710786, 2794393075]
        ]
    );
}

#[test]
fn a_stand_in_changes_no_other_row_and_may_change_the_batchs_shapes() {
    let mut some_bad = samples(24);
    // One fails at its header, one only when it is decoded, and one by its mask.
    let cut = fixture("420.jpg");
    some_bad[3] = broken().with_objects([]);
    some_bad[9] = ImageSample::from((cut[..cut.len() - 200].to_vec(), 1))
        .with_objects([Object::new([0.0, 0.0, 9.0, 9.0], 1); 1]);
    some_bad[14] = some_bad[14].clone().with_mask(Mask::new(1, 1, vec![0]).unwrap());
    let recipe = Recipe::detection(40).masks(true).multiple_of(1);
    let (good, bad) = (
        batches(samples(24), recipe.clone(), 4, 1, 12),
        batches(some_bad.clone(), recipe.clone(), 4, 1, 12),
    );
    assert!(
        bad.iter()
            .zip(batches(some_bad, recipe, 4, 32, 12))
            .all(|(one, many)| one.data() == many.data())
    );
    let boxes = |batch: &RecipeBatch, row: usize| {
        let Objects { offsets, boxes, .. } = batch.objects.as_ref().unwrap();
        boxes[4 * offsets[row] as usize..4 * offsets[row + 1] as usize].to_vec()
    };
    for (good, bad) in good.iter().zip(&bad) {
        let most = |axis: usize| (0..4).map(|row| bad.sizes.row(row)[axis] as usize).max().unwrap();
        assert_eq!(bad.pixels.shape(), [4, 3, most(0), most(1)]);
        for row in 0..4 {
            assert_eq!(bad.valid()[row], ![3, 9, 14].contains(&good.indices()[row]));
            assert_eq!(boxes(bad, row).len() as u64, 4 * (bad.indices()[row] % 3));
            assert!(
                !bad.valid()[row]
                    || (boxes(good, row), good.sizes.row(row))
                        == (boxes(bad, row), bad.sizes.row(row))
            );
        }
    }
}

#[test]
fn mixed_pixels_and_soft_labels_agree_and_an_invalid_row_reaches_no_other() {
    let mut samples = Vec::from_iter((0..7).map(|label| flat(30 * label as u8, label)));
    samples[2] = broken();
    let recipe = Recipe::new([Step::resize([40, 30])])
        .classes(7)
        .mixup(0.8)
        .cutmix(1.0)
        .label_smoothing(0.14);
    let (mut blended, mut patched) = (0, 0);
    for batch in batches(samples, recipe, 7, 3, 60) {
        let (soft, mut totals) = (batch.soft_labels.as_ref().unwrap(), [0.0; 7]);
        for row in 0..7 {
            let weights = Vec::from_iter(soft.row(row).iter().map(|share| (share - 0.02) / 0.86));
            let expected: f32 =
                weights.iter().zip(0..).map(|(weight, label)| weight * 30.0 * label as f32).sum();
            let mean = batch.pixels.row(row).iter().map(|&value| f64::from(value)).sum::<f64>()
                * 255.0
                / 3600.0;
            assert!(
                (mean - f64::from(expected)).abs() < 0.01
                    && (weights.iter().sum::<f32>() - 1.0).abs() < 1e-5
            );
            match batch.valid()[row] {
                true => (0..7).for_each(|label| totals[label] += weights[label]),
                false => assert!(weights[batch.labels[row] as usize] > 0.999),
            }
        }
        // Each valid row counts once in all, so the stand-in has given nothing.
        assert!(
            (0..7).all(|label| (totals[label] - f32::from(label != 2)).abs() < 1e-4),
            "{totals:?}"
        );
        let row = batch.pixels.row(batch.valid().iter().position(|&valid| valid).unwrap());
        *if row.iter().all(|&value| value == row[0]) { &mut blended } else { &mut patched } += 1;
    }
    assert!(blended > 15 && patched > 15, "{blended} and {patched}");
}

#[test]
fn types_layouts_and_grey_hold_the_same_values() {
    let recipe = Recipe::deit(21).classes(10).multiple_of(8);
    let first = |recipe: Recipe| batches(samples(6), recipe, 6, 1, 1).remove(0).into_data();
    let (planar, interleaved) = (first(recipe.clone()), first(recipe.clone().layout(Layout::Nhwc)));
    assert_eq!(
        (planar.pixels.shape(), interleaved.pixels.shape()),
        (&[6, 3, 24, 24][..], &[6, 24, 24, 3][..])
    );
    for (at, &value) in interleaved.pixels.row(5).iter().enumerate() {
        assert_eq!(value, planar.pixels.row(5)[at % 3 * 576 + at / 3]);
        assert!(value == 0.0 || at / 3 % 24 < 21 && at / 72 < 21);
    }
    let halves = batches(samples(6), recipe.dtype::<bf16>(), 6, 1, 1).remove(0);
    assert!(halves.pixels.iter().copied().eq(planar.pixels.iter().copied().map(bf16::from_f32)));

    let red = vec![painted(3, 2, |_, _| [255, 0, 0]).into()];
    let grey = apply(red, Recipe::new([]).normalize_grey(0.0, 1.0 / 255.0)).unwrap();
    assert_eq!((grey.pixels.shape(), grey.pixels[5].round()), (&[1, 1, 2, 3][..], 76.0));
}

#[test]
fn erasing_comes_after_normalization() {
    let erased = |step: Step| {
        let recipe = Recipe::new([step, Step::resize([100, 100])]).normalize([0.0; 3], [0.01; 3]);
        let pixels = apply(vec![flat(255, 0)], recipe).unwrap().pixels;
        Vec::from_iter(pixels.iter().filter(|&&value| value < 50.0).map(|&value| f64::from(value)))
    };
    assert_eq!(erased(Step::erase(0.25..=0.25, 1.0..=1.0)), [0.0; 7500]);
    let noise = erased(Step::erase_with_noise(0.25..=0.25, 1.0..=1.0));
    let moment = |power| noise.iter().map(|value| value.powi(power)).sum::<f64>() / 7500.0;
    assert!(
        moment(1).abs() < 0.05 && (moment(2) - 1.0).abs() < 0.06 && (moment(4) - 3.0).abs() < 0.4
    );
}

#[test]
fn a_view_is_what_it_would_be_alone_and_a_new_step_shifts_no_draw() {
    let photos = Vec::from_iter(jpegs().into_iter().map(|(_, file, _)| ImageSample::from(file)));
    let mut alone = Recipe::dino(28);
    alone.views_mut().truncate(1);
    let (all, alone) =
        (apply(photos.clone(), Recipe::dino(28)).unwrap(), apply(photos.clone(), alone).unwrap());
    assert_eq!(all.pixels, alone.pixels);
    assert_eq!(
        Vec::from_iter(all.more_views.iter().map(|view| view.shape()[3])),
        [28, 12, 12, 12, 12, 12, 12, 12, 12]
    );
    assert_ne!(all.more_views[1], all.more_views[2]);

    let mut longer = Recipe::dino(28);
    longer.views_mut()[0].insert(0, Step::custom(|_, rng| _ = rng.next_u64()));
    assert_eq!(apply(photos, longer).unwrap().pixels, all.pixels);
}

#[test]
fn a_users_own_operation_goes_anywhere() {
    let halve =
        || Step::custom(|picture, _| picture.pixels_mut().iter_mut().for_each(|value| *value /= 2));
    let value = |steps: [Step; 2]| {
        as_bytes(&apply(vec![flat(100, 0)], Recipe::new(steps)).unwrap().pixels)[0]
    };
    assert_eq!([value([halve(), Step::invert()]), value([Step::invert(), halve()])], [205, 77]);
    let shrink = Step::custom(|picture, _| *picture = picture.resize(1, 1).unwrap());
    assert!(
        apply(vec![flat(0, 0)], Recipe::new([shrink])).unwrap_err().to_string().contains("8×8")
    );
}

#[test]
fn the_size_follows_the_epoch() {
    let recipe = Recipe::dino(28).side_by_epoch([(0, 14), (2, 21)]);
    let sides = batches(samples(2), recipe, 2, 1, 4)
        .into_iter()
        .map(|batch| [batch.pixels.shape()[2], batch.more_views[8].shape()[2]]);
    assert_eq!(Vec::from_iter(sides), [[14, 6], [14, 6], [21, 9], [21, 9]]);
}

#[test]
fn a_recipe_prints_its_steps_and_can_be_changed() {
    let recipe = Recipe::cifar(32)
        .without("pad")
        .replace("flip", Step::rotate(-5.0..=5.0).filter(Filter::Bilinear))
        .then(Step::grey().chance(0.5));
    let lines = "random_crop([32, 32])\nrotate(-5.0..=5.0).filter(Bilinear)\ngrey().chance(0.5)\nnormalize([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.201])\nF32, Nchw";
    assert_eq!(recipe.to_string(), lines);
    let blur = || Step::blur(1.0..=2.0);
    let nested = Recipe::new([blur(), Step::one_of([blur(), Step::all([Step::grey()])])]);
    let changed = nested.without("blur").replace("grey", Step::invert()).to_string();
    assert_eq!(changed.lines().next(), Some("one_of([all([invert()])])"));
    assert!(
        Recipe::resnet_v2(176)
            .evaluation()
            .to_string()
            .starts_with("resize_shorter([232], None).filter(Bilinear)\ncenter_crop([224, 224])\n")
    );
}

#[test]
fn bad_settings_are_refused_when_the_loader_is_built() {
    let of = |step| Recipe::new([step]);
    let cases = [
        (Recipe::deit(224), "`classes`"),
        (Recipe::clip(0), "the size"),
        (Recipe::clip(9).without("flip"), "\"random_resized_crop\""),
        (Recipe::simclr(9).classes(2).mixup(1.0), "several views"),
        (Recipe::deit(9).classes(0), "no names to count"),
        (Recipe::segmentation(9).classes(2).cutmix(1.0), "`masks`"),
        (Recipe::detection(9).keypoints(&[1, 1]), "pair"),
        (Recipe::detection(9).side_by_epoch([(0, 5)]), "fixed size"),
        (Recipe::cifar(9).normalize([0.0; 3], [0.0; 3]), "std"),
        (Recipe::cifar(9).classes(2).label_smoothing(f64::NAN), "`label_smoothing`"),
        (Recipe::new([]).evaluation(), "`evaluation_steps`"),
        (of(Step::flip().chance(1.5)), "flip: `chance`"),
        (Recipe::cifar(9).normalize([123.0; 3], [58.0; 3]), "shares of 255"),
        (Recipe::dino(9).without("solarise"), "\"solarize\""),
        (Recipe::deit(9).classes(2).without("mixup"), "`mixup(0.0)`"),
        (of(Step::translate_x(-10.0..=10.0)), "from -1 to 1, not -10.0..=10.0"),
        (of(Step::hue(0.0..=0.6)), "hue"),
        (of(Step::blur(f64::NAN..=1.0)), "blur"),
        (of(Step::color_jitter(-0.1, 0.0, 0.0, 0.0)), "color_jitter"),
        (of(Step::grey().filter(Filter::Bicubic)), "no `filter`"),
        (of(Step::one_of([])), "needs a step"),
        (of(Step::resize_shorter([], None)), "needs a side"),
        (of(Step::rand_augment(2, 31)), "up to 30"),
    ];
    for (recipe, words) in cases {
        let error = Loader::builder(samples(2)).collate(recipe).build().unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(words), "{error}");
    }
    assert!(Recipe::named("vit", None).unwrap_err().to_string().contains("resnet-v2, deit"));
    let error = apply(samples(6), Recipe::cifar(8).classes(5)).unwrap_err();
    assert!(error.sample() == Some(5) && error.to_string().contains("label 5"), "{error}");
    assert!(
        apply(samples(2), Recipe::new([]).classes(5).mixup(1.0))
            .unwrap_err()
            .to_string()
            .contains("one size")
    );
}

#[derive(Serialize, Deserialize)]
struct Pair {
    jpg: Bytes,
    txt: String,
    label: i64,
}

fn pairs() -> ImageList {
    let mut list = ListWriter::in_memory(Codec::MessagePack).unwrap();
    for (label, (txt, file, _)) in (0..).zip(jpegs()) {
        list.push(&Pair { jpg: file.into(), txt, label }).unwrap();
    }
    ImageList::new(list.finish().unwrap()).unwrap()
}

#[test]
fn a_published_recipe_runs_whole_and_resumes_on_repeated_samples() {
    let _watchdog = common::watchdog();
    let loader = |state| {
        let builder = Loader::builder(pairs()).batch_size(6).sampler(Repeated::new(3));
        builder
            .collate(Recipe::deit(16).classes(1000).dtype::<bf16>())
            .resume(state)
            .build()
            .unwrap()
    };
    let all = Vec::from_iter(loader(None).epoch().into_iter().map(Result::unwrap));
    assert_eq!(all[0].indices()[0], all[0].indices()[2]);
    assert_ne!(all[0].pixels.row(0), all[0].pixels.row(2));
    let resumed = loader(Some(all[0].state())).epoch().into_iter().next().unwrap().unwrap();
    assert_eq!(resumed.data(), all[1].data());
}

#[test]
fn further_fields_come_with_their_picture() {
    let _watchdog = common::watchdog();
    let builder =
        Loader::builder(pairs().with::<String>("txt")).sampler(Global::eval()).batch_size(5);
    let builder = builder.map(|(image, text), _| (image, text.len() as i64));
    let batch = builder
        .collate((Recipe::clip(8), Stack::new()))
        .build()
        .unwrap()
        .epoch()
        .into_iter()
        .next()
        .unwrap()
        .unwrap();
    assert!(batch.1.iter().copied().eq(jpegs().iter().take(5).map(|(name, ..)| name.len() as i64)));
    assert_eq!(*batch.0.labels, [0, 1, 2, 3, 4]);

    assert_eq!(pairs().with_fields::<Pair>().get(1).unwrap().1.label, 1);
    assert_eq!(pairs().with::<Option<String>>("text").get(0).unwrap().1, None);
    assert!(pairs().with::<String>("text").get(0).unwrap_err().to_string().contains("\"txt\""));
}

#[test]
#[cfg(feature = "import")]
fn the_seek_index_is_kept_beside_further_fields() {
    let (root, jpg) = (tempfile::tempdir().unwrap(), fixture("420.jpg"));
    write_file(root.path(), "a.jpg", &jpg);
    let list = batchline::import::Import::new(root.path()).to_list::<()>().unwrap();
    let (sample, name) = ImageList::new(list).unwrap().with::<String>("name").get(0).unwrap();
    let index = Decoder::new().seek_index(&jpg).unwrap().unwrap();
    let expected = ImageSample::from(jpg).with_seek_index(index);
    assert_eq!((format!("{sample:?}"), &*name), (format!("{expected:?}"), "a.jpg"));
}
