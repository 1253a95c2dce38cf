//! Examples as files of each format.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use batchline::list::{Codec, ListWriter};
use parquet::data_type::{ByteArrayType, Int64Type};
use parquet::file::writer::SerializedFileWriter;

use crate::Example;

pub const KINDS: [&str; 12] = [
    "jsonl",
    "jsonl.gz",
    "jsonl.zst",
    "marked.jsonl",
    "utf16.jsonl",
    "json",
    "csv",
    "tar",
    "tar.gz",
    "parquet",
    "arrow",
    "bl",
];

pub fn of_kind(kind: &str, examples: &[Example]) -> Vec<u8> {
    match kind {
        "jsonl" => json_lines(examples),
        "marked.jsonl" => format!("\u{feff}{}", text(examples).replace('\n', "\r\n\n")).into(),
        "utf16.jsonl" => {
            let text = format!("\u{feff}{}", text(examples));
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        }
        "json" => serde_json::to_vec_pretty(examples).unwrap(),
        "csv" => {
            let rows = examples.iter().map(|Example { id, text }| format!("{id},{text}\n"));
            format!("id,text\n{}", String::from_iter(rows)).into()
        }
        "tar" => tar(examples.iter().flat_map(|Example { id, text }| {
            // A long name has a header of its own.
            let key = format!("{id:0width$}", width = if id % 3 == 0 { 150 } else { 6 });
            [
                (format!("{key}.cls"), id.to_string().into()),
                (format!("{key}.txt"), text.clone().into()),
            ]
        })),
        "parquet" => parquet(examples),
        "arrow" => arrow(examples, false),
        "feather" => arrow(examples, true),
        "bl" => {
            let file = tempfile::tempdir().unwrap();
            let path = file.path().join("list.bl");
            let mut writer = ListWriter::create(&path, Codec::MessagePack).unwrap();
            examples.iter().for_each(|example| writer.push(example).unwrap());
            writer.finish().unwrap();
            std::fs::read(path).unwrap()
        }
        _ => match kind.rsplit_once('.').unwrap() {
            (inner, "gz") => gzip(&of_kind(inner, examples)),
            (inner, _) => zstd::encode_all(&of_kind(inner, examples)[..], 1).unwrap(),
        },
    }
}

fn text(examples: &[Example]) -> String {
    examples.iter().map(|example| serde_json::to_string(example).unwrap() + "\n").collect()
}

pub fn json_lines(examples: &[Example]) -> Vec<u8> {
    text(examples).into()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tar(members: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, &content[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn parquet(examples: &[Example]) -> Vec<u8> {
    let schema = "message m { required int64 id; required binary text (UTF8); }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    for rows in examples.chunks(70) {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let ids = Vec::from_iter(rows.iter().map(|row| row.id));
        column.typed::<Int64Type>().write_batch(&ids, None, None).unwrap();
        column.close().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let texts = Vec::from_iter(rows.iter().map(|row| row.text.as_str().into()));
        column.typed::<ByteArrayType>().write_batch(&texts, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

fn arrow(examples: &[Example], is_file: bool) -> Vec<u8> {
    let batch = |rows: &[Example]| {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.id)));
        let texts: ArrayRef =
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.text)));
        RecordBatch::try_from_iter([("id", ids), ("text", texts)]).unwrap()
    };
    let schema = batch(&[]).schema();
    if is_file {
        let mut writer = FileWriter::try_new(Vec::new(), &schema).unwrap();
        examples.chunks(170).for_each(|rows| writer.write(&batch(rows)).unwrap());
        return writer.into_inner().unwrap();
    }
    let mut writer = StreamWriter::try_new(Vec::new(), &schema).unwrap();
    examples.chunks(170).for_each(|rows| writer.write(&batch(rows)).unwrap());
    writer.into_inner().unwrap()
}
