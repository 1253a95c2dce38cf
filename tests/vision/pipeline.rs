//! Images through the loader.

use batchline::batch::{Element, bf16, f16};
use batchline::list::{Codec, ListWriter};
use batchline::sampler::{Global, Group};
use batchline::vision::*;
use batchline::{Bytes, Dataset, ErrorKind, Loader, SerializedList};
use image::ImageFormat;
use serde::Serialize;
use tempfile::TempDir;

use crate::common;
use crate::support::*;

/// The fixtures, in three classes.
fn photos() -> TempDir {
    let root = TempDir::new().unwrap();
    for (at, (name, file, _)) in jpegs().into_iter().enumerate() {
        write_file(root.path(), format!("class{}/{name}", at / 7), &file);
    }
    root
}

/// One batch of all of `samples`, in order.
fn collate<I, T>(samples: Vec<I>, images: Images<T>) -> batchline::Result<ImageBatch<T>>
where
    I: Into<ImageSample> + Clone + Send + Sync + 'static,
    T: Element,
{
    let len = samples.len();
    let builder = Loader::builder(samples).sampler(Global::eval()).batch_size(len);
    Ok(builder.collate(images).build()?.epoch().into_iter().next().unwrap()?.into_data())
}

#[test]
fn batches_depend_on_the_seed_and_not_on_workers_or_what_is_remembered() {
    let (_watchdog, root) = (common::watchdog(), photos());
    let run = |workers, seed, index_memory| {
        let builder = Loader::builder(ImageFolder::open(root.path()).unwrap()).batch_size(7);
        let images = Images::train(16).index_memory(index_memory);
        let loader = builder.workers(workers).seed(seed).collate(images).build().unwrap();
        let batches = loader.into_batches().into_iter().take(9).map(|batch| {
            let batch = batch.unwrap();
            let classes = batch.indices().iter().map(|&index| index as i64 / 7);
            assert!(classes.eq(batch.data().labels.iter().copied()));
            assert_eq!(batch.data().pixels.shape(), [7, 3, 16, 16]);
            batch.into_data()
        });
        batches.collect::<Vec<_>>()
    };
    let expected = run(1, 5, 0);
    assert_eq!(run(8, 5, 1 << 20), expected);
    assert_eq!(run(2, 5, 1000), expected);
    assert_ne!(run(1, 6, 0), expected);
}

#[test]
fn layouts_and_types_hold_the_same_pixels() {
    let samples = vec![(fixture("420.jpg"), 4), (fixture("grey.jpg"), 9)];
    for (width, height) in [(32, 5), (13, 7)] {
        let images = Images::train(1).size(width, height);
        let interleaved = images.clone().layout(Layout::Nhwc);
        let normalized = |images: &Images| {
            collate(samples.clone(), images.clone().normalize(IMAGENET_MEAN, IMAGENET_STD)).unwrap()
        };
        let (nchw_f32, nhwc_f32) = (normalized(&images), normalized(&interleaved));
        let nchw = collate(samples.clone(), images).unwrap();
        let nhwc = collate(samples.clone(), interleaved).unwrap();
        let (width, height) = (width as usize, height as usize);
        assert_eq!(nhwc_f32.pixels.shape(), [2, height, width, 3]);
        assert_eq!(nchw_f32.pixels.shape(), [2, 3, height, width]);
        assert_eq!(*nchw.labels, [4, 9]);
        for row in 0..2 {
            for (at, &byte) in nhwc.pixels.row(row).iter().enumerate() {
                let (channel, planar) = (at % 3, at % 3 * width * height + at / 3);
                let expected =
                    (f32::from(byte) / 255.0 - IMAGENET_MEAN[channel]) / IMAGENET_STD[channel];
                assert_eq!(nchw.pixels.row(row)[planar], byte);
                assert_eq!(nchw_f32.pixels.row(row)[planar], nhwc_f32.pixels.row(row)[at]);
                assert!((nhwc_f32.pixels.row(row)[at] - expected).abs() < 1e-5);
            }
        }
    }
}

#[test]
fn half_precision_is_the_f32_rounded() {
    let samples = vec![fixture("420.jpg"), fixture("grey.jpg")];
    for layout in [Layout::Nchw, Layout::Nhwc] {
        let images = Images::train(37).layout(layout).normalize(IMAGENET_MEAN, IMAGENET_STD);
        let wide = collate(samples.clone(), images.clone()).unwrap().pixels;
        let brain = collate(samples.clone(), images.clone().dtype::<bf16>()).unwrap().pixels;
        let half = collate(samples.clone(), images.dtype::<f16>()).unwrap().pixels;
        assert_eq!([brain.shape(), half.shape()], [wide.shape(); 2]);
        assert_eq!(*brain, Vec::from_iter(wide.iter().map(|&float| bf16::from_f32(float))));
        assert_eq!(*half, Vec::from_iter(wide.iter().map(|&float| f16::from_f32(float))));
    }
}

#[test]
fn a_users_transforms_run_in_order_with_the_samples_generator() {
    let samples = vec![fixture("grey.jpg"); 8];
    let plain = collate(samples.clone(), Images::train(9)).unwrap();
    let images = Images::train(9)
        .transform(|picture, _| picture.pixels_mut().iter_mut().for_each(|byte| *byte = !*byte))
        .transform(|picture, rng| picture.pixels_mut()[0] = rng.next_u64() as u8);
    let changed = collate(samples.clone(), images).unwrap();
    assert_eq!((&changed.crops, &changed.labels[..]), (&plain.crops, &[-1; 8][..]));
    for row in 0..8 {
        let inverted = plain.pixels.row(row)[1..].iter().map(|byte| !byte);
        assert!(inverted.eq(changed.pixels.row(row)[1..].iter().copied()));
    }
    assert!((1..8).any(|row| changed.pixels.row(row)[0] != changed.pixels[0]));
    let shrinking =
        Images::train(9).transform(|picture, _| *picture = picture.resize(3, 3).unwrap());
    assert!(
        collate(samples, shrinking)
            .unwrap_err()
            .to_string()
            .contains("a transform made Picture(3×3)")
    );
}

#[test]
fn senseless_settings_fail_the_build() {
    for images in [
        Images::train(0),
        Images::train(u32::MAX),
        Images::train(8).scale(0.0..=1.0),
        Images::train(8).scale(0.9..=0.1),
        Images::train(8).ratio(f64::NAN..=1.0),
        Images::train(8).flip(1.5),
        Images::train(8).shorter_side(9),
        Images::eval(8).scale(0.5..=1.0),
        Images::eval(8).shorter_side(7),
        Images::grouped().size(8, 8),
        Images::grouped().shorter_side(0),
    ] {
        let built = Loader::builder(vec![pattern(4, 4, 0)]).batch_size(1).collate(images).build();
        assert!(
            built.is_err_and(|e| e.kind() == ErrorKind::Config && e.to_string().contains("Images"))
        );
    }
    assert!(
        collate(vec![pattern(4, 4, 0)], Images::eval(2).normalize([0.0; 3], [0.0; 3])).is_err()
    );
    let ungrouped = collate(vec![pattern(4, 4, 0)], Images::grouped()).unwrap_err();
    assert!(ungrouped.to_string().contains("needs the Group sampler"), "{ungrouped}");
}

#[test]
fn a_bad_image_is_named_or_has_a_stand_in() {
    let (_watchdog, root) = (common::watchdog(), photos());
    write_file(root.path(), "class0/411.jpg", &fixture("411.jpg")[..900]);
    write_file(root.path(), "class0/420.jpg", b"");
    let folder = ImageFolder::open(root.path()).unwrap();
    let builder = || Loader::builder(folder.clone()).sampler(Global::eval()).batch_size(21);
    let mut strict = builder().collate(Images::eval(8)).build().unwrap();
    let error = strict.epoch().into_iter().next().unwrap().unwrap_err();
    assert_eq!(error.sample(), Some(1));
    assert!(error.to_string().contains("411.jpg): the JPEG is truncated"), "{error}");

    let mut lenient = builder().skip_bad_samples(2).collate(Images::eval(8)).build().unwrap();
    let batch = lenient.epoch().into_iter().next().unwrap().unwrap();
    assert_eq!(batch.valid()[..4], [true, false, false, true]);
    let (images, stand_in) = (batch.data(), batch.indices()[1] as usize);
    assert_eq!(images.pixels.row(1), images.pixels.row(stand_in));
    assert_eq!((images.labels[1], images.crops.len()), (images.labels[stand_in], 21));
}

#[test]
fn a_group_takes_the_size_of_its_reference() {
    let _watchdog = common::watchdog();
    let sizes = [(10, 30), (12, 24), (15, 20), (20, 20), (24, 18), (40, 10)];
    let pictures: Vec<_> =
        sizes.iter().zip(0..).map(|(&(w, h), seed)| pattern(w, h, seed)).collect();
    let mut files: Vec<_> =
        pictures.iter().map(|picture| encode(picture, ImageFormat::Png)).collect();
    let run = |files: &[Vec<u8>], images: Images| {
        let builder = Loader::builder(files.to_vec()).sampler(Group::eval(3)).skip_bad_samples(1);
        let mut loader = builder.collate(images.layout(Layout::Nhwc)).build().unwrap();
        loader.epoch().into_iter().map(Result::unwrap).collect::<Vec<_>>()
    };
    for (images, expected) in [
        (Images::grouped(), [(12, 24), (24, 18)]),
        (Images::grouped().shorter_side(6), [(6, 12), (8, 6)]),
    ] {
        let batches = run(&files, images);
        assert_eq!(batches.len(), 2);
        for (batch, (width, height)) in batches.iter().zip(expected) {
            for (row, &index) in batch.indices().iter().enumerate() {
                let resized = pictures[index as usize].resize(width, height).unwrap();
                assert_eq!(batch.data().pixels.row(row), resized.pixels());
            }
        }
    }
    files[1].truncate(60);
    let batch = run(&files, Images::grouped()).remove(0);
    assert_eq!(batch.valid(), [true, false, true]);
    assert_eq!(batch.data().pixels.row(1), pictures[batch.indices()[1] as usize].pixels());
}

fn only_sample(record: impl Serialize) -> ImageList {
    ImageList::new(SerializedList::from_records([record]).unwrap()).unwrap()
}

#[test]
fn a_label_that_is_no_integer_is_a_bad_sample_and_not_minus_one() {
    use serde_json::json;
    for record in [
        json!({"label": "cat"}),
        json!({"CLS": 0.5}),
        json!({"label": [1, 2]}),
        json!({"label": "cat", "fine_label": null}),
    ] {
        let list = only_sample(&record);
        assert!(list.label(0).unwrap_err().to_string().contains("is not an integer"), "{record}");
        assert_eq!(list.unlabelled(true).label(0).unwrap(), None);
    }
    for (record, label) in [
        (json!({"label": "cat", "cls": 3}), Some(3)),
        (json!({"label": null}), None),
        (json!({"labels": [1, 2]}), None),
    ] {
        assert_eq!(only_sample(record).label(0).unwrap(), label);
    }
    let named = only_sample(json!({"label": "cat", "id": 4})).label_field("id");
    assert_eq!(named.label(0).unwrap(), Some(4));
    assert_eq!(named.unlabelled(true).label(0).unwrap(), None);
}

#[test]
fn a_list_gives_its_images_whatever_the_fields_are_called() {
    #[derive(Serialize)]
    struct HuggingFace {
        img: Inner,
        coarse_label: u8,
        fine_label: u8,
    }
    #[derive(Serialize)]
    struct Inner {
        bytes: Bytes,
        path: &'static str,
    }
    #[derive(Serialize)]
    struct Own {
        boxes: Vec<[f32; 4]>,
        hash: Bytes,
        photo: Bytes,
        mask: Bytes,
        label: &'static str,
    }
    let (photo, mask) = (Bytes::from(fixture("420.jpg")), Bytes::from(fixture("grey.jpg")));
    let img = Inner { bytes: photo.clone(), path: "cat.jpg" };
    let list = only_sample(HuggingFace { img, coarse_label: 3, fine_label: 77 });
    let sample = list.get(0).unwrap();
    assert_eq!((sample.encoded(), sample.label()), (Some(&photo), Some(77)));
    assert_eq!(list.name(0).as_deref(), Some("cat.jpg"));
    assert_eq!(list.label_field("coarse_label").label(0).unwrap(), Some(3));

    let (boxes, hash) = (vec![[1.0; 4]], vec![1, 2, 3].into());
    let list =
        only_sample(Own { boxes, hash, photo: photo.clone(), mask: mask.clone(), label: "cat" })
            .unlabelled(true);
    let sample = list.get(0).unwrap();
    assert_eq!((sample.encoded(), sample.label()), (Some(&photo), None));
    assert_eq!(list.clone().image_field("mask").get(0).unwrap().encoded(), Some(&mask));
    assert!(
        list.clone()
            .unlabelled(false)
            .label_field("label")
            .get(0)
            .unwrap_err()
            .to_string()
            .contains("no integer `label`")
    );
    assert!(
        list.image_field("boxes").get(0).unwrap_err().to_string().contains("no bytes in `boxes`")
    );
    assert!(only_sample("text").get(0).is_err());

    for codec in [Codec::Raw, Codec::MessagePack, Codec::Postcard] {
        let mut writer = ListWriter::<Bytes>::in_memory(codec).unwrap();
        writer.push(&photo).unwrap();
        let list = writer.finish().unwrap();
        let Ok(images) = ImageList::new(list.clone()) else {
            assert_eq!(codec, Codec::Postcard);
            continue;
        };
        let sample = images.get(0).unwrap();
        assert_eq!(sample.encoded(), Some(&photo));
        assert!(
            list.encoded(0).unwrap().as_ptr_range().contains(&sample.encoded().unwrap().as_ptr())
        );
    }
}
