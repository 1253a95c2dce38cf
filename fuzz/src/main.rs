//! Fuzz targets for batchline's own parsers. `run.sh` builds this, and names one in `FUZZ_TARGET`.
//!
//! An error is fine. A panic ends the run even if the library catches it, as the hook aborts.

#![no_main]

mod index;
mod jpeg;
mod json;
mod list;
mod message_pack;
mod state;

use std::path::PathBuf;
use std::sync::LazyLock;

use batchline::{Dataset, KeyedRng};
use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};

/// Says whether the input is worth mutating further.
type Run = dyn Fn(&[u8]) -> bool + Send + Sync;

struct Target {
    seeds: fn() -> Vec<Vec<u8>>,
    run: Box<Run>,
    /// The share of mutations that replace a number.
    numbers: f64,
}

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let usual = |seeds, run: fn(&[u8])| {
        let run = Box::new(move |input: &[u8]| {
            run(input);
            true
        });
        Target { seeds, run, numbers: 0.2 }
    };
    match variable("FUZZ_TARGET").as_str() {
        "index" => usual(index::seeds, index::run),
        "jpeg" => usual(jpeg::seeds, jpeg::run),
        "json" => usual(json::seeds, json::run),
        "list" => usual(list::seeds, list::run),
        "message_pack" => usual(message_pack::seeds, message_pack::run),
        "state" => Target { seeds: state::seeds, run: Box::new(state::run), numbers: 0.8 },
        other => panic!("there is no target {other:?}"),
    }
});

fuzz_target!(
    init: {
        for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
            std::fs::write(format!("{}/seed-{number}", variable("FUZZ_CORPUS")), seed).unwrap();
        }
    },
    |input: &[u8]| -> Corpus {
        if (TARGET.run)(input) { Corpus::Keep } else { Corpus::Reject }
    }
);

// libFuzzer seldom makes the numbers at which arithmetic overflows, least of all as text.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = KeyedRng::new(seed.into());
    if size == 0 || !rng.chance(TARGET.numbers) {
        return fuzzer_mutate(data, size, max_size);
    }
    let edge = (u64::MAX >> [0, 0, 1, 32, 62, rng.below(64)][rng.below(6) as usize])
        .wrapping_add(rng.below(4))
        .wrapping_sub(2);
    let (mut input, at) = (data[..size].to_vec(), rng.below(size as u64) as usize);
    let starts_number =
        |&at: &usize| input[at].is_ascii_digit() && !input[at - 1].is_ascii_alphanumeric();
    let starts = Vec::from_iter((1..size).filter(starts_number));
    let (range, new) = match starts.get(rng.below(starts.len().max(1) as u64) as usize) {
        Some(&start) if input.is_ascii() => {
            let digits = input[start..].iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
            let text = if rng.chance(0.5) { edge.to_string() } else { format!("{edge:x}") };
            (start..start + digits, text.into_bytes())
        }
        _ if rng.chance(0.5) => (at..size.min(at + 8), edge.to_le_bytes().into()),
        _ => (at..at + 1, [&[0xcf][..], &edge.to_be_bytes()].concat()),
    };
    input.splice(range, new);
    let size = input.len().min(max_size);
    data[..size].copy_from_slice(&input[..size]);
    size
});

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use run.sh"))
}

fn path(name: &str) -> PathBuf {
    std::env::temp_dir().join(name)
}

/// Makes a new file, since the old one may still be mapped.
fn write(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = path(name);
    let _ = std::fs::remove_file(&path);
    std::fs::write(&path, content).unwrap();
    path
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).unwrap()
}

/// Parts the pieces of one input, so that each can grow and shrink.
const GAP: &[u8] = b"<GAP>";

fn pieces(mut input: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(at) = input.windows(GAP.len()).position(|window| window == GAP) {
        pieces.push(&input[..at]);
        input = &input[at + GAP.len()..];
    }
    pieces.push(input);
    pieces
}

/// Asks for what a loader would, at both ends of a dataset and past it.
fn sample<D: Dataset>(dataset: &D) -> Vec<D::Item> {
    let len = dataset.len();
    let indices = Vec::from_iter((0..len.min(12)).chain([len / 2, len.saturating_sub(1), len]));
    let _ = (dataset.fingerprint(), dataset.digest(), dataset.locality(), dataset.name(len / 2));
    dataset.memory_hints(&indices, &mut Vec::new());
    indices.into_iter().filter_map(|index| dataset.get(index).ok()).collect()
}
