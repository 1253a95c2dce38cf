//! Arrow's streams and files, and Hugging Face's saved datasets.

use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use serde_json::json;

use crate::{Scratch, gzip};

pub fn every_type() -> RecordBatch {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    [true, false].into_iter().for_each(|is_valid| map.append(is_valid).unwrap());
    let lists = [Some(vec![Some(1), None]), Some(vec![Some(2), Some(3)])];
    let inner: ArrayRef = Arc::new(BinaryArray::from_opt_vec(vec![Some(b"\xff"), None]));
    let columns: [(&str, ArrayRef); 10] = [
        ("u", Arc::new(UInt64Array::from(vec![Some(u64::MAX), None]))),
        ("f", Arc::new(Float32Array::from(vec![0.5, -1.0]))),
        ("s", Arc::new(StringViewArray::from(vec!["é", "longer than twelve bytes"]))),
        (
            "d",
            Arc::new(Decimal128Array::from(vec![-5, 100]).with_precision_and_scale(5, 2).unwrap()),
        ),
        ("t", Arc::new(TimestampMillisecondArray::from(vec![7, -8]))),
        ("c", Arc::new(DictionaryArray::<Int8Type>::from_iter([None, Some("owl")]))),
        ("l", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists.clone()))),
        ("x", Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(lists, 2))),
        ("m", Arc::new(map.finish())),
        ("r", Arc::new(StructArray::try_from(vec![("b", inner)]).unwrap())),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// The batch twice.
pub fn write(batch: &RecordBatch, is_file: bool, codec: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
    if is_file {
        let mut writer =
            FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
        (0..2).for_each(|_| writer.write(batch).unwrap());
        return writer.into_inner().unwrap();
    }
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    (0..2).for_each(|_| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

fn labels(values: Vec<i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("label", Arc::new(Int64Array::from(values)) as ArrayRef)]).unwrap()
}

#[test]
fn streams_and_files_give_the_values_that_parquet_would() {
    let first = json!({"u": u64::MAX, "f": 0.5, "s": "é", "d": "-0.05", "t": 7, "c": null, "l": [1, null], "x": [1, null], "m": {"k": 1}, "r": {"b": "/w=="}});
    let second = json!({"u": null, "f": -1.0, "s": "longer than twelve bytes", "d": "1.00", "t": -8, "c": "owl", "l": [2, 3], "x": [2, 3], "m": null, "r": {"b": null}});
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let [stream, file] = [false, true].map(|is_file| write(&every_type(), is_file, codec));
        for (name, content) in [("a.gz", gzip(&stream)), ("a.arrow", stream), ("a.feather", file)] {
            assert_eq!(
                Scratch::with(name, content).cat(name),
                json!([first, second, first, second])
            );
        }
    }
}

#[test]
fn rows_run_on_across_jobs() {
    let lists = (0..20_000).map(|n| Some([Some(n), Some(-n)]));
    let column: ArrayRef =
        Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(lists, 2));
    let scratch = Scratch::with(
        "a.arrow",
        write(&RecordBatch::try_from_iter([("x", column)]).unwrap(), false, None),
    );
    assert_eq!(
        scratch.column("a.arrow", "x"),
        (0..40_000).map(|n| json!([n % 20_000, -n % 20_000])).collect::<serde_json::Value>()
    );
}

#[test]
fn a_cut_or_vast_file_is_named() {
    let [stream, file] = [false, true].map(|is_file| write(&labels(vec![1, 2]), is_file, None));
    let packed = write(&labels(vec![0; 1001]), false, Some(CompressionType::ZSTD));
    let size = packed.windows(8).rposition(|bytes| bytes == 8008u64.to_le_bytes()).unwrap();
    let vast = [&packed[..size], &(1u64 << 40).to_le_bytes(), &packed[size + 8..]].concat();
    let cases = [
        (&stream[..stream.len() - 20], "row 2 or one soon after: the file is truncated"),
        (&stream[..stream.len() - 8], "no end mark"),
        (&[&stream[..], &stream].concat(), "more bytes follow"),
        (&file[..file.len() - 3], "truncated"),
        (&vast, "--max-record-size"),
    ];
    for (content, cause) in cases {
        let outcome = Scratch::with("a.arrow", content).run("verify a.arrow").fails(&[]);
        assert!((outcome.stdout + &outcome.stderr).contains(cause), "{cause}");
    }
}

#[test]
fn a_saved_dataset_gives_its_listed_files_and_its_classes() {
    let scratch = Scratch::with("ds/dataset_dict.json", r#"{"splits": ["train", "test"]}"#);
    let info = json!({"features": {"label": {"_type": "ClassLabel", "names": ["no", "yes"]}}});
    scratch.write("ds/train/dataset_info.json", info.to_string());
    scratch.write(
        "ds/train/state.json",
        r#"{"_data_files": [{"filename": "b.arrow"}, {"filename": "a.arrow"}]}"#,
    );
    for (name, label) in [("a", 0), ("b", 1), ("cache-1", 9)] {
        scratch.write(format!("ds/train/{name}.arrow"), write(&labels(vec![label]), false, None));
    }
    scratch.run("cat ds").fails(&["\"train\", \"test\"", "ds/train"]);
    scratch.write("ds/dataset_dict.json", r#"{"splits": ["train"]}"#);
    for folder in ["ds", "ds/train"] {
        assert_eq!(scratch.column(folder, "label"), json!([1, 1, 0, 0]));
        assert_eq!(scratch.classes(folder), json!(["no", "yes"]));
    }
    std::fs::remove_file(scratch.path("ds/train/a.arrow")).unwrap();
    scratch.run("cat ds").fails(&["a.arrow"]);
}
