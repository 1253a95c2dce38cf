//! Small images to test with.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use batchline::Loader;
use batchline::sampler::Global;
use batchline::vision::{ImageSample, Picture, Recipe, RecipeBatch};
use image::{ImageFormat, RgbImage};

/// `quick`, or `full` if `BATCHLINE_FULL_LENGTH` is set, which takes an optimised build.
pub fn effort<T>(quick: T, full: T) -> T {
    if std::env::var_os("BATCHLINE_FULL_LENGTH").is_some() { full } else { quick }
}

pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vision/fixtures").join(name)
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

/// A JPEG of every kind: its name, its bytes, and the Adler-32 of Pillow's pixels.
pub fn jpegs() -> Vec<(String, Vec<u8>, u32)> {
    let listing = String::from_utf8(fixture("adler32.txt")).unwrap();
    let entries = listing.lines().map(|line| line.split_once(' ').unwrap());
    entries.map(|(name, sum)| (name.to_owned(), fixture(name), sum.parse().unwrap())).collect()
}

pub fn adler32(bytes: &[u8]) -> u32 {
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % 65521;
        (low, (high + low) % 65521)
    });
    high << 16 | low
}

pub fn painted(width: u32, height: u32, color: impl Fn(u32, u32) -> [u8; 3]) -> Picture {
    let pixels = (0..width * height).flat_map(|at| color(at % width, at / width));
    Picture::new(width, height, pixels.collect()).unwrap()
}

/// A picture in which no two places look alike.
pub fn pattern(width: u32, height: u32, seed: u32) -> Picture {
    painted(width, height, |x, y| {
        [x * 5 + seed * 40, y * 7 + seed, x * y + seed * 9].map(|v| v as u8)
    })
}

pub fn pixel(picture: &Picture, x: u32, y: u32) -> [u8; 3] {
    picture.pixels().as_chunks().0[(y * picture.width() + x) as usize]
}

pub fn encode(picture: &Picture, format: ImageFormat) -> Vec<u8> {
    let image = RgbImage::from_raw(picture.width(), picture.height(), picture.pixels().to_vec());
    let mut file = Cursor::new(Vec::new());
    image.unwrap().write_to(&mut file, format).unwrap();
    file.into_inner()
}

pub fn with_orientation(jpeg: &[u8], tag: u8) -> Vec<u8> {
    let tiff = [b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", &[tag, 0, 0, 0, 0, 0, 0][..]];
    [&jpeg[..2], b"\xff\xe1\0\x22Exif\0\0", &tiff.concat(), &jpeg[2..]].concat()
}

/// Where the first segment with this marker starts.
pub fn segment(jpeg: &[u8], marker: u8) -> usize {
    let mut at = 2;
    while jpeg[at + 1] != marker {
        at += 2 + usize::from(u16::from_be_bytes([jpeg[at + 2], jpeg[at + 3]]));
    }
    at
}

pub fn write_file(root: &Path, name: impl AsRef<Path>, bytes: &[u8]) {
    let path = root.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, bytes).unwrap();
}

pub fn mean_difference(a: &[u8], b: &[u8]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| f64::from(a.abs_diff(*b))).sum::<f64>() / a.len() as f64
}

/// One batch of all of `samples`, in order.
pub fn apply(samples: Vec<ImageSample>, recipe: Recipe) -> batchline::Result<RecipeBatch> {
    let (_watchdog, len) = (crate::common::watchdog(), samples.len());
    let builder =
        Loader::builder(samples).sampler(Global::eval()).batch_size(len).lazy_epochs(true);
    Ok(builder.collate(recipe).build()?.epoch().into_iter().next().unwrap()?.into_data())
}

/// Of values from 0 to 1.
pub fn as_bytes(values: &[f32]) -> Vec<u8> {
    values.iter().map(|value| (value * 255.0).round() as u8).collect()
}
