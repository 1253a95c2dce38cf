//! .npy, .npz, IDX and CIFAR.

use std::io::Write;

use batchline::Dataset;
use batchline::import::Import;
use batchline::vision::{Decoder, ImageList};
use serde_json::json;

use crate::archives::tar;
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

fn bytes(shape: &str, data: &[u8]) -> Vec<u8> {
    npy(1, "'|u1'", false, shape, data)
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in arrays {
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn python_2_headers_are_read_and_deep_ones_are_refused_at_once() {
    let old = npy(1, "[(u'Lu', '|u1'), (u'it\\'s (', '|u1')]", false, "(1L,)", &[3, 4]);
    assert_eq!(Scratch::with("a.npy", old).cat("a.npy"), json!([{"Lu": 3, "it's (": 4}]));
    for open in ["[", "(", "{"] {
        let deep = npy(1, &open.repeat(40), false, "()", &[]);
        Scratch::with("a.npy", deep).run("cat a.npy").fails(&["malformed"]);
    }
}

#[test]
fn npy_files_are_paired_unless_they_are_shards() {
    let scratch = Scratch::with("x_a.npy", bytes("(2, 2)", &[1, 2, 3, 4]));
    scratch.write("x_b.npy", bytes("(1, 2)", &[5, 6]));
    scratch.write("y_a.npy", bytes("(2, 1)", &[7, 8]));
    scratch.write("y_b.npy", bytes("(1,)", &[9]));
    scratch.write("answers.npy", bytes("(2,)", &[7, 8]));
    scratch.write("masks.npy", npy(1, "'|u1'", true, "(2, 2)", &[0, 0, 1, 1]));
    scratch.write("wide.npy", bytes("(1, 3)", &[0; 3]));
    let first = json!({"data": [1, 2], "shape": [2], "label": 7});
    for pair in ["x_a.npy y_a.npy", "answers.npy x_a.npy"] {
        assert_eq!(scratch.cat(pair)[0], first);
    }
    assert_eq!(scratch.column("x_{a,b}.npy y_{b,a}.npy", "label"), json!([7, 8, 9]));
    let masked = json!({"data": [3, 4], "shape": [2], "label": [0, 1], "label_shape": [2]});
    assert_eq!(scratch.cat("x_a.npy masks.npy")[1], masked);
    let shards = scratch.run("cat x_a.npy x_b.npy");
    assert_eq!((shards.stderr.clone(), shards.records().len()), (String::new(), 3));
    assert_eq!(
        scratch.run("cat x_a.npy wide.npy").says(&["wide.npy", "labels.npy"]).records().len(),
        3
    );
    scratch.run("cat x_a.npy y_b.npy").fails(&["2 records", "1 labels"]);
    scratch.run("cat x_a.npy x_b.npy y_a.npy").fails(&["x_b.npy", "which labels"]);
    scratch.write("y_a.npy", bytes("(2, 1)", &[7]));
    scratch.run("cat x_a.npy y_a.npy").fails(&["y_a.npy: row 1 of 2", "truncated"]);
}

#[test]
fn an_npz_gives_a_field_for_each_array() {
    let fortran = npy(1, "'|u1'", true, "(2, 2)", &[1, 3, 2, 4]);
    let whole =
        npz(&[("x", fortran), ("y", bytes("(2, 1)", &[7, 8])), ("seed", bytes("()", &[0]))]);
    let scratch = Scratch::with("a.npz", &whole);
    let expected = [
        json!({"x": [1, 2], "x_shape": [2], "y": 7}),
        json!({"x": [3, 4], "x_shape": [2], "y": 8}),
    ];
    assert_eq!(scratch.run("cat a.npz").says(&["seed.npy"]).records(), expected);
    scratch.write("a.npz", &whole[..whole.len() - 30]);
    scratch.run("cat a.npz").fails(&["truncated"]);

    let named = |names: [&'static str; 3]| {
        npz(&names.map(|name| {
            (
                name,
                bytes(
                    if name.len() > 6 { "(1,)" } else { "(2,)" },
                    &[5, 6][..if name.len() > 6 { 1 } else { 2 }],
                ),
            )
        }))
    };
    scratch.write("a.npz", named(["x_train", "y_train", "x_test"]));
    scratch.run("cat a.npz").fails(&["splits", "--records-in train"]);
    assert_eq!(scratch.cat("a.npz --records-in train"), json!([{"x_train": 5, "y_train": 5}]));
    scratch.run("cat a.npz --records-in val").fails(&["\"val\"", "x_test"]);
    scratch.write("a.npz", named(["a", "b", "classes"]));
    scratch.run("cat a.npz").fails(&["\"classes\" has 1", "--records-in"]);
    assert_eq!(scratch.cat("a.npz --records-in a,b")[1], json!({"a": 6, "b": 6}));
}

/// The first sample's size, first two pixels and label.
fn first_picture(
    scratch: &Scratch,
    names: &[&str],
) -> Result<(u32, u32, Vec<u8>, Option<i64>), String> {
    let paths = Vec::from_iter(names.iter().map(|name| scratch.path(name)));
    let list = ImageList::new(Import::from_paths(&paths).to_list::<()>().unwrap()).unwrap();
    let sample = list.get(0).map_err(|error| error.to_string())?;
    let picture = sample.decode(&Decoder::new()).unwrap();
    Ok((picture.width(), picture.height(), picture.pixels()[..6].to_vec(), sample.label()))
}

#[test]
fn arrays_are_pictures() {
    let values = Vec::from_iter(200..240);
    let cases = [
        ("(1, 5, 2)", 10, [200, 200, 200, 201, 201, 201]),
        ("(1, 5, 2, 1)", 10, [200, 200, 200, 201, 201, 201]),
        ("(1, 5, 2, 3)", 30, [200, 201, 202, 203, 204, 205]),
        ("(1, 5, 2, 4)", 40, [200, 201, 202, 204, 205, 206]),
        ("(1, 3, 5, 2)", 30, [200, 210, 220, 201, 211, 221]),
    ];
    for (shape, len, pixels) in cases {
        let scratch = Scratch::with("a.npy", bytes(shape, &values[..len]));
        scratch.write(
            "a.npz",
            npz(&[("images", scratch.read("a.npy")), ("y", bytes("(1, 1)", &[4]))]),
        );
        assert_eq!(first_picture(&scratch, &["a.npy"]), Ok((2, 5, pixels.into(), None)));
        assert_eq!(first_picture(&scratch, &["a.npz"]), Ok((2, 5, pixels.into(), Some(4))));
    }
    let scratch = Scratch::with("i-ubyte", idx(8, &[1, 1, 2], &[3, 9]));
    scratch.write("l-ubyte", idx(8, &[1], &[7]));
    assert_eq!(
        first_picture(&scratch, &["i-ubyte", "l-ubyte"]),
        Ok((2, 1, vec![3, 3, 3, 9, 9, 9], Some(7)))
    );
    let refused = [
        (npy(1, "'<f8'", false, "(1, 1, 2)", &[1f64.to_le_bytes(); 2].concat()), "0 to 255"),
        (npy(1, "'<u2'", false, "(1, 1, 2)", &[0, 1, 0, 0]), "0 to 255"),
        (bytes("(1, 2, 2, 2)", &[0; 8]), "[2, 2, 2]"),
    ];
    for (content, cause) in refused {
        let error = first_picture(&Scratch::with("a.npy", content), &["a.npy"]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn cifar_is_read_in_its_binary_form() {
    let planes = Vec::from_iter((0..3072).map(|at| (at / 1024 * 100 + at % 2) as u8));
    let scratch = Scratch::with("c/data_batch_1.bin", [&[9][..], &planes, &[0], &planes].concat());
    scratch.write("c/batches.meta.txt", "plane\ncar\n\n");
    scratch.write("train.bin", [&[19, 99][..], &planes].concat());
    let pixels = vec![0, 100, 200, 1, 101, 201];
    assert_eq!(first_picture(&scratch, &["c"]), Ok((32, 32, pixels.clone(), Some(9))));
    assert_eq!(first_picture(&scratch, &["train.bin"]), Ok((32, 32, pixels, Some(99))));
    assert_eq!(scratch.column("train.bin", "coarse_label"), json!([19]));
    assert_eq!(scratch.classes("c/data_batch_1.bin"), json!(["plane", "car"]));
    assert_eq!(
        scratch.run("bench train.bin --samples 1 --json").records()[0]["workload"],
        "images"
    );

    scratch.write("c/test_batch.bin", &scratch.read("c/data_batch_1.bin")[..5000]);
    scratch.run("cat c").fails(&["different splits"]);
    scratch.run("cat c/test_batch.bin").fails(&["row 1", "truncated"]);
    scratch.write("py/data_batch_1", b"\x80\x02}q\x01");
    scratch.write("py.tar.gz", gzip(tar(&[("cifar-10-batches-py/data_batch_1", b"\x80\x02}")])));
    for pickled in ["py", "py/data_batch_1", "py.tar.gz"] {
        scratch.run(&format!("cat {pickled}")).fails(&["pickled", "cifar-10-binary.tar.gz"]);
    }
}
