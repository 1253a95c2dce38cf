//! A list that is damaged, or changes while it is open, is an error that names it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use batchline::list::{Codec, ListWriter};
use batchline::{Bytes, Dataset, Error, ErrorKind, KeyedRng, Loader, Node, SerializedList};

use crate::common::watchdog;
use crate::format::{fixture, open_bytes};

const LEN: u64 = 50;

fn text(index: u64, letter: char) -> String {
    format!("{index:03}{}", letter.to_string().repeat(197))
}

fn write(folder: &Path, name: &str, letter: char) -> PathBuf {
    let mut writer = ListWriter::create(folder.join(name), Codec::Raw).unwrap();
    (0..LEN).for_each(|index| writer.push(&text(index, letter)).unwrap());
    writer.set_metadata("letter", &letter).unwrap();
    writer.finish().unwrap().path().unwrap().to_owned()
}

fn load(list: SerializedList<String>) -> Result<Vec<String>, Error> {
    let mut loader = Loader::builder(list).batch_size(10).workers(1).build()?;
    let batches = loader.epoch().into_iter().map(|batch| Ok(batch?.to_vec()));
    Ok(batches.collect::<Result<Vec<_>, Error>>()?.concat())
}

#[track_caller]
fn assert_says(error: impl ToString, parts: &[&str]) {
    let error = error.to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn no_flipped_bit_is_trained_on() {
    let _watchdog = watchdog();
    let folder = tempfile::tempdir().unwrap();
    let whole = fs::read(write(folder.path(), "a.bl", 'a')).unwrap();
    let (path, mut rng) = (folder.path().join("flipped.bl"), KeyedRng::new(0));
    for round in 0..100 {
        let (mut bytes, at) = (whole.clone(), rng.below(LEN * 200));
        bytes[64 + at as usize] ^= 1 << rng.below(7);
        fs::write(&path, bytes).unwrap();
        let list = SerializedList::<String>::open(&path).unwrap().positioned_reads(round % 2 == 0);
        let (index, named) = (at / 200, format!("flipped.bl: record {}:", at / 200));
        for error in [
            load(list.clone()).unwrap_err(),
            list.get(index).unwrap_err(),
            list.cast::<Bytes>().get(index).unwrap_err(),
            list.view::<&str>(index).unwrap_err(),
            list.encoded(index).unwrap_err(),
        ] {
            assert_eq!((error.kind(), error.sample()), (ErrorKind::Data, Some(index)));
            assert_says(error, &[&named, "checksum"]);
        }
        let unchecked = list.check_records(false);
        assert_ne!(unchecked.get(index).unwrap(), text(index, 'a'));
        assert!(unchecked.verify_record(index).is_err());
    }
}

#[test]
fn a_flip_anywhere_gives_an_error_or_the_right_record() {
    let whole = fs::read(fixture("v1-raw.bl")).unwrap();
    let good = open_bytes::<Bytes>(&whole).unwrap();
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 1;
        let Ok(list) = open_bytes::<Bytes>(&bytes) else { continue };
        for list in [list.clone(), list.positioned_reads(true)] {
            let is_right = |at| list.get(at).ok().is_none_or(|got| got == good.get(at).unwrap());
            assert!((0..list.len()).all(is_right) && list.verify().is_err(), "byte {at}");
        }
    }
}

#[test]
fn under_positioned_reads_a_truncated_list_is_an_error() {
    let _watchdog = watchdog();
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "a.bl", 'a');
    let mapped = SerializedList::<String>::open(&path).unwrap();
    let list = mapped.clone().positioned_reads(true);
    assert_eq!(load(list.clone()).unwrap(), load(mapped).unwrap());
    assert_eq!(list.metadata("letter").unwrap(), Some('a'));
    list.verify().unwrap();

    File::create(&path).unwrap();
    drop(list.fetch(&[1, 2]));
    for error in [
        load(list.clone()).unwrap_err(),
        list.cast::<Bytes>().check_records(false).get(3).unwrap_err(),
        list.metadata::<char>("letter").unwrap_err(),
        list.verify().unwrap_err(),
        list.verify_record(3).unwrap_err(),
    ] {
        assert_says(error, &["a.bl", "truncated"]);
    }
}

#[test]
fn a_list_of_the_same_shape_copied_over_it_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "a.bl", 'a');
    let list = SerializedList::<String>::open(&path).unwrap();
    fs::copy(write(folder.path(), "b.bl", 'b'), &path).unwrap();
    for list in [list.clone(), list.positioned_reads(true)] {
        assert_says(list.get(7).unwrap_err(), &["a.bl", "overwritten"]);
    }
}

#[test]
fn a_shared_list_keeps_its_settings() {
    let _watchdog = watchdog();
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "a.bl", 'a');
    let own = SerializedList::<String>::open(&path).unwrap().check_records(false);
    let node = Node::blocking_from_env().unwrap();
    let list = node.blocking_share(move || Ok::<_, Error>(own.positioned_reads(true))).unwrap();
    fs::copy(write(folder.path(), "b.bl", 'b'), &path).unwrap();
    assert_eq!(list.get(7).unwrap(), text(7, 'b'));
    File::create(&path).unwrap();
    assert_says(list.get(7).unwrap_err(), &["a.bl", "truncated"]);
}
