//! Parquet files of shapes that the real collection lacks.

use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, DataType, Int32Type};
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use serde_json::json;

use crate::{Scratch, base64, png};

type Group<'a, 'b> = SerializedRowGroupWriter<'a, &'b mut Vec<u8>>;

pub fn file(schema: &str, about: Option<&str>, fill: impl FnOnce(&mut Group)) -> Vec<u8> {
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut bytes = Vec::new();
    let mut writer = SerializedFileWriter::new(&mut bytes, schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    fill(&mut group);
    group.close().unwrap();
    writer.append_key_value_metadata(KeyValue::new("huggingface".into(), about.map(String::from)));
    writer.close().unwrap();
    bytes
}

pub fn column<T: DataType>(
    group: &mut Group,
    values: &[T::T],
    definitions: &[i16],
    repetitions: &[i16],
) {
    let mut column = group.next_column().unwrap().unwrap();
    let repetitions = Some(repetitions).filter(|levels| !levels.is_empty());
    column.typed::<T>().write_batch(values, Some(definitions), repetitions).unwrap();
    column.close().unwrap();
}

pub fn hugging_face(second_image: &[u8]) -> Vec<u8> {
    let schema = "message m {
        optional group image { optional binary bytes; optional binary path (UTF8); }
        optional int32 label;
    }";
    let about =
        r#"{"info": {"features": {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}}}"#;
    file(schema, Some(about), |group| {
        column::<ByteArrayType>(group, &[png().into(), second_image.into()], &[2, 2], &[]);
        column::<ByteArrayType>(group, &["a.png".into()], &[2, 1], &[]);
        column::<Int32Type>(group, &[1, 0], &[1, 1], &[]);
    })
}

pub fn nested() -> Vec<u8> {
    let schema = "message m {
        optional group counts (MAP) {
            repeated group key_value { required binary key (UTF8); optional int32 value (UINT_32); }
        }
        optional group points (LIST) {
            repeated group list { optional group element { required int32 x; repeated int32 tags; } }
        }
        required group old (LIST) { repeated int32 array (DECIMAL(5, 2)); }
    }";
    file(schema, None, |group| {
        column::<ByteArrayType>(group, &["a".into(), "b".into()], &[2, 2, 1, 0], &[0, 1, 0, 0]);
        column::<Int32Type>(group, &[-1], &[3, 2, 1, 0], &[0, 1, 0, 0]);
        column::<Int32Type>(group, &[1, 2], &[3, 2, 3, 0, 1], &[0, 1, 1, 0, 0]);
        column::<Int32Type>(group, &[7, 8], &[4, 4, 2, 3, 0, 1], &[0, 2, 1, 1, 0, 0]);
        column::<Int32Type>(group, &[-5, 100], &[0, 1, 1, 0], &[0, 0, 1, 0]);
    })
}

#[test]
fn maps_lists_and_structs_nest_with_their_nulls() {
    let points = json!([{"x": 1, "tags": [7, 8]}, null, {"x": 2, "tags": []}]);
    let expected = json!([
        {"counts": {"a": u32::MAX, "b": null}, "points": points, "old": []},
        {"counts": {}, "points": null, "old": ["-0.05", "1.00"]},
        {"counts": null, "points": [], "old": []},
    ]);
    assert_eq!(Scratch::with("a.parquet", nested()).cat("a.parquet"), expected);
}

#[test]
fn a_hugging_face_folder_gives_images_and_classes() {
    let scratch = Scratch::with("repo/data/train-0.parquet", hugging_face(&png()));
    scratch.write("repo/data/train-1.parquet", hugging_face(b"not an image"));
    scratch.write("repo/README.md", "about");
    scratch.run("pack repo -o a.bl").fails(&["train-1.parquet: row 1"]);
    scratch.run("pack repo -o a.bl --skip-bad").succeeds();
    let record =
        |path, label| json!({"image": {"bytes": base64(&png()), "path": path}, "label": label});
    assert_eq!(
        scratch.cat("a.bl"),
        json!([record(Some("a.png"), 1), record(None, 0), record(Some("a.png"), 1)])
    );
    assert_eq!(scratch.run("inspect a.bl --json").records()[0]["classes"], json!(["cat", "dog"]));
}

#[test]
fn a_cut_file_and_a_pointer_are_named() {
    let whole = nested();
    Scratch::with("a.parquet", &whole[..whole.len() - 9])
        .run("cat a.parquet")
        .fails(&["truncated"]);
    Scratch::with("a.parquet", "version https://git-lfs")
        .run("cat a.parquet")
        .fails(&["git lfs pull"]);
}

#[test]
fn the_limit_on_decompression_does_not_trust_the_footer() {
    let honest = file("message m { optional binary a; }", None, |group| {
        column::<ByteArrayType>(group, &[vec![7; 5000].into()], &[1], &[]);
    });
    let scratch = Scratch::with("a.parquet", &honest);
    let stored = std::fs::File::open(scratch.path("a.parquet")).unwrap();
    let mut footer = ParquetMetaDataReader::new().parse_and_finish(&stored).unwrap().into_builder();
    let group = footer.take_row_groups().remove(0);
    let chunk = group.column(0).clone().into_builder().set_total_uncompressed_size(1);
    let group = group.into_builder().set_column_metadata(vec![chunk.build().unwrap()]);
    let footer = footer.add_row_group(group.build().unwrap()).build();
    let mut lying = honest;
    ParquetMetaDataWriter::new(&mut lying, &footer).finish().unwrap();
    scratch.write("b.parquet", lying);

    assert_eq!(scratch.cat("b.parquet"), scratch.cat("a.parquet"));
    for name in ["a", "b"] {
        let line = format!("cat {name}.parquet --max-decompressed-size 1000");
        scratch.run(&line).fails(&["over 1000 bytes", "--max-decompressed-size"]);
    }
}

#[test]
fn a_figure_beside_the_shards_is_not_taken_for_the_dataset() {
    let scratch = Scratch::with("repo/data/train.parquet", nested());
    scratch.write("repo/assets/banner.png", png());
    scratch.run("cat repo").fails(&["train.parquet", "--format parquet", "--format images"]);
    assert_eq!(scratch.cat("repo --format parquet"), scratch.cat("repo/data"));
    assert_eq!(scratch.cat("repo --format images")[0]["name"], "assets/banner.png");
}

#[cfg(unix)]
#[test]
fn shards_in_deep_and_linked_folders_are_each_read_once() {
    let scratch = Scratch::with("repo/a/1/2/3/4/5/6/7/8/9/a.parquet", nested());
    scratch.write("elsewhere/b.parquet", nested());
    for (target, link) in [("elsewhere", "repo/b"), ("repo", "repo/loop")] {
        std::os::unix::fs::symlink(scratch.path(target), scratch.path(link)).unwrap();
    }
    assert_eq!(scratch.run("cat repo").records().len(), 6);
}

#[test]
fn a_page_that_claims_a_huge_size_is_refused_before_it_is_unpacked() {
    let schema = parquet::schema::parser::parse_message_type("message m { optional binary a; }");
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties = Arc::new(properties.set_dictionary_enabled(false).build());
    let mut bytes = Vec::new();
    let mut writer =
        SerializedFileWriter::new(&mut bytes, Arc::new(schema.unwrap()), properties).unwrap();
    let mut group = writer.next_row_group().unwrap();
    column::<ByteArrayType>(&mut group, &[vec![7; 2 << 20].into()], &[1], &[]);
    group.close().unwrap();
    writer.close().unwrap();
    let scratch = Scratch::with("a.parquet", &bytes);
    scratch.run("pack a.parquet -o a.bl").succeeds();

    // The first header gives the page's type, then its size in four bytes, then its stored size.
    assert_eq!((&bytes[4..7], bytes[11]), (&[0x15, 0, 0x15][..], 0x15));
    bytes.splice(7..11, [0xfe, 0xff, 0xff, 0xff, 0x0f]);
    // The header has grown by a byte, which the page gives up to stay within its column.
    bytes[13] -= 2;
    scratch.write("a.parquet", bytes);
    let parts = ["a.parquet: row 0", "a page of 2147483647 bytes", "--max-record-size"];
    scratch.run("pack a.parquet -o a.bl").fails(&parts);
    let raised = "pack a.parquet -o a.bl --max-record-size 3G --max-decompressed-size 1G";
    scratch.run(raised).fails(&["--max-decompressed-size"]);
}

#[test]
fn the_classes_are_those_of_the_label() {
    let table = |second: &str, classes_of: &str| {
        let schema = format!(
            "message m {{ optional binary image; optional int32 {second}; optional int32 site; }}"
        );
        let about = json!({"info": {"features": {classes_of: {"names": ["a", "b"], "_type": "ClassLabel"}}}});
        Scratch::with(
            "a.parquet",
            file(&schema, Some(&about.to_string()), |group| {
                column::<ByteArrayType>(group, &[png().into()], &[1], &[]);
                column::<Int32Type>(group, &[1], &[1], &[]);
                column::<Int32Type>(group, &[0], &[1], &[]);
            }),
        )
    };
    assert_eq!(table("label", "site").classes("a.parquet"), json!(null));
    let scratch = table("species", "species");
    scratch.run("pack a.parquet -o a.bl").succeeds();
    let list = batchline::vision::ImageList::open(scratch.path("a.bl")).unwrap();
    assert_eq!((list.classes().len(), list.label(0).unwrap()), (2, Some(1)));
}

#[test]
fn every_kind_of_page_is_unpacked() {
    use parquet::file::properties::WriterVersion::{PARQUET_1_0, PARQUET_2_0};
    for codec in [Compression::GZIP(Default::default()), Compression::BROTLI(Default::default())] {
        for (version, dictionary) in
            [(PARQUET_1_0, true), (PARQUET_2_0, true), (PARQUET_2_0, false)]
        {
            let properties =
                WriterProperties::builder().set_compression(codec).set_writer_version(version);
            let bytes = one_column(
                properties.set_dictionary_enabled(dictionary).build(),
                &[&[b'x'; 99]],
                &[0, 1],
            );
            assert_eq!(
                Scratch::with("a.parquet", bytes).column("a.parquet", "a"),
                json!([null, "x".repeat(99)])
            );
        }
    }
}

pub fn one_column(properties: WriterProperties, values: &[&[u8]], definitions: &[i16]) -> Vec<u8> {
    let schema =
        parquet::schema::parser::parse_message_type("message m { optional binary a (UTF8); }");
    let mut bytes = Vec::new();
    let mut writer =
        SerializedFileWriter::new(&mut bytes, Arc::new(schema.unwrap()), Arc::new(properties))
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    column::<ByteArrayType>(
        &mut group,
        &Vec::from_iter(values.iter().map(|&value| value.into())),
        definitions,
        &[],
    );
    group.close().unwrap();
    writer.close().unwrap();
    bytes
}
