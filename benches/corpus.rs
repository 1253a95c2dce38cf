//! Opening a corpus of 10^8 documents, and its windows beside those of the bare token file.

use std::time::Instant;

use batchline::batch::DType;
use batchline::loader::IntoBuilder;
use batchline::text::{Corpus, CorpusWriter, TokenWindows, Tokens, Window};
use batchline::{BoxError, Dataset, Loader, Mix, Storage};

const WINDOW: usize = 2048;
const ROUNDS: usize = 7;

fn write(
    prefix: &std::path::Path,
    documents: usize,
    len: fn(usize) -> usize,
) -> Result<Corpus, BoxError> {
    let (mut writer, tokens) = (CorpusWriter::create(&Storage::new(), prefix, 50_257)?, [7; 2000]);
    (0..documents).try_for_each(|number| writer.push(&tokens[..len(number)]))?;
    Ok(writer.finish()?)
}

fn private_kilobytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()
}

fn tokens_per_second(
    windows: impl IntoBuilder<Item = Window>,
    segments: bool,
) -> Result<f64, BoxError> {
    let collator = Tokens::<i64>::new().segments(segments);
    let loader =
        Loader::builder(windows).batch_size(64).drop_last(true).collate(collator).build()?;
    let (start, mut tokens) = (Instant::now(), 0);
    for batch in loader.into_batches().into_iter().take(6000) {
        tokens += batch?.inputs.len();
    }
    Ok(tokens as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let (many, long) = (folder.path().join("many"), folder.path().join("long"));
    drop(write(&many, 100_000_000, |number| 1 + number % 3)?);
    let (before, start) = (private_kilobytes(), Instant::now());
    let corpus = Corpus::open(&many)?;
    let (time, more) =
        (start.elapsed(), private_kilobytes().zip(before).map(|(a, b)| a.saturating_sub(b)));
    println!("opening {} documents: {time:.1?}, and {} kB", corpus.len(), more.unwrap_or_default());

    let corpus = write(&long, 200_000, |number| number * 7919 % 2000)?;
    let bare = TokenWindows::open(&[long.with_extension("bin")], DType::U16, WINDOW)?;
    let mix = || {
        ["a", "b"]
            .into_iter()
            .fold(Mix::new(), |mix, name| mix.source(name, corpus.windows(WINDOW), 1.0))
    };
    let mut ratios = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        let floor = tokens_per_second(bare.clone(), false)?;
        ratios[0].push(tokens_per_second(corpus.windows(WINDOW), false)? / floor);
        ratios[1].push(tokens_per_second(mix(), false)? / floor);
        ratios[2].push(tokens_per_second(corpus.windows(WINDOW), true)? / floor);
    }
    for (name, mut ratios) in ["windows", "a mix of two", "with segments"].into_iter().zip(ratios) {
        ratios.sort_by(f64::total_cmp);
        println!("{name}, over `TokenWindows`: {:.2}", ratios[ROUNDS / 2]);
    }
    Ok(())
}
