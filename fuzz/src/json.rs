//! JSON, after a byte that says how to import it. Where serde_json reads it too, both must agree.

use batchline::import::{Format, Import};
use serde_json::Value;

use crate::write;

const OBJECT: &str = r#"{"a": [1, -2.5e3, 0.25, true, null], "b": {"c": "x\n\u00e9\ud83e\udd80"}}"#;
const COCO: &str = r#"{"images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2}], "annotations": [
    {"image_id": 1, "category_id": 7, "bbox": [1, 2, 3, 4]}], "categories": [{"id": 7, "name": "a"}]}"#;

pub fn seeds() -> Vec<Vec<u8>> {
    let utf16 = OBJECT.encode_utf16().flat_map(u16::to_le_bytes);
    let texts = [
        format!("0{OBJECT}\n{OBJECT}\r\n"),
        format!("0\u{feff}{OBJECT}\r{{\"é\": [NaN, -Infinity, 123456789012345678901234567890]}}"),
        format!("1[{OBJECT},\n{OBJECT}]"),
        format!("1{OBJECT} {OBJECT}"),
        r#"2{"a": {"0": 1, "x": 2}, "b": {"x": "y"}}"#.into(),
        r#"2{"a": [1, 2], "b": ["x", null]}"#.into(),
        format!("3{{\"k\": {OBJECT}, \"l\": 2}}"),
        format!("4{COCO}"),
        format!("5{{\"v\": 2, \"data\": [{OBJECT}, 3]}}"),
        format!("6{OBJECT}\nbad\n{OBJECT}"),
        format!("7{COCO}"),
    ];
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain([[b'0'].into_iter().chain(utf16).collect()])
        .collect()
}

fn is_same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_same(a, b))
        }
        // To serde_json these are floats: `-0`, and an integer too long for 64 bits.
        (Value::String(digits), Value::Number(b)) if b.is_f64() => {
            digits.parse().ok() == b.as_f64()
        }
        (Value::Number(a), Value::Number(b)) if b.as_f64() == Some(0.0) => a.as_f64() == Some(0.0),
        _ => ours == theirs,
    }
}

pub fn run(input: &[u8]) {
    let Some((mode, text)) = input.split_first() else { return };
    let import = Import::new(write("a.json", text)).workers(1).max_decompressed_size(1 << 24);
    let import = match mode % 8 {
        0 => import.format(Format::JsonLines),
        1 => import.format(Format::Json),
        2 => import.format(Format::JsonColumns),
        3 => import.format(Format::JsonEntries),
        4 => import.format(Format::Coco),
        5 => import.records_in("data"),
        6 => import.format(Format::JsonLines).skip_bad(true).max_record_size(100),
        _ => import,
    };
    let Ok(list) = import.to_list::<Value>() else { return };
    let ours = Value::from_iter(list.iter().map(Result::unwrap));
    let theirs: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_slice(text).into_iter().collect();
    if let (0 | 1, Ok(values)) = (mode % 8, theirs) {
        let theirs = Value::from_iter(values.into_iter().flat_map(|value| match value {
            Value::Array(records) => records,
            record => vec![record],
        }));
        assert!(is_same(&ours, &theirs), "{ours} and {theirs}");
    }
}
