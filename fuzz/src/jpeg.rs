//! A JPEG, and after a gap a seek index, whose checksum is repaired.

use batchline::KeyedRng;
use batchline::vision::{Decoder, ImageSample, Images, Layout};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{GAP, pieces};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/vision/fixtures");

/// The files of every kind that `make.py` there writes.
pub fn seeds() -> Vec<Vec<u8>> {
    let exif =
        b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let xmp = b"\xff\xe1\0\x33http://ns.adobe.com/xap/1.0/\0tiff:Orientation=\"7\"";
    let names = std::fs::read_to_string(format!("{FIXTURES}/adler32.txt")).unwrap();
    let mut seeds = Vec::new();
    for name in names.split_whitespace().step_by(2) {
        let file = std::fs::read(format!("{FIXTURES}/{name}")).unwrap();
        for metadata in [&[][..], exif, xmp] {
            let file = [&file[..2], metadata, &file[2..]].concat();
            let index = Decoder::new().seek_index(&file).unwrap().unwrap_or_default();
            seeds.push([&file, GAP, index.get(8..).unwrap_or_default()].concat());
        }
    }
    seeds
}

pub fn run(input: &[u8]) {
    let pieces = pieces(input);
    let (file, decoder) = (pieces[0], Decoder::new().max_pixels(1 << 16));
    // The other formats' decoders are not ours.
    if !file.starts_with(b"\xff\xd8") || decoder.size(file).is_err() {
        return;
    }
    let (whole, index) = (decoder.decode(file), decoder.seek_index(file));
    assert_eq!(whole.is_ok(), index.is_ok(), "{:?} and {:?}", whole.err(), index.err());

    let remembering = Images::train(9).scale(0.005..=1.0).layout(Layout::Nhwc).decoder(decoder);
    let forgetful = remembering.clone().index_memory(0);
    let (plain, hash) = (ImageSample::from(file.to_vec()), xxh3_64(file));
    for seed in [hash, !hash] {
        let crop = |images: &Images, sample: &ImageSample| {
            let mut pixels = [0; 3 * 9 * 9];
            let crop = images.write(sample, &mut KeyedRng::new(seed), &mut pixels);
            crop.map(|crop| (pixels, crop.region(), crop.flipped())).map_err(|e| e.to_string())
        };
        let expected = crop(&forgetful, &plain);
        assert_eq!(crop(&remembering, &plain), expected, "with an index in memory");
        if let Ok(Some(index)) = &index {
            let indexed = plain.clone().with_seek_index(index.clone());
            assert_eq!(crop(&forgetful, &indexed), expected, "with its own index");
        }
        if let Ok(whole) = &whole {
            let (pixels, region, flipped) = expected.unwrap();
            let [left, top, right, bottom] = region.map(|edge| edge as u32);
            let part = whole.crop(left, top, right - left, bottom - top).unwrap();
            let mut part = part.resize(9, 9).unwrap();
            if flipped {
                part.flip();
            }
            assert_eq!(part.pixels(), pixels, "cut from the whole");
        }
        if let Some(body) = pieces.get(1) {
            let forged = [&xxh3_64_with_seed(body, hash).to_le_bytes(), *body].concat();
            let _ = crop(&forgetful, &plain.clone().with_seek_index(forged));
        }
    }
}
