use std::collections::BTreeMap;
use std::net::IpAddr;

use batchline::list::{Codec, ListWriter};
use batchline::{Bytes, Dataset, ErrorKind, Loader, SerializedList};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{CODECS, common, list_of};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Nothing,
    Circle(f32),
    Line(i8, i64),
    Box { width: u16, height: Option<u64> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Meters(f64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    shapes: Vec<Shape>,
    wide: (i128, u128),
    marker: Marker,
    length: Meters,
    letter: char,
    unit: (),
    address: IpAddr,
    by_number: BTreeMap<u32, String>,
    bytes: Bytes,
    a_field_whose_name_is_longer_than_31_bytes: [bool; 2],
}

#[test]
fn every_serde_shape_round_trips() {
    let record = Everything {
        shapes: vec![
            Shape::Nothing,
            Shape::Circle(0.1),
            Shape::Line(-128, i64::MIN),
            Shape::Box { width: 300, height: Some(u64::MAX) },
            Shape::Box { width: 0, height: None },
        ],
        wide: (i128::MIN, u128::MAX),
        marker: Marker,
        length: Meters(1e-300),
        letter: '\u{1f980}',
        unit: (),
        address: [127, 0, 0, 1].into(),
        by_number: (0..70_000).step_by(1000).map(|n| (n, "x".repeat(n as usize))).collect(),
        bytes: vec![7; 70_000].into(),
        a_field_whose_name_is_longer_than_31_bytes: [true, false],
    };
    for codec in [Codec::MessagePack, Codec::Postcard] {
        assert_eq!(list_of(codec, std::slice::from_ref(&record)).get(0).unwrap(), record);
    }
}

#[test]
fn the_default_codec_takes_the_attributes_that_postcard_cannot() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Polygons(Vec<Vec<f32>>),
        Mask { counts: String },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Turn { degrees: i32 },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Record {
        parts: Vec<Untagged>,
        step: Tagged,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
    let record = Record {
        parts: vec![Untagged::Polygons(vec![vec![1.5]]), Untagged::Mask { counts: "a".into() }],
        step: Tagged::Turn { degrees: -90 },
        note: None,
        rest: [("extra".to_owned(), json!({"a": [1, null, 2.5]}))].into(),
    };
    assert_eq!(SerializedList::from_records([record.clone()]).unwrap().get(0).unwrap(), record);

    let error = list_of(Codec::Postcard, &record.parts).get(0).unwrap_err().to_string();
    assert!(error.contains("record 0") && error.contains("MessagePack"), "{error}");
}

#[test]
fn the_rarer_serde_shapes_round_trip() {
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    enum Key {
        Unit,
        NoItems(),
        NoFields {},
        Nothing(()),
        Maybe(Option<char>),
        Nested(Box<Key>),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "t", content = "c")]
    enum Adjacent {
        Unit,
        Pair(u8, Shape),
        Wide { value: u128 },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        shape: Shape,
        marker: Option<Marker>,
    }
    let keys = [Key::Unit, Key::NoItems(), Key::NoFields {}, Key::Nothing(()), Key::Maybe(None)];
    let record = (
        BTreeMap::from(keys.map(|key| (key.clone(), Key::Nested(key.into())))),
        [Adjacent::Unit, Adjacent::Pair(1, Shape::Nothing), Adjacent::Wide { value: u128::MAX }],
        Flat { shape: Shape::Line(1, -1), marker: Some(Marker) },
        (std::time::Duration::MAX, std::ffi::CString::from(c"c"), Err::<u8, _>(1..2), [0u8; 0]),
        vec![(); 70_000],
    );
    assert_eq!(SerializedList::from_records([record.clone()]).unwrap().get(0).unwrap(), record);
}

#[test]
fn another_struct_reads_a_record_by_field_name() {
    let record = json!({"a": [{"deep": [1, 2]}], "id": 7.0, "score": 3, "text": "hello"});
    let list = SerializedList::from_records([record]).unwrap();

    #[derive(Deserialize)]
    struct Reordered<'a> {
        text: &'a str,
        score: f32,
        absent: Option<u8>,
        id: u8,
    }
    let Reordered { text, score, absent, id } = list.view(0).unwrap();
    assert_eq!((text, score, absent, id), ("hello", 3.0, None, 7));
    assert!(list.encoded(0).unwrap().as_ptr_range().contains(&text.as_ptr()));

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it never decodes")]
    struct Wrong {
        text: u32,
    }
    assert!(SerializedList::from_records([7.5]).unwrap().view::<u8>(0).is_err());
    let error = list.cast::<Wrong>().get(0).unwrap_err();
    assert_eq!((error.kind(), error.sample()), (ErrorKind::Data, Some(0)));
    assert!(error.to_string().contains("field `text`: invalid type"), "{error}");
    let other = SerializedList::from_records([json!({"id": 1, "txt": 2})]).unwrap();
    let error = other.cast::<Wrong>().get(0).unwrap_err().to_string();
    assert!(error.ends_with(r#"missing field `text`; the record has ["id", "txt"]"#), "{error}");
}

#[test]
fn keys_that_differ_in_one_byte_are_told_apart() {
    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Record {
        abc: u8,
        abcdefg: u8,
        abcdefghijklmnop: u8,
        abcdefghijklmnopq: u8,
    }
    for name in ["abc", "abcdefg", "abcdefghijklmnop", "abcdefghijklmnopq"] {
        for at in 0..name.len() {
            let other = format!("{}_{}", &name[..at], &name[at + 1..]);
            let list = SerializedList::from_records([json!({other: 1})]).unwrap();
            assert_eq!(list.view::<Record>(0).unwrap(), Record::default());
        }
    }
}

#[test]
fn a_shorter_type_does_not_read_part_of_a_record_in_silence() {
    for codec in [Codec::MessagePack, Codec::Postcard] {
        assert!(list_of(codec, &[(1u8, 2u8, 3u8)]).view::<(u8, u8)>(0).is_err());
    }
}

#[test]
fn raw_records_are_their_bytes_and_are_not_copied() {
    let list = list_of(Codec::Raw, &[b"abc".to_vec(), Vec::new()]);
    assert_eq!(list.encoded(0).unwrap(), b"abc");
    assert_eq!(list.view::<&str>(0).unwrap(), "abc");
    assert_eq!(list.view::<[u8; 3]>(0).unwrap(), *b"abc");
    assert_eq!(list.get(1).unwrap(), b"");

    let (address, shared) =
        (list.encoded(0).unwrap().as_ptr(), list.cast::<Bytes>().get(0).unwrap());
    assert_eq!(&*list.slice_ref(b"from elsewhere"), b"from elsewhere");
    drop(list);
    assert_eq!((&*shared, shared.as_ptr()), (&b"abc"[..], address));
}

#[test]
fn a_record_that_cannot_be_encoded_is_left_out_whole() {
    let mut writer = ListWriter::in_memory(Codec::Raw).unwrap();
    let error = writer.push(&json!(["a", "b"])).unwrap_err().to_string();
    assert!(error.contains("record 0") && error.contains("bytes or a string"), "{error}");
    writer.push(&json!("good")).unwrap();
    let list = writer.finish().unwrap();
    assert_eq!((list.len(), list.encoded(0).unwrap()), (1, &b"good"[..]));
}

#[test]
fn a_failing_iterator_names_its_record() {
    let error = SerializedList::try_from_records(["1", "x"].map(str::parse::<u8>)).unwrap_err();
    assert_eq!(error.to_string(), "record 1: invalid digit found in string");
}

#[test]
fn empty_lists_work_and_indices_are_checked() {
    for codec in CODECS {
        let list = list_of::<String>(codec, &[]);
        assert!(list.is_empty() && list.verify().is_ok());
        for index in [0, 1, u64::MAX / 8, u64::MAX] {
            assert_eq!(list.get(index).unwrap_err().kind(), ErrorKind::Config);
        }
    }
}

#[test]
fn the_fingerprint_follows_the_records_and_their_bounds() {
    let fingerprint =
        |records: [&str; 2]| list_of(Codec::Raw, &records.map(String::from)).fingerprint();
    assert_eq!(fingerprint(["ab", "c"]), fingerprint(["ab", "c"]));
    assert_ne!(fingerprint(["ab", "c"]), fingerprint(["ab", "d"]));
    assert_ne!(fingerprint(["ab", "c"]), fingerprint(["a", "bc"]));
}

#[test]
fn a_loader_delivers_every_record_once() {
    let _guard = common::watchdog();
    // Enough for the offsets to spill from the writer's buffer.
    let list = SerializedList::from_records(0..100_000u64).unwrap();
    let mut loader = Loader::builder(list).batch_size(1000).build().unwrap();
    let mut all = Vec::new();
    for batch in loader.epoch() {
        let batch = batch.unwrap();
        assert_eq!(batch.indices(), &batch[..]);
        all.extend_from_slice(&batch);
    }
    all.sort_unstable();
    assert!(all.into_iter().eq(0..100_000));
}

fn any_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
        (any::<u64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
        any::<f64>().prop_map(Value::from),
        ".{0,40}".prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 60, 20, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..20).prop_map(Value::from),
            prop::collection::vec((".{0,5}", inner), 0..20).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_round_trips_and_can_be_skipped(value in any_value()) {
        let list = SerializedList::from_records([(value.clone(), 7u8)]).unwrap();
        prop_assert_eq!(list.get(0).unwrap().0, value);
        prop_assert_eq!(list.view::<(serde::de::IgnoredAny, u8)>(0).unwrap().1, 7);
    }
}
