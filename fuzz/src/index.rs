//! Megatron's `.idx`. The input's first two bytes are the size of the `.bin`.

use batchline::text::{Corpus, CorpusWriter, Overlong};
use batchline::{Dataset, Storage};

use crate::{path, read, sample, write};

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for vocabulary in [100, 100_000] {
        for lengths in [&[1][..], &[3, 0, 9], &[5, 1, 0, 0, 40, 2, 7, 16, 3]] {
            let mut writer = CorpusWriter::create(&Storage::new(), path("a"), vocabulary).unwrap();
            lengths.iter().for_each(|&len| writer.push(&vec![7; len]).unwrap());
            writer.finish().unwrap();
            let seed = [&(read("a.bin").len() as u16).to_le_bytes(), &read("a.idx")[..]].concat();
            // As a multimodal index ends.
            seeds.extend([[&seed[..], &vec![0; lengths.len()]].concat(), seed]);
        }
    }
    seeds
}

pub fn run(input: &[u8]) {
    let Some((size, index)) = input.split_first_chunk() else { return };
    let tokens = (0..u16::from_le_bytes(*size) % 1024).map(|at| u8::from(at % 8 == 0));
    write("a.bin", Vec::from_iter(tokens));
    let Ok(corpus) = Corpus::open(write("a.idx", index)) else { return };
    sample(&corpus.clone().vocabulary(2));
    if let Ok(lengths) = corpus.lengths() {
        assert_eq!(lengths.iter().sum::<usize>() as u64, corpus.token_count());
        for (index, len) in (0..).zip(lengths) {
            assert_eq!(corpus.get(index).unwrap().len(), len);
        }
    }
    for row in sample(&corpus.windows(7)).iter().filter_map(|window| window.to_row().ok()) {
        assert_eq!(row.segment_lens().iter().sum::<usize>(), row.tokens().len());
    }
    if let Ok(packed) = corpus.packed(16, Overlong::Split) {
        sample(&packed);
    }
}
