//! Format version 1 stays as `docs/list-format.md` describes it.

use std::path::PathBuf;

use batchline::list::{Codec, ListWriter};
use batchline::{Dataset, ErrorKind, SerializedList};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Pet {
    name: String,
    label: u32,
    weights: Vec<f32>,
}

pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/list/fixtures", name].iter().collect()
}

fn check_fixture<T>(name: &str, codec: Codec, records: &[T])
where
    T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug + 'static,
{
    let folder = tempfile::tempdir().unwrap();
    let mut writer = ListWriter::create(folder.path().join(name), codec).unwrap();
    writer.set_metadata("classes", &["cat", "dog"]).unwrap();
    assert!(writer.set_metadata("batchline.x", &1).unwrap_err().to_string().contains("reserved"));
    records.iter().for_each(|record| writer.push(record).unwrap());
    let fresh = writer.finish().unwrap();

    let list = SerializedList::<T>::open(fixture(name)).unwrap();
    list.verify().unwrap();
    assert_eq!(list.codec(), codec);
    assert_eq!(list.iter().collect::<Result<Vec<_>, _>>().unwrap(), records);
    assert_eq!(list.metadata("classes").unwrap(), Some(["cat", "dog"].map(String::from)));
    assert_eq!(list.metadata::<u8>("absent").unwrap(), None);
    // Saved states hold the fingerprint, so a new release must find the same one.
    assert_eq!(list.fingerprint(), fresh.fingerprint());
}

#[test]
fn version_1_lists_always_open() {
    let pets = [
        Pet { name: "Tom".into(), label: 0, weights: vec![4.5, 4.25] },
        Pet { name: "R\u{e9}x".into(), label: 1, weights: vec![] },
    ];
    check_fixture("v1-messagepack.bl", Codec::MessagePack, &pets);
    check_fixture("v1-postcard.bl", Codec::Postcard, &pets);
    check_fixture("v1-raw.bl", Codec::Raw, &[b"abc".to_vec(), vec![], vec![0, 255]]);
}

/// A list written from the documentation alone. Each section is its type, flags and bytes.
pub fn by_the_book(version: u32, codec: u32, len: u64, sections: &[(u32, u32, &[u8])]) -> Vec<u8> {
    let (mut file, mut table) = (vec![0; 64], Vec::new());
    for &(kind, flags, bytes) in sections {
        table.extend([kind, flags].map(u32::to_le_bytes).concat());
        table.extend(
            [file.len() as u64, bytes.len() as u64, xxh3_64(bytes)].map(u64::to_le_bytes).concat(),
        );
        file.extend(bytes);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let hashes = [codec.into(), xxh3_64(sections[0].2), xxh3_64(sections[1].2)];
    let fingerprint = xxh3_64(&hashes.map(u64::to_le_bytes).concat());
    let mut header = b"\x89BLIST\r\n".to_vec();
    header.extend([version, codec].map(u32::to_le_bytes).concat());
    let words = [len, fingerprint, file.len() as u64, sections.len() as u64, xxh3_64(&table)];
    header.extend(words.map(u64::to_le_bytes).concat());
    header.extend(xxh3_64(&header).to_le_bytes());
    file[..64].copy_from_slice(&header);
    [file, table].concat()
}

pub fn open_bytes<T>(bytes: &[u8]) -> batchline::Result<SerializedList<T>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    SerializedList::open(&file)
}

#[test]
fn a_list_written_from_the_documentation_opens() {
    let offsets = [0u64, 3, 5].map(u64::to_le_bytes).concat();
    let with = |version, codec, flags| {
        let sections = [(1, 1, &b"abcde"[..]), (2, 1, &offsets), (99, flags, b"from the future")];
        open_bytes::<String>(&by_the_book(version, codec, 2, &sections))
    };
    let list = with(1, 0, 0).unwrap();
    list.verify().unwrap();
    assert_eq!([list.get(0).unwrap(), list.get(1).unwrap()], ["abc", "de"]);
    assert_eq!(
        list.fingerprint(),
        crate::list_of(Codec::Raw, &["abc", "de"].map(String::from)).fingerprint()
    );

    for newer in [with(2, 0, 0), with(1, 3, 0), with(1, 0, 1)] {
        assert_eq!(newer.unwrap_err().kind(), ErrorKind::Unsupported);
    }
}
