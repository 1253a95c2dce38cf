use std::path::{Path, PathBuf};

use batchline::batch::DType;
use batchline::text::{Inputs, TokenWindows, Tokens};
use batchline::{Dataset, Loader};

use crate::{common, in_order};

fn stored(tokens: impl Iterator<Item = u32>, dtype: DType) -> Vec<u8> {
    tokens.flat_map(|token| token.to_le_bytes().into_iter().take(dtype.size())).collect()
}

fn write(folder: &Path, name: &str, parts: &[&[u8]]) -> PathBuf {
    std::fs::write(folder.join(name), parts.concat()).unwrap();
    folder.join(name)
}

fn npy(descr: &str, fortran: &str, shape: &str) -> Vec<u8> {
    let text =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': ({shape}), }} \n");
    [&b"\x93NUMPY\x01\x00"[..], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}

fn llm_c(magic: u32, count: u32) -> Vec<u8> {
    stored([magic, 1, count].into_iter().chain([0; 253]), DType::U32)
}

#[test]
fn windows_have_shifted_targets_and_never_span_two_shards() {
    let folder = tempfile::tempdir().unwrap();
    for (dtype, base) in [(DType::U16, 65_000), (DType::U32, u32::MAX - 999)] {
        // Two windows exactly, none, none, and one with the second a token short.
        let shards = [0..75, 100..100, 200..237, 300..374].map(|tokens| {
            let name = format!("{}.bin", tokens.start);
            write(folder.path(), &name, &[&stored(tokens.map(|token| base + token), dtype)])
        });
        let mapped = TokenWindows::open(&shards, dtype, 37).unwrap();
        let from =
            |shift: u32| [0, 37, 300].into_iter().flat_map(move |at| at + shift..at + shift + 37);
        for windows in [mapped.clone(), mapped.positioned_reads(true)] {
            let builder = || Loader::builder(windows.clone()).batch_size(9);
            let batch = in_order(builder().collate(Tokens::<i64>::new())).remove(0);
            assert_eq!(batch.inputs.shape(), [3, 37]);
            assert!(batch.inputs.iter().copied().eq(from(0).map(|at| i64::from(base + at))));
            assert!(batch.targets.iter().copied().eq(from(1).map(|at| i64::from(base + at))));
            let inputs = in_order(builder().collate(Inputs::<u32>::new())).remove(0);
            assert!(inputs.iter().copied().eq(from(0).map(|at| base + at)));
            assert_eq!(
                windows.get(2).unwrap().to_vec().unwrap(),
                Vec::from_iter(base + 300..base + 338)
            );
            assert!(windows.get(3).is_err());
        }
    }
}

#[test]
fn a_header_is_skipped_or_refused_and_never_read_as_tokens() {
    let folder = tempfile::tempdir().unwrap();
    let open = |header: &[u8], dtype| {
        let path = write(folder.path(), "tokens.gz", &[header, &stored(1..7, dtype)]);
        TokenWindows::open(&[path], dtype, 5)
            .map(|windows| windows.get(0).unwrap().to_vec().unwrap())
    };
    for (header, dtype) in [
        (npy("<u2", "False", "6,"), DType::U16),
        (npy("<u4", "False", "2, 3"), DType::U32),
        (llm_c(20240520, 6), DType::U16),
        (llm_c(20240801, 6), DType::U32),
    ] {
        assert_eq!(open(&header, dtype).unwrap(), [1, 2, 3, 4, 5, 6]);
        // Whatever is cut from or flipped in a header, there is an answer and no panic.
        for at in 8..header.len().min(80) {
            let mut damaged = header.clone();
            damaged[at] ^= 0x11;
            assert!(open(&damaged, dtype).ok().is_none_or(|tokens| tokens == [1, 2, 3, 4, 5, 6]));
            assert!(open(&header[..at], dtype).is_err());
        }
    }
    for (header, expected) in [
        (npy("<u4", "False", "3,"), "U32 tokens, not U16"),
        (npy(">u2", "False", "6,"), "its elements are >u2"),
        (npy("<u2", "True", "2, 3"), "Fortran"),
        (npy("<u2", "False", "7,"), "says 7 tokens"),
        (llm_c(20240520, 5), "says 5 tokens"),
        (llm_c(20240522, 6), "evaluation"),
        (b"\x1f\x8b\x08\x00".to_vec(), "gzip"),
        (vec![0], "no whole number"),
    ] {
        let error = open(&header, DType::U16).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("tokens.gz"), "{error}");
    }
}

#[test]
fn wrong_arguments_and_a_shrunken_file_are_errors() {
    let _watchdog = common::watchdog();
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "a.bin", &[&stored(0..50, DType::U16)]);
    assert!(TokenWindows::open(&[&path], DType::F32, 4).is_err());
    assert!(
        [0, 50, usize::MAX]
            .iter()
            .all(|&len| TokenWindows::open(&[&path], DType::U16, len).is_err())
    );
    assert!(TokenWindows::open(&[folder.path()], DType::U16, 4).is_err());

    let windows = TokenWindows::open(&[&path], DType::U16, 4).unwrap().positioned_reads(true);
    write(folder.path(), "a.bin", &[&stored(0..20, DType::U16)]);
    assert_ne!(
        windows.fingerprint(),
        TokenWindows::open(&[&path], DType::U16, 4).unwrap().fingerprint()
    );
    let mut loader = Loader::builder(windows).collate(Inputs::<u32>::new()).build().unwrap();
    let error = loader.epoch().into_iter().find_map(Result::err).unwrap();
    assert!(error.to_string().contains("a.bin"), "{error}");
}

#[test]
fn real_tokens_come_back_as_they_are_stored() {
    let names =
        ["data/tokens/shakespeare_char_val.bin", "data-more/tokens/shakespeare_llama_val.bin"];
    names.into_iter().filter_map(common::shared).for_each(check_real_tokens);
}

fn check_real_tokens(path: PathBuf) {
    let windows = TokenWindows::open(&[&path], DType::U16, 256).unwrap();
    let batches = in_order(Loader::builder(windows).batch_size(64).collate(Inputs::<u32>::new()));
    let read = stored(batches.iter().flat_map(|batch| batch.to_vec()), DType::U16);
    let file = std::fs::read(path).unwrap();
    assert!(file.starts_with(&read) && file.len() - read.len() <= 512);
}

#[cfg(unix)]
#[test]
fn a_shard_that_is_replaced_is_the_first_one_or_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (stored(0..5, DType::U16), stored(5..10, DType::U16));
    let paths =
        Vec::from_iter((0..1100).map(|n| write(folder.path(), &format!("{n}.bin"), &[&old])));
    let [mapped, many] = [8, 1100].map(|n| TokenWindows::open(&paths[..n], DType::U16, 4).unwrap());
    let read = |windows: &TokenWindows, index| windows.get(index).unwrap().to_vec();
    (0..1100).for_each(|index| assert_eq!(read(&many, index).unwrap(), [0, 1, 2, 3, 4]));

    common::replace_unseen(&paths[7], &new);
    assert_eq!(read(&mapped, 7).unwrap(), [0, 1, 2, 3, 4]);
    for windows in [many, mapped.clone().positioned_reads(true), mapped.positioned_reads(false)] {
        let error = read(&windows, 7).unwrap_err().to_string();
        assert!(error.contains("7.bin") && error.contains("replaced"), "{error}");
        read(&windows, 6).unwrap();
    }
}

#[test]
fn signed_tokens_are_read_as_their_file_declares_them() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = |width| {
        Vec::from_iter(
            [70_000i64, 1, 2, -100, 4]
                .map(i64::to_le_bytes)
                .iter()
                .flat_map(|token| token[..width].to_vec()),
        )
    };
    let index = |code: u8| [b"MMIDIDX\0\0", &1u64.to_le_bytes()[..], &[code], &[0; 16]].concat();
    for (dtype, code, descr) in [(DType::I32, 4, "<i4"), (DType::I64, 5, "<i8")] {
        write(folder.path(), "a.idx", &[&index(code)]);
        let megatron = write(folder.path(), "a.bin", &[&tokens(dtype.size())]);
        let array =
            write(folder.path(), "a.npy", &[&npy(descr, "False", "5,"), &tokens(dtype.size())]);
        for (path, asked) in
            [(&megatron, dtype), (&megatron, DType::U32), (&array, dtype), (&array, DType::U32)]
        {
            let windows = TokenWindows::open(&[path], asked, 2).unwrap();
            assert_eq!(
                (windows.len(), windows.get(0).unwrap().to_vec().unwrap()),
                (2, vec![70_000, 1, 2])
            );
            let error = windows.get(1).unwrap().to_vec().unwrap_err().to_string();
            assert!(error.contains("-100, which is no token"), "{error}");
            let error = TokenWindows::open(&[path], DType::U16, 2).unwrap_err().to_string();
            assert!(error.contains(&format!("says {dtype:?} tokens, not U16")), "{error}");
        }
    }
    // The same bytes were read rightly as `U32` without the index, so states on them must resume.
    let path = write(folder.path(), "b.bin", &[&tokens(4)]);
    let open = || TokenWindows::open(&[&path], DType::U32, 2).map(|windows| windows.fingerprint());
    let bare = open().unwrap();
    write(folder.path(), "b.idx", &[&index(4)]);
    assert_eq!(open().unwrap(), bare);
    write(folder.path(), "b.idx", &[&index(8)]);
    assert!(open().unwrap_err().to_string().contains(".idx file beside it says U16"));
}

#[test]
fn a_bin_file_that_is_shorter_than_its_index_gets_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let (counts, places) = ([2u64, 0].map(u64::to_le_bytes), [0u64, 8].map(u64::to_le_bytes));
    let lengths = [4u32, 6].map(u32::to_le_bytes);
    let index = [
        b"MMIDIDX\0\0",
        &1u64.to_le_bytes()[..],
        &[8],
        counts.as_flattened(),
        lengths.as_flattened(),
        places.as_flattened(),
    ];
    write(folder.path(), "a.idx", &index);
    for (size, is_short) in [(20, false), (12, true)] {
        let path = write(folder.path(), "a.bin", &[&vec![0; size]]);
        let (_, log) =
            crate::recorder::traced(|| TokenWindows::open(&[&path], DType::U16, 2).unwrap());
        assert_eq!(log.contains("cut short"), is_short, "{log}");
    }
}
