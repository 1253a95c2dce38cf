//! A list, a manifest or a packing plan, whose hashes are repaired.
//!
//! An input is the file, or its pieces: bytes 8 to 31 of the header, and then each section after
//! a byte of its type and one of its flags.

use std::ops::ControlFlow;

use batchline::import::Import;
use batchline::list::{Codec, ListWriter, ShardWriter, ShardedList};
use batchline::text::{Overlong, Packed};
use batchline::vision::{Decoder, ImageList, Images};
use batchline::{KeyedRng, SerializedList, Storage};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::{GAP, jpeg, path, pieces, read, sample, write};

const MAGIC: &[u8] = b"\x89BLIST\r\n";

fn documents() -> Vec<Vec<u32>> {
    [3, 20, 0, 5, 1].map(|len| vec![7; len]).into()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    for codec in [Codec::MessagePack, Codec::Postcard, Codec::Raw] {
        let mut writer = ListWriter::create(path("a.bl"), codec).unwrap();
        writer.set_metadata("classes", &["kite", "seal"]).unwrap();
        ["one", "", "three"].iter().for_each(|text| writer.push(text).unwrap());
        writer.finish().unwrap();
        files.push(read("a.bl"));
    }
    Import::new(format!("{}/narrow.jpg", jpeg::FIXTURES)).to_file::<()>(path("a.bl")).unwrap();
    files.push(read("a.bl"));
    for row_len in [8, 70_000] {
        Packed::new(documents(), documents().iter().map(Vec::len), row_len, Overlong::Split)
            .and_then(|packed| packed.save(path("a.bl")))
            .unwrap();
        files.push(read("a.bl"));
    }
    // These shards stay, for the manifests to name.
    let mut writer =
        ShardWriter::create(&Storage::new(), path("a.bl"), Codec::MessagePack, 300).unwrap();
    (0..9).for_each(|id| writer.push(&json!({"id": id, "text": "x".repeat(50)})).unwrap());
    assert!(writer.finish().unwrap().shard_count() > 1);
    files.extend([read("a.bl"), read("a-00001.bl")]);
    files.into_iter().flat_map(|file| [take_apart(&file), file]).collect()
}

fn word(file: &[u8], at: usize) -> Option<usize> {
    Some(u64::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize)
}

/// The bytes that the table's entry at `at` describes.
fn section(file: &[u8], at: usize) -> Option<&[u8]> {
    file.get(word(file, at + 8)?..)?.get(..word(file, at + 16)?)
}

fn entries(file: &[u8]) -> impl Iterator<Item = usize> + use<> {
    (word(file, 32).unwrap_or(0)..file.len().saturating_sub(31)).step_by(32)
}

fn take_apart(file: &[u8]) -> Vec<u8> {
    let piece = |at| [GAP, &[file[at], file[at + 4]], section(file, at).unwrap()].concat();
    file[8..32].iter().copied().chain(entries(file).flat_map(piece)).collect()
}

fn assemble(input: &[u8]) -> Vec<u8> {
    let pieces = pieces(input);
    let (mut file, mut table) = ([MAGIC, pieces[0]].concat(), Vec::new());
    file.resize(64, 0);
    for (&[kind, flags], bytes) in pieces[1..].iter().filter_map(|it| it.split_first_chunk()) {
        table.push([
            u64::from(kind) | u64::from(flags) << 32,
            file.len() as _,
            bytes.len() as _,
            0,
        ]);
        file.extend(bytes);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let place = [file.len(), table.len()].map(|word| (word as u64).to_le_bytes());
    file[32..48].copy_from_slice(place.as_flattened());
    file.extend(table.into_iter().flatten().flat_map(u64::to_le_bytes));
    file
}

fn seal(file: &mut [u8]) {
    let places = entries(file);
    let mut set = |at: usize, covered: &dyn Fn(&[u8]) -> Option<&[u8]>| {
        if let Some(hash) = covered(file).map(xxh3_64).filter(|_| file.len() >= 64) {
            file[at..at + 8].copy_from_slice(&hash.to_le_bytes());
        }
    };
    for at in places {
        set(at + 24, &|file| section(file, at));
    }
    set(48, &|file| file.get(word(file, 32)?..));
    set(56, &|file| file.get(..56));
}

pub fn run(input: &[u8]) {
    let mut file = if input.starts_with(MAGIC) { input.to_vec() } else { assemble(input) };
    seal(&mut file);
    let path = write("a.bl", file);
    if let Ok(list) = SerializedList::<Value>::open(&path) {
        let _ = (list.verify(), list.verify_record(0), list.encoded(1));
        for key in list.metadata_keys().unwrap_or_default() {
            let _ = list.metadata::<Value>(key);
        }
        let list = list.check_records(false).cast::<String>();
        assert_eq!(sample(&list.clone().positioned_reads(true)), sample(&list));
    }
    if let Ok(packed) = Packed::open(documents(), &path) {
        sample(&packed);
    }
    let Ok(list) = ShardedList::<Value>::open(&path) else { return };
    let _ = (sample(&list), list.verify(), list.size(), list.iter().take(20).count());
    if let Ok(list) = ImageList::new(list) {
        let images = Images::train(2).decoder(Decoder::new().max_pixels(1 << 16));
        for image in sample(&list.check_records(false)) {
            if image.encoded().is_some_and(|file| file.starts_with(b"\xff\xd8")) {
                let _ = images.write(&image, &mut KeyedRng::new(0), &mut [0; 12]);
            }
        }
    }
    let _ = Import::new(path).workers(1).for_each(|_: Value| ControlFlow::Continue(()));
}
