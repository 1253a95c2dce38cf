//! Whole images of every format.

use batchline::ErrorKind;
use batchline::vision::{Decoder, Picture};
use image::ImageFormat;
use serde_json::Value;

use crate::common;
use crate::support::*;

#[test]
fn every_kind_of_jpeg_gives_the_pixels_that_pillow_does() {
    let decoder = Decoder::new();
    assert_eq!(jpegs().len(), 21);
    for (name, file, expected) in jpegs() {
        assert_eq!(adler32(decoder.decode(&file).unwrap().pixels()), expected, "{name}");
    }
}

fn mean(picture: &Picture) -> [f64; 3] {
    let pixels = picture.pixels().as_chunks::<3>().0;
    [0, 1, 2].map(|at| pixels.iter().map(|p| f64::from(p[at])).sum::<f64>() / pixels.len() as f64)
}

#[test]
fn real_images_agree_with_their_ground_truth() {
    for (collection, count) in [("data", 154), ("data-more", 83)] {
        common::shared(collection).into_iter().for_each(|root| check_collection(&root, count));
    }
}

fn check_collection(root: &std::path::Path, images: usize) {
    let truth: Value =
        serde_json::from_slice(&std::fs::read(root.join("expected.json")).unwrap()).unwrap();
    let decoder = Decoder::new();
    let files = truth["files"].as_object().unwrap();
    let under = |folder| files.iter().filter(move |(name, _)| name.starts_with(folder));
    let photos = under("photos/").step_by(effort(50, 1));
    assert_eq!(under("images/").count(), images);
    for (name, expected) in under("images/").chain(photos) {
        let file = std::fs::read(root.join(name)).unwrap();
        if expected["jpeg"]["sof"] == 9 {
            let error = decoder.decode(&file).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.to_string().contains("arithmetic-coded"), "{error}");
            continue;
        }
        let picture = decoder.decode(&file).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (width, height) = (picture.width(), picture.height());
        let stored = serde_json::json!([expected["width"], expected["height"]]);
        assert_eq!(
            expected.get("upright_size").unwrap_or(&stored),
            &serde_json::json!([width, height])
        );
        assert_eq!(decoder.size(&file).unwrap(), (width, height), "{name}");
        // Pillow widens 5 and 6 bits by rounding down.
        let tolerance = if name.contains("565") { 0.6 } else { 0.001 };
        let check = |part: &Picture, key: &str| {
            for (ours, theirs) in mean(part).into_iter().zip(expected[key].as_array().unwrap()) {
                let off = (ours - theirs.as_f64().unwrap()).abs();
                assert!(off < tolerance, "{name}: {key} is {ours}, not {theirs}");
            }
        };
        check(&picture, "mean_rgb");
        if width > 1 && height > 1 {
            check(&picture.crop(0, 0, width / 2, height / 2).unwrap(), "upright_top_left_mean_rgb");
        }
    }
}

#[test]
fn all_eight_orientations_turn_upright_unless_ignored() {
    let file = fixture("420.jpg");
    let stored = Decoder::new().decode(&file).unwrap();
    let (w, h) = (stored.width(), stored.height());
    for tag in 0..=9 {
        let expected = match tag {
            2 => painted(w, h, |x, y| pixel(&stored, w - 1 - x, y)),
            3 => painted(w, h, |x, y| pixel(&stored, w - 1 - x, h - 1 - y)),
            4 => painted(w, h, |x, y| pixel(&stored, x, h - 1 - y)),
            5 => painted(h, w, |x, y| pixel(&stored, y, x)),
            6 => painted(h, w, |x, y| pixel(&stored, y, h - 1 - x)),
            7 => painted(h, w, |x, y| pixel(&stored, w - 1 - y, h - 1 - x)),
            8 => painted(h, w, |x, y| pixel(&stored, w - 1 - y, x)),
            _ => stored.clone(),
        };
        let tagged = with_orientation(&file, tag);
        assert_eq!(Decoder::new().decode(&tagged).unwrap(), expected, "orientation {tag}");
        assert_eq!(Decoder::new().ignore_orientation(true).decode(&tagged).unwrap(), stored);
    }
}

#[test]
fn lossless_formats_round_trip_down_to_one_pixel() {
    for picture in [pattern(1, 1, 3), pattern(33, 17, 1)] {
        for format in [ImageFormat::Png, ImageFormat::Bmp, ImageFormat::WebP] {
            let file = encode(&picture, format);
            assert!(Decoder::recognizes(&file));
            assert_eq!(Decoder::new().decode(&file).unwrap(), picture, "{format:?}");
        }
    }
}

#[test]
fn harmless_oddities_change_no_pixel() {
    let file = fixture("restart-rows.jpg");
    let expected = Decoder::new().decode(&file).unwrap();
    let (tables, scan) = (segment(&file, 0xc4), segment(&file, 0xdd));
    let end = file.len() - 2;
    for (oddity, odd) in [
        ("no Huffman tables", [&file[..tables], &file[scan..]].concat()),
        ("no end marker", file[..end].to_vec()),
        ("zeros for an end marker", [&file[..end], &[0; 4096]].concat()),
        ("a video after the end", [&file[..], b"\0\0\0\x18ftypmp42\xff\xd8\xff\xd1"].concat()),
        ("litter between segments", [&file[..tables], b"\0\0x\xff\xff", &file[tables..]].concat()),
        ("bytes before the end marker", [&file[..end], &[0; 40], &file[end..]].concat()),
        ("a comment after the scan", [&file[..end], b"\xff\xfe\0\x03x", &file[end..]].concat()),
    ] {
        assert_eq!(Decoder::new().decode(&odd).as_ref().ok(), Some(&expected), "{oddity}");
    }
}

#[test]
fn what_is_no_image_says_what_it_is() {
    let message = |bytes: &[u8]| Decoder::new().decode(bytes).unwrap_err().to_string();
    assert_eq!(message(b""), "the image is empty");
    assert!(message(b"<html>\x1b404</html>").contains(r#"starts with "<html>\x1b404"#));
    assert!(message(b"version https://git-lfs").contains("version https"));
    assert!(message(b"II*\0\x08\0\0\0").contains("tiff is not supported"));
    let mut arithmetic = fixture("420.jpg");
    let frame = segment(&arithmetic, 0xc0);
    arithmetic[frame + 1] = 0xc9;
    assert_eq!(message(&arithmetic), "arithmetic-coded JPEG is not supported");
}

#[test]
fn the_pixel_limit_is_exact_and_comes_before_any_work() {
    let picture = pattern(20, 10, 0);
    for format in
        [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Gif]
    {
        let file = encode(&picture, format);
        Decoder::new().max_pixels(200).decode(&file).unwrap();
        let error = Decoder::new().max_pixels(199).decode(&file).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(error.to_string().contains("20×10 is over the limit of 199"), "{error}");
    }
    let mut vast = fixture("420.jpg");
    let frame = segment(&vast, 0xc0);
    vast[frame + 5..frame + 9].fill(0xff);
    assert_eq!(Decoder::new().decode(&vast).unwrap_err().kind(), ErrorKind::Limit);
    let error = Decoder::new().max_pixels(u64::MAX).decode(&vast).unwrap_err();
    assert!(error.to_string().contains("truncated"), "{error}");
}

#[cfg(feature = "import")]
#[test]
fn shrinking_keeps_the_look_and_the_shape() {
    let decoder = Decoder::new();
    let shrink = |file: &[u8], side| {
        use batchline::Dataset;
        let root = tempfile::tempdir().unwrap();
        write_file(root.path(), "a.jpg", file);
        let list = batchline::import::Import::new(root.path()).max_side(side).to_list::<()>();
        let list = batchline::vision::ImageList::new(list.unwrap()).unwrap();
        list.get(0).unwrap().encoded().unwrap().to_vec()
    };
    let smooth = painted(120, 60, |x, y| [2 * x as u8, 4 * y as u8, 90]);
    let file = with_orientation(&encode(&smooth, ImageFormat::Jpeg), 6);
    assert_eq!(shrink(&file, 120), file);
    let shrunk = decoder.decode(&shrink(&file, 50)).unwrap();
    let expected = decoder.decode(&file).unwrap().resize(25, 50).unwrap();
    assert_eq!((shrunk.width(), shrunk.height()), (25, 50));
    assert!(mean_difference(shrunk.pixels(), expected.pixels()) < 2.0);
    let thin = shrink(&encode(&pattern(200, 1, 0), ImageFormat::Png), 10);
    assert_eq!(decoder.size(&thin).unwrap(), (10, 1));
    assert_eq!(decoder.size(&shrink(&fixture("grey.jpg"), 8)).unwrap(), (8, 6));
}

#[test]
fn resizing_averages_and_keeps_flat_colour_at_any_scale() {
    let stripes = painted(8, 1, |x, _| [if x % 2 == 0 { 0 } else { 200 }; 3]);
    assert_eq!(pixel(&stripes.resize(4, 1).unwrap(), 1, 0), [100; 3]);
    let ramp = painted(1, 2, |_, y| [y as u8 * 200; 3]).resize(1, 4).unwrap();
    assert_eq!([0, 1, 2, 3].map(|y| pixel(&ramp, 0, y)[0]), [0, 50, 150, 200]);
    let flat = |width, height| painted(width, height, |_, _| [255, 1, 128]);
    for (from, to) in [((1, 1), (40, 33)), ((20_000, 1), (1, 1)), ((3, 1024), (64, 7))] {
        assert_eq!(flat(from.0, from.1).resize(to.0, to.1).unwrap(), flat(to.0, to.1));
    }
    let same = pattern(37, 64, 1);
    assert_eq!(same.resize(37, 64).unwrap(), same);
    assert!(same.resize(0, 1).is_err() && same.resize(u32::MAX, u32::MAX).is_err());
    assert_eq!(same.resize(1, 1 << 24).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(flat(20_000, 1).resize(1, 20_000).unwrap_err().kind(), ErrorKind::Limit);
    assert!(same.crop(30, 0, 8, 1).is_err() && Picture::new(2, 2, vec![0; 11]).is_err());
}

#[test]
fn orientation_is_also_read_from_a_long_and_from_xmp() {
    let file = fixture("420.jpg");
    let with = |jpeg: &[u8], body: &[u8]| {
        [&jpeg[..2], b"\xff\xe1\0", &[body.len() as u8 + 2], body, &jpeg[2..]].concat()
    };
    let xmp =
        |tag: &str| format!("http://ns.adobe.com/xap/1.0/\0<rdf:Description {tag}").into_bytes();
    let tagged = [
        with(&file, b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x04\0\x01\0\0\0\x06\0\0\0"),
        with(&file, b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x04\0\0\0\x01\0\0\0\x06"),
        with(&file, &xmp("tiff:Orientation=\"6\"/>")),
        with(&file, &xmp("><tiff:Orientation>6</tiff:Orientation>")),
        with(&with_orientation(&file, 6), &xmp("tiff:Orientation=\"3\"/>")),
    ];
    let expected = Decoder::new().decode(&with_orientation(&file, 6)).unwrap();
    for (case, file) in tagged.iter().enumerate() {
        assert!(Decoder::new().decode(file).unwrap() == expected, "{case}");
    }
}

#[test]
fn a_png_may_lack_its_end_but_not_a_checksum() {
    let picture = pattern(9, 7, 0);
    let mut file = encode(&picture, ImageFormat::Png);
    let end = file.len() - 12;
    for len in end..file.len() {
        assert_eq!(Decoder::new().decode(&file[..len]).unwrap(), picture);
    }
    file[end - 1] ^= 1;
    let error = Decoder::new().decode(&file).unwrap_err().to_string();
    assert!(error.ends_with("damaged: the checksum of its IDAT chunk does not match"), "{error}");
}
