//! .npy and IDX.

use serde_json::json;

use crate::{Scratch, gzip};

pub fn npy(version: u8, descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}  \n");
    let length = (header.len() as u32).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), data].concat()
}

pub fn idx(kind: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let lengths = shape.iter().flat_map(|length| length.to_be_bytes());
    [&[0, 0, kind, shape.len() as u8][..], &Vec::from_iter(lengths), data].concat()
}

#[test]
fn element_types_and_header_versions() {
    let nested = "[('é', '>i2'), ('', '|V1'), ('p', [('x', '|u1')]), ('v', '|u1', (2,))]";
    let cases: [(u8, &str, &str, &[u8], _); 8] = [
        (1, "'>i2'", "(1, 2)", &[0xff, 0xfe, 1, 0], json!([{"data": [-2, 256], "shape": [2]}])),
        (2, "'<f2'", "(2,)", &[0, 0x3e, 0, 0xfc], json!([{"data": 1.5}, {"data": "-Infinity"}])),
        (1, "'<u8'", "()", &[0xff; 8], json!([{"data": u64::MAX}])),
        (1, "'>U2'", "(1,)", &[0, 1, 0xf9, 0x80, 0, 0, 0, 0], json!([{"data": "\u{1f980}"}])),
        (1, "'<M8[s]'", "(1,)", &i64::MIN.to_le_bytes(), json!([{"data": null}])),
        (1, "'<f4'", "(0, 3)", &[], json!([])),
        (1, "'<f4'", "(1, 0)", &[], json!([{"data": [], "shape": [0]}])),
        (3, nested, "(1,)", &[0, 5, 9, 6, 7, 8], json!([{"é": 5, "p": {"x": 6}, "v": [7, 8]}])),
    ];
    for (version, descr, shape, data, expected) in cases {
        assert_eq!(
            Scratch::with("a.npy", npy(version, descr, false, shape, data)).cat("a.npy"),
            expected
        );
    }
}

#[test]
fn fortran_order_gives_the_same_list_as_c_order() {
    // Large enough for several jobs.
    let (rows, height, width) = (12_000, 3, 5);
    let value = |row: usize, y: usize, x: usize| ((row * 31 + y * 7 + x) as u16).to_le_bytes();
    let count = rows * height * width;
    let c = (0..count).flat_map(|n| value(n / width / height, n / width % height, n % width));
    let fortran = (0..count).flat_map(|n| value(n % rows, n / rows % height, n / rows / height));
    let scratch =
        Scratch::with("c.npy", npy(1, "'<u2'", false, "(12000, 3, 5)", &Vec::from_iter(c)));
    scratch
        .write("f.npy.gz", gzip(npy(1, "'<u2'", true, "(12000, 3, 5)", &Vec::from_iter(fortran))));
    scratch.run("pack c.npy -o c.bl").succeeds();
    scratch.run("pack f.npy.gz -o f.bl").succeeds();
    assert!(scratch.read("c.bl") == scratch.read("f.bl"));
}

#[test]
fn bad_arrays_are_refused_by_cause() {
    let cases = [
        (npy(1, "'|O'", false, "(1,)", b"\x80\x04"), "pickled"),
        (npy(1, "[('a', '|O')]", false, "(1,)", b"\x80\x04"), "pickled"),
        (npy(1, "'|u1'", false, "(3, 2)", &[0; 5]), "row 2 of 3: the file is truncated"),
        (npy(1, "'|u1'", true, "(3, 2)", &[0; 5]), "truncated"),
        (npy(1, "'|u1'", false, "(2,)", &[0; 3]), "more bytes"),
        (npy(1, "'<f8'", false, "(1, 99999999999, 99999999999)", &[]), "--max-record-size"),
        (npy(1, "'<f8'", false, "(999999999999999, 0)", &[]), "nothing in them"),
        (npy(1, &"[".repeat(50_000), false, "()", &[]), "malformed"),
        (npy(9, "'|u1'", false, "()", &[0]), "version 9"),
    ];
    for (content, cause) in cases {
        Scratch::with("a.npy", content).run("pack a.npy -o a.bl").fails(&["a.npy", cause]);
    }
}

#[test]
fn idx_images_are_paired_with_their_labels() {
    let scratch = Scratch::new();
    for (split, first) in [("train", 1), ("t10k", 5)] {
        scratch.write(
            format!("{split}-images-idx3-ubyte.gz"),
            gzip(idx(8, &[1, 1, 2], &[first, 200])),
        );
        scratch.write(format!("{split}-labels-idx1-ubyte.gz"), gzip(idx(8, &[1], &[first + 1])));
    }
    let record = |first: u8| json!({"data": [first, 200], "shape": [1, 2], "label": first + 1});
    assert_eq!(scratch.cat("train-{labels-idx1,images-idx3}-ubyte.gz"), json!([record(1)]));
    let both = "{t10k,train}-{images-idx3,labels-idx1}-ubyte.gz";
    assert_eq!(scratch.cat(both), json!([record(5), record(1)]));
    scratch.run("cat . --format idx").fails(&["t10k-images", "train-images", "different splits"]);
    scratch.run("cat train-images-idx3-ubyte.gz").succeeds().says(&["train-labels-idx1-ubyte.gz"]);
    scratch.write("two", idx(8, &[2], &[0, 1]));
    scratch.run("cat train-images-idx3-ubyte.gz two").fails(&["1 records", "2 labels"]);
}
