//! Decoding only the crop must change no pixel.

use batchline::vision::{Crop, Decoder, ImageFolder, ImageSample, Images, Layout, Picture};
use batchline::{Dataset, KeyedRng};

use crate::common;
use crate::support::*;

fn render(images: &Images, sample: &ImageSample, seed: u64, size: (u32, u32)) -> (Picture, Crop) {
    let mut out = vec![0; (3 * size.0 * size.1) as usize];
    let crop = images.write(sample, &mut KeyedRng::new(seed), &mut out).unwrap();
    (Picture::new(size.0, size.1, out).unwrap(), crop)
}

#[test]
fn a_crop_equals_that_of_a_whole_decode_with_any_index_or_none() {
    let decoder = Decoder::new();
    let remembering = Images::train(31).scale(0.001..=1.0).ratio(0.2..=5.0).layout(Layout::Nhwc);
    let forgetful = remembering.clone().index_memory(0);
    let foreign = decoder.seek_index(&fixture("best.jpg")).unwrap().unwrap();
    let mut seeds = 0..;
    for (name, file, _) in jpegs() {
        for orientation in 1..=8 {
            let file = with_orientation(&file, orientation);
            let whole = decoder.decode(&file).unwrap();
            let index = decoder.seek_index(&file).unwrap();
            assert_eq!(index.is_none(), name.contains("progressive") || name.contains("scans"));
            let plain = ImageSample::from(file);
            let packed = plain.clone().with_seek_index(index.unwrap_or_default());
            let misled = plain.clone().with_seek_index(foreign.clone());
            for seed in seeds.by_ref().take(effort(2, 100)) {
                let (ours, crop) = render(&forgetful, &plain, seed, (31, 31));
                let [left, top, right, bottom] = crop.region().map(|edge| edge as u32);
                let part = whole.crop(left, top, right - left, bottom - top).unwrap();
                let mut expected = part.resize(31, 31).unwrap();
                if crop.flipped() {
                    expected.flip();
                }
                let case = format!("{name}, orientation {orientation}, {crop:?}");
                assert_eq!(ours, expected, "{case}");
                assert_eq!(
                    render(&forgetful, &packed, seed, (31, 31)).0,
                    expected,
                    "packed {case}"
                );
                assert_eq!(
                    render(&remembering, &misled, seed, (31, 31)).0,
                    expected,
                    "cached {case}"
                );
            }
        }
    }
}

#[test]
fn so_does_a_crop_of_a_real_photo() {
    let Some(root) = common::shared("data/photos") else { return };
    let (folder, decoder) = (ImageFolder::open(root).unwrap(), Decoder::new());
    let images = Images::train(64).layout(Layout::Nhwc);
    for index in (0..folder.len()).step_by(effort(125, 1)) {
        let plain = folder.get(index).unwrap();
        let whole = plain.decode(&decoder).unwrap().into();
        let seek_index = decoder.seek_index(plain.encoded().unwrap()).unwrap().unwrap();
        let packed = plain.clone().with_seek_index(seek_index);
        for seed in 3 * index..3 * index + 3 {
            let crop = |sample| render(&images, sample, seed, (64, 64)).0;
            let expected = crop(&whole);
            assert!(crop(&plain) == expected && crop(&packed) == expected, "photo {index}");
        }
    }
}

#[test]
fn evaluation_is_a_resize_and_then_a_centre_crop() {
    let file = fixture("420.jpg");
    let whole = Decoder::new().decode(&file).unwrap();
    let images = Images::eval(28).layout(Layout::Nhwc);
    let (ours, crop) = render(&images, &file.clone().into(), 0, (28, 28));
    assert_eq!(ours, whole.resize(40, 32).unwrap().crop(6, 2, 28, 28).unwrap());
    assert_eq!(crop.region(), [10.05, 3.3125, 56.95, 49.6875]);
    assert_eq!((crop.image_size(), crop.flipped()), ((67, 53), false));

    let tall = render(&images.clone().size(10, 40), &file.into(), 0, (10, 40)).0;
    assert_eq!(tall, whole.resize(50, 40).unwrap().crop(20, 0, 10, 40).unwrap());
    for (width, height) in [(1, 1), (1, 1000), (999, 2)] {
        let flat = painted(width, height, |_, _| [9, 99, 199]);
        assert_eq!(
            render(&images, &flat.into(), 0, (28, 28)).0,
            painted(28, 28, |_, _| [9, 99, 199])
        );
    }
}

#[test]
fn boxes_move_with_the_pixels() {
    let inside = |x, y| (20..44).contains(&x) && (10..30).contains(&y);
    let sample = painted(64, 48, |x, y| [if inside(x, y) { 255 } else { 0 }; 3]).into();
    let images = Images::train(32).scale(0.02..=1.0).layout(Layout::Nhwc);
    let mut missed = 0;
    for seed in 0..60 {
        let (picture, crop) = render(&images, &sample, seed, (32, 32));
        let bright: Vec<_> =
            (0..32 * 32).filter(|at| pixel(&picture, at % 32, at / 32)[0] > 127).collect();
        let Some(moved) = crop.map_box([20.0, 10.0, 44.0, 30.0]) else {
            assert!(bright.is_empty());
            missed += 1;
            continue;
        };
        let Some((first, last)) = bright.first().zip(bright.last()) else { continue };
        let (left, right) =
            (bright.iter().map(|at| at % 32).min(), bright.iter().map(|at| at % 32).max());
        let seen = [left.unwrap(), first / 32, right.unwrap() + 1, last / 32 + 1];
        assert!(
            (0..4).all(|at| (moved[at] - seen[at] as f32).abs() < 1.0),
            "{moved:?} for {seen:?}"
        );
    }
    assert!((1..30).contains(&missed), "{missed}");
}

#[test]
fn random_crops_have_torchvisions_distribution() {
    const DRAWS: u64 = 3000;
    let (images, sample) = (Images::train(1), pattern(24, 18, 0).into());
    let mut sums = [0.0; 5];
    for seed in 0..DRAWS {
        let crop = render(&images, &sample, seed, (1, 1)).1;
        let [left, top, right, bottom] = crop.region();
        let values = [left, top, right - left, bottom - top, f32::from(u8::from(crop.flipped()))];
        (0..5).for_each(|at| sums[at] += values[at] / DRAWS as f32);
    }
    // The means of 50,000 draws of `RandomResizedCrop.get_params` on an image of this size.
    let expected = [5.11, 2.39, 13.8, 13.24];
    assert!((0..4).all(|at| (sums[at] - expected[at]).abs() < 0.25), "{sums:?}");
    assert!((sums[4] - 0.5).abs() < 0.03);

    // No crop of these ratios fits, so the centre is taken.
    let crop = render(&images.scale(0.9..=1.0), &pattern(100, 6, 0).into(), 0, (1, 1)).1;
    assert_eq!(crop.region(), [46.0, 0.0, 54.0, 6.0]);
}
