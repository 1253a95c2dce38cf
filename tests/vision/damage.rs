//! Truncated and mutated files: an error or a picture, and never a panic or filler.

use batchline::list::{Codec, ListWriter};
use batchline::vision::{Decoder, ImageList, ImageSample, Images};
use batchline::{Dataset, ErrorKind, KeyedRng};
use image::ImageFormat;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::common;
use crate::support::*;

fn crop(
    images: &Images,
    sample: impl Into<ImageSample>,
    seed: u64,
) -> batchline::Result<[u8; 192]> {
    let mut out = [0; 192];
    images.write(&sample.into(), &mut KeyedRng::new(seed), &mut out).map(|_| out)
}

#[test]
fn a_truncated_jpeg_is_bad_whatever_the_crop() {
    let (decoder, images) = (Decoder::new(), Images::train(8).scale(0.01..=0.05));
    for (name, file, _) in jpegs() {
        // Without just its end marker, the picture is whole.
        let last = file.len() - 3;
        for len in (0..last).step_by(file.len() / 13).chain([last]) {
            let cut = &file[..len];
            // As a download leaves a file whose space it reserved.
            let padded = [cut, &vec![0; 4 * file.len()]].concat();
            for damaged in [cut, &padded] {
                assert!(
                    crop(&images, damaged.to_vec(), len as u64).is_err(),
                    "{name} cut at {len}"
                );
                assert_eq!(decoder.seek_index(damaged).unwrap_err().kind(), ErrorKind::Data);
            }
        }
        let half = &file[..(segment(&file, 0xda) + file.len()) / 2];
        assert!(decoder.decode(half).unwrap_err().to_string().contains("truncated"), "{name}");
        let closed = [half, b"\xff\xd9"].concat();
        assert!(decoder.decode(&closed).is_err() && decoder.seek_index(&closed).is_err(), "{name}");
    }
}

#[test]
fn other_truncated_formats_are_bad_or_lack_no_pixel() {
    let picture = pattern(24, 20, 1);
    let formats = [ImageFormat::Png, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Gif];
    let mut files = formats.map(|format| encode(&picture, format)).to_vec();
    if let Some(root) = common::shared("data/images") {
        let real = ["webp/hopper.webp", "bmp/pal8rle.bmp", "gif/hopper.gif", "png/basi2c08.png"];
        files.extend(real.map(|name| std::fs::read(root.join(name)).unwrap()));
    }
    let decoder = Decoder::new();
    for file in files {
        let whole = decoder.decode(&file).unwrap();
        assert!(decoder.decode(&file[..file.len() / 2]).is_err());
        for len in (0..file.len()).step_by(file.len() / 11).chain(file.len() - 6..file.len()) {
            let outcome = decoder.decode(&file[..len]);
            assert!(outcome.is_err() || outcome.is_ok_and(|picture| picture == whole), "{len}");
        }
    }
}

#[test]
fn a_damaged_index_is_ignored() {
    let (decoder, images, file) = (Decoder::new(), Images::train(8), fixture("444.jpg"));
    let index = decoder.seek_index(&file).unwrap().unwrap();
    for at in 0..index.len() {
        let mut flipped = index.clone();
        flipped[at] ^= 4;
        for damaged in [flipped, index[..at.max(1)].to_vec()] {
            let sample = ImageSample::from(file.clone());
            let expected = crop(&images, sample.clone(), at as u64).unwrap();
            assert_eq!(
                crop(&images, sample.with_seek_index(damaged), at as u64).unwrap(),
                expected
            );
        }
    }
}

/// Gives an index the checksum that makes it pass for that of `file`.
fn sealed(mut index: Vec<u8>, file: &[u8]) -> Vec<u8> {
    if let Some((checksum, body)) = index.split_first_chunk_mut() {
        *checksum = xxh3_64_with_seed(body, xxh3_64(file)).to_le_bytes();
    }
    index
}

#[test]
fn an_index_may_end_before_the_scan_does() {
    let (decoder, images, file) = (Decoder::new(), Images::train(8), fixture("444.jpg"));
    let index = decoder.seek_index(&file).unwrap().unwrap();
    let short = sealed(index[..index.len() - 20].to_vec(), &file);
    let plain = ImageSample::from(file);
    for seed in 0..10 {
        let indexed = plain.clone().with_seek_index(short.clone());
        assert_eq!(
            crop(&images, indexed, seed).unwrap(),
            crop(&images, plain.clone(), seed).unwrap()
        );
    }
}

/// What is remembered depends on the epochs and the workers that came first.
#[test]
fn damage_gives_the_same_pixels_or_error_whatever_other_crops_have_left_in_memory() {
    let remembering = Images::train(8).scale(0.01..=0.1);
    let forgetful = remembering.clone().index_memory(0);
    let files = ["best.jpg", "444.jpg", "restart-3.jpg", "restart-rows.jpg"].map(fixture);
    let mut found_by_some_crops = 0;
    for round in 0..effort(40, 8000) {
        let (mut rng, mut file) = (KeyedRng::new(round), files[round as usize % 4].clone());
        let scan = segment(&file, 0xda) + 14;
        let at = scan + rng.below((file.len() - scan - 70) as u64) as usize;
        let lost = at..at + rng.below(60) as usize;
        // No Huffman code is all ones.
        let noise = if rng.chance(0.5) { &[0xff, 0, 0xff, 0, 0xff, 0][..] } else { &[] };
        file.splice(lost, noise.iter().copied());
        let mut errors = 0;
        for seed in 16 * round..16 * (round + 1) {
            let outcome = |images| crop(images, file.clone(), seed).map_err(|e| e.to_string());
            let expected = outcome(&forgetful);
            assert_eq!(outcome(&remembering), expected, "seed {seed}");
            errors += usize::from(expected.is_err());
        }
        found_by_some_crops += usize::from((1..16).contains(&errors));
    }
    assert!(found_by_some_crops >= 10, "{found_by_some_crops}");
}

#[test]
fn a_stored_index_really_is_used() {
    let (decoder, file) = (Decoder::new(), fixture("grey.jpg"));
    let mut index = decoder.seek_index(&file).unwrap().unwrap();
    assert_eq!(sealed(index.clone(), &file), index);
    // Brighten every checkpoint but the first.
    index[22..].chunks_mut(6).for_each(|entry| entry[4] = entry[4].wrapping_add(40));
    let index = sealed(index, &file);
    let (images, plain) = (Images::train(8), ImageSample::from(file));
    let misled = plain.clone().with_seek_index(index);
    assert!(
        (0..20).any(|seed| crop(&images, misled.clone(), seed).ok()
            != crop(&images, plain.clone(), seed).ok())
    );
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut KeyedRng) {
    for _ in 0..=rng.below(4) {
        // Most of what can go wrong is in the headers.
        let reach = if rng.chance(0.6) { bytes.len().min(350) } else { bytes.len() };
        if reach == 0 {
            return;
        }
        let at = rng.below(reach as u64) as usize;
        match rng.below(7) {
            0 => bytes[at] ^= 1 << rng.below(8),
            1 => bytes[at] = [0, 1, 0x11, 0x44, 0x7f, 0xff][rng.below(6) as usize],
            2 => bytes[at] = bytes[at].wrapping_add(rng.below(5) as u8).wrapping_sub(2),
            3 => drop(bytes.drain(at..bytes.len().min(at + rng.below(40) as usize))),
            4 => drop(bytes.splice(at..at, [0xff, 0xc0 + rng.below(32) as u8])),
            5 => {
                let from = rng.below(bytes.len() as u64) as usize;
                let copy = bytes[from..bytes.len().min(from + rng.below(200) as usize)].to_vec();
                bytes.splice(at..at, copy);
            }
            _ => bytes[at] = rng.next_u64() as u8,
        }
    }
}

/// `BATCHLINE_FUZZ_ROUNDS` makes the run longer.
#[test]
fn mutated_files_never_panic_and_never_depend_on_what_came_before() {
    let rounds = std::env::var("BATCHLINE_FUZZ_ROUNDS").map_or(1500, |text| text.parse().unwrap());
    let _watchdog = (rounds <= 1500).then(common::watchdog);
    let decoder = Decoder::new().max_pixels(1 << 16);
    let new_images = || Images::train(8).decoder(Decoder::new().max_pixels(1 << 16));
    let (images, jpegs) = (new_images(), jpegs());
    let mut decoded = 0;
    for round in 0..rounds {
        let mut rng = KeyedRng::new(round);
        let original = &jpegs[round as usize % jpegs.len()].1;
        let mut file = with_orientation(original, 1 + rng.below(8) as u8);
        mutate(&mut file, &mut rng);
        let index = decoder.seek_index(&file);
        let outcome = crop(&images, file.clone(), round).ok();
        assert_eq!(crop(&new_images(), file.clone(), round).ok(), outcome, "round {round}");
        assert_eq!(crop(&images, file.clone(), round).ok(), outcome, "round {round}");
        let Ok(index) = index else { continue };
        decoded += 1;
        assert!(outcome.is_some(), "round {round}");
        let Some(mut index) = index else { continue };
        let sample = ImageSample::from(file.clone());
        assert_eq!(
            crop(&images, sample.clone().with_seek_index(index.clone()), round).ok(),
            outcome
        );
        mutate(&mut index, &mut rng);
        let index = sealed(index, &file);
        let _ = crop(&images, sample.with_seek_index(index), round);
    }
    assert!((rounds / 20..rounds).contains(&decoded), "{decoded} of {rounds} decoded");
}

#[test]
fn mutated_records_never_panic() {
    // {"name": "a", "boxes": [[1.0]], "image": {"bytes": .., "path": null}, "label": 300}
    let record = b"\x84\xa4name\xa1a\xa5boxes\x91\x91\xca\x3f\x80\0\0\xa5image\x82\xa5bytes\
        \xc4\x03\xff\xd8\xff\xa4path\xc0\xa5label\xcd\x01\x2c";
    let mut writer = ListWriter::<()>::in_memory(Codec::MessagePack).unwrap();
    writer.push_encoded(record).unwrap();
    writer.push_encoded(&b"\x81\xa1a".repeat(100_000)).unwrap();
    for round in 0..3000 {
        let mut mutated = record.to_vec();
        mutate(&mut mutated, &mut KeyedRng::new(round));
        writer.push_encoded(&mutated).unwrap();
    }
    let list = ImageList::new(writer.finish().unwrap()).unwrap();
    assert_eq!(list.get(0).unwrap().label(), Some(300));
    assert!(list.get(1).is_err());
    let readable = (0..list.len()).filter(|&index| list.get(index).is_ok()).count();
    assert!((20..2000).contains(&readable), "{readable}");
}
