//! Every file of the real-data collection, against what independent readers found in it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{Outcome, Scratch, common, unbase64};

/// The files under `folder` of both collections that are not images, each with its ground truth.
fn files(folder: &str) -> Vec<(PathBuf, Value)> {
    let of_collection = |root: PathBuf| {
        let expected = std::fs::read(root.join("expected.json")).unwrap();
        let mut expected: Value = serde_json::from_slice(&expected).unwrap();
        let Value::Object(all) = expected["files"].take() else { panic!("no files") };
        let wanted =
            all.into_iter().filter(|(name, _)| name.starts_with(folder) && !name.ends_with(".jpg"));
        let files: Vec<_> = wanted.map(|(name, truth)| (root.join(name), truth)).collect();
        assert!(!files.is_empty());
        files
    };
    ["data", "data-more"].into_iter().filter_map(common::shared).flat_map(of_collection).collect()
}

/// The records that `cat` prints after `pack`.
fn records(path: &Path) -> Vec<Value> {
    eprintln!("{}", path.display());
    let scratch = Scratch::new();
    // Most of its damaged accents happen to be UTF-8, so it has two readings.
    let flags = if path.ends_with("biopics.csv") { "--encoding latin1" } else { "" };
    Outcome::of(scratch.command(&format!("pack -o a.bl {flags}")).arg(path)).succeeds();
    scratch.run("cat a.bl").records()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn probes(truth: &Value) -> impl Iterator<Item = (usize, &Value)> {
    entries(&truth["probes"]).map(|(index, value)| (index.parse().unwrap(), value))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::from(value == true))
}

/// Equality, given the ground truth's own ways to write bytes, complex numbers, maps and NaN.
fn agrees(ours: &Value, truth: &Value) -> bool {
    match (ours, truth) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            let (a, b) = (a.as_f64().unwrap(), b.as_f64().unwrap());
            (a - b).abs() <= 1e-12 * b.abs()
        }
        (Value::String(_), Value::Object(_)) => {
            truth["hex"]
                == String::from_iter(unbase64(ours).iter().map(|byte| format!("{byte:02x}")))
        }
        (Value::String(a), Value::String(b)) if a == "NaN" => b.eq_ignore_ascii_case(a),
        (Value::Array(_), Value::Object(_)) => agrees(ours, &json!([truth["re"], truth["im"]])),
        (Value::Object(map), Value::Array(pairs)) => {
            map.len() == pairs.len()
                && pairs.iter().all(|pair| agrees(&map[pair[0].as_str().unwrap()], &pair[1]))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agrees(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && b.iter().all(|(key, b)| agrees(&ours[key], b))
        }
        _ => ours == truth,
    }
}

/// Passes where the ground truth has no such figure.
#[track_caller]
fn check(ours: impl Into<Value>, truth: Option<&Value>) {
    let ours = ours.into();
    assert!(truth.is_none_or(|truth| agrees(&ours, truth)), "{ours} is not {truth:?}");
}

fn text_bytes(records: &[Value], field: &str) -> usize {
    records.iter().filter_map(|record| record[field].as_str()).map(str::len).sum()
}

#[test]
fn json_lines() {
    for (path, truth) in files("jsonl/") {
        let theirs = std::fs::read_to_string(&path).unwrap();
        let theirs = theirs.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let records = records(&path);
        assert_eq!(records.len(), truth["records"]);
        assert!(theirs.eq(records));
    }
}

#[test]
fn text() {
    for (path, truth) in files("text/") {
        let records = records(&path);
        let ends = truth["lf"].as_u64().unwrap() + truth["crlf"].as_u64().unwrap();
        assert_eq!(text_bytes(&records, "text") as u64 + ends, truth["bytes"]);
        let theirs = std::fs::read_to_string(&path).unwrap();
        assert!(theirs.lines().eq(records.iter().map(|record| record["text"].as_str().unwrap())));
    }
}

#[test]
fn csv() {
    for (path, truth) in files("csv/") {
        let records = records(&path);
        assert_eq!(records.len(), truth["records"]);
        for (index, cells) in probes(&truth) {
            for (name, cell) in items(&truth["header"]).iter().zip(items(cells)) {
                let (ours, cell) =
                    (&records[index][name.as_str().unwrap()], cell.as_str().unwrap());
                assert!(
                    ours == cell
                        || (ours.is_null() && cell == "NA")
                        || ours.as_f64().is_some_and(|n| Ok(n) == cell.parse()),
                    "{name}"
                );
            }
        }
        for (name, count) in entries(&truth["distinct"]) {
            assert_eq!(
                HashSet::<_>::from_iter(records.iter().map(|r| &r[name])).len(),
                *count,
                "{name}"
            );
        }
        if path.ends_with("penguins.csv") {
            assert_eq!(
                (&records[3]["body_mass_g"], &records[3]["sex"]),
                (&json!(null), &json!("NA"))
            );
        }
    }
}

#[test]
fn parquet() {
    for (path, truth) in files("parquet/") {
        let records = records(&path);
        assert_eq!(records.len(), truth["rows"]);
        probes(&truth).for_each(|(index, row)| check(records[index].clone(), Some(row)));
        for (name, column) in entries(&truth["columns"]) {
            let values = || records.iter().map(|record| &record[name]);
            assert_eq!(values().filter(|value| value.is_null()).count(), column["nulls"]);
            let total: i128 = values().filter_map(|value| value.as_number()?.as_i128()).sum();
            check(total as f64, column.get("sum"));
            check(text_bytes(&records, name), column.get("utf8_bytes"));
        }
    }
}

#[test]
fn npy() {
    for (path, truth) in files("npy/") {
        let (records, shape) = (records(&path), items(&truth["shape"]));
        assert_eq!(records.len(), *shape.first().unwrap_or(&json!(1)));
        let elements = |record: &Value| match &truth["dtype"] {
            Value::Array(fields) => {
                vec![fields.iter().map(|f| record[f[0].as_str().unwrap()].clone()).collect()]
            }
            _ if shape.len() > 1 => {
                assert_eq!(items(&record["shape"]), &shape[1..]);
                items(&record["data"]).to_vec()
            }
            _ => vec![record["data"].clone()],
        };
        let flat: Vec<Value> = records.iter().flat_map(elements).collect();
        check(&flat[..flat.len().min(8)], Some(&truth["first_8_c_order"]));
        if let Some(total) = truth["sum"].as_f64() {
            // Large values may cancel, so the order of adding shows.
            let magnitude: f64 = flat.iter().map(|value| number(value).abs()).sum();
            assert!((flat.iter().map(number).sum::<f64>() - total).abs() <= 1e-12 * magnitude);
        }
        for probe in items(&truth["probes"]) {
            let axes = items(&probe["index"]).iter().zip(shape);
            let at = axes.fold(0, |at, (i, len)| at * len.as_u64().unwrap() + i.as_u64().unwrap());
            check(flat[at as usize].clone(), Some(&probe["value"]));
        }
    }
}

#[test]
fn idx() {
    files("idx/").chunks(2).for_each(check_idx);
}

fn check_idx(pair: &[(PathBuf, Value)]) {
    #[derive(serde::Deserialize)]
    struct Digit {
        data: Vec<u8>,
        shape: [u32; 2],
        label: u8,
    }
    let [(images, of_images), (labels, of_labels)] = pair else { panic!("no pair") };
    let list = batchline::import::Import::from_paths(&[images, labels]).to_list().unwrap();
    let digits: Vec<Digit> = list.iter().map(Result::unwrap).collect();
    assert_eq!(json!([digits.len(), digits[0].shape[0], digits[0].shape[1]]), of_images["shape"]);
    assert_eq!(json!(digits[0].data[14 * 28..15 * 28]), of_images["record_0_row_14"]);
    let pixels = digits.iter().flat_map(|digit| &digit.data);
    assert_eq!(pixels.map(|&pixel| u64::from(pixel)).sum::<u64>(), of_images["sum"]);
    assert_eq!(
        Value::from_iter(digits[..10].iter().map(|digit| digit.label)),
        of_labels["first_10"]
    );
    assert_eq!(digits.iter().map(|digit| u64::from(digit.label)).sum::<u64>(), of_labels["sum"]);
}

#[test]
fn coco() {
    for (path, truth) in files("coco/") {
        let records = records(&path);
        assert_eq!(records.len(), truth["images"]);
        for record in &records {
            let (id, width, height) = (&record["id"], &record["width"], &record["height"]);
            let count = items(&record["annotations"]).len();
            let ours = json!({"id": id, "width": width, "height": height, "annotations": count});
            assert_eq!(ours, truth["per_image"][record["file_name"].as_str().unwrap()]);
        }
        let theirs: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let mut ids = Vec::from_iter(items(&theirs["categories"]).iter().map(|c| c["id"].as_u64()));
        ids.sort();
        for ours in records.iter().flat_map(|record| items(&record["annotations"])) {
            let mut original = items(&theirs["annotations"])
                .iter()
                .find(|a| a["id"] == ours["id"])
                .unwrap()
                .clone();
            if let Ok(index) = ids.binary_search(&original["category_id"].as_u64()) {
                original["category_index"] = index.into();
            }
            assert_eq!(*ours, original);
        }
    }
}

#[test]
fn webdataset() {
    for (path, truth) in files("webdataset/") {
        let records = records(&path);
        assert_eq!(records.len(), truth["samples"]);
        for (index, probe) in probes(&truth) {
            assert_eq!(records[index]["__key__"], probe["key"]);
            for (name, member) in entries(&probe["fields"]) {
                match name.as_str() {
                    "jpg" | "png" => {
                        assert_eq!(unbase64(&records[index][name]).len(), member["bytes"])
                    }
                    _ => assert!(!records[index][name.trim_end_matches(".gz")].is_null()),
                }
            }
        }
        for record in &records {
            check(record["cls"].clone(), truth["cls"].get(record["__key__"].as_str().unwrap()));
        }
    }
}

#[test]
fn every_image_packs_but_the_arithmetic_one() {
    let Some(images) = common::shared("data/images") else { return };
    let scratch = Scratch::new();
    let outcome = Outcome::of(scratch.command("pack --skip-bad --json -o a.bl").arg(images));
    let summary = outcome.says(&["testimgari.jpg", "arithmetic"]).records().remove(0);
    assert_eq!((&summary["records"], &summary["skipped"]), (&json!(153), &json!(1)));
}
