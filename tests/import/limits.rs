//! Small files that ask for much, read with 1 GiB of memory.

#![cfg(target_os = "linux")]

use parquet::basic::Compression;
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;

use crate::parquet::one_column;
use crate::{Outcome, Scratch, gzip, png};

fn capped(scratch: &Scratch, line: &str) -> Outcome {
    let script = format!("ulimit -v 1048576; exec \"$0\" {line} --workers 2");
    let mut shell = std::process::Command::new("sh");
    Outcome::of(shell.current_dir(&scratch.0).args([
        "-c",
        &script,
        env!("CARGO_BIN_EXE_batchline"),
    ]))
}

#[test]
fn a_row_group_that_claims_too_few_rows() {
    let mut bytes = one_column(WriterProperties::default(), &[&b"x"[..]; 7], &[1; 7]);
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone()));
    let mut footer = footer.unwrap().into_builder();
    let group = footer.take_row_groups().remove(0).into_builder().set_num_rows(3).build().unwrap();
    ParquetMetaDataWriter::new(&mut bytes, &footer.add_row_group(group).build()).finish().unwrap();
    let scratch = Scratch::with("a.parquet", bytes);
    capped(&scratch, "pack a.parquet -o a.bl").fails(&["more than the 3 rows"]);
    capped(&scratch, "verify a.parquet").fails(&["1 fault"]);
}

#[test]
fn a_schema_100_000_deep() {
    // In Thrift: version 1, then a list of 100,001 nodes, each a required group of one but the last.
    let group = b"\x35\x00\x18\x01g\x15\x02\x00".repeat(100_000);
    let footer = [
        b"\x15\x02\x19\xfc\xa1\x8d\x06",
        &group[..],
        b"\x15\x02\x25\x00\x18\x01a\x00\x16\x00\x19\x0c\x00",
    ]
    .concat();
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    capped(&Scratch::with("a.parquet", file), "cat a.parquet")
        .fails(&["nested more than 128 deep"]);
}

#[test]
fn a_page_that_unpacks_to_more_than_it_declares() {
    for codec in [Compression::GZIP(Default::default()), Compression::BROTLI(Default::default())] {
        let properties =
            WriterProperties::builder().set_compression(codec).set_dictionary_enabled(false);
        let mut bytes = one_column(properties.build(), &[&vec![b'x'; 2 << 20]], &[1]);
        // The page's size, which takes four bytes, becomes 100.
        assert_eq!((&bytes[4..7], bytes[11]), (&[0x15, 0, 0x15][..], 0x15));
        bytes[7..11].copy_from_slice(&[0xc8, 0x81, 0x80, 0]);
        capped(&Scratch::with("a.parquet", bytes), "cat a.parquet")
            .fails(&["over the 100 bytes that it declares"]);
    }
}

#[test]
fn a_row_of_200_million_commas() {
    let commas = gzip([b','; 1_000_000]).repeat(200);
    for (start, line) in [("", "line 1"), ("a,b\n1,2\n", "line 3")] {
        let scratch = Scratch::with("a.csv.gz", [gzip(start), commas.clone()].concat());
        capped(&scratch, "pack a.csv.gz -o a.bl").fails(&[line, "over 1048576 columns"]);
    }
    let quoted = format!("a,b\n1,\"{}\"\n", ",".repeat(1_500_000));
    capped(&Scratch::with("a.csv", quoted), "pack a.csv -o a.bl").succeeds();
}

#[test]
fn a_picture_that_declares_gigabytes() {
    let mut header =
        [*b"IHDR", 16_384u32.to_be_bytes(), 16_384u32.to_be_bytes(), [16, 6, 0, 0]].concat();
    header.push(0);
    let mut checksum = flate2::Crc::new();
    checksum.update(&header);
    let tiny = [&png()[..12], &header, &checksum.sum().to_be_bytes(), &png()[33..]].concat();
    let padded = [&tiny[..], &vec![0; 3 << 20]].concat();
    let gif =
        b"GIF89a\0\x40\0\x40\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;"
            .to_vec();
    for (content, cause) in
        [(tiny, "too short for 16384×16384"), (padded, "no memory"), (gif, "no memory")]
    {
        let scratch = Scratch::with("d/vast.png", content);
        scratch.write("d/good.png", png());
        capped(&scratch, "pack d -o a.bl").fails(&["vast.png", cause]);
        capped(&scratch, "pack d -o a.bl --skip-bad").succeeds().says(&["vast.png", cause]);
    }
}
