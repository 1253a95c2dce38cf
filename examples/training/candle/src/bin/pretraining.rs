//! From raw text to a language model, on a mix that can change whenever the run goes on.
//!
//! ```sh
//! curl -LO https://huggingface.co/openai-community/gpt2/resolve/main/tokenizer.json
//! batchline launch -n 2 -- pretraining tokenizer.json run 100 plays.txt=0.7 alice.txt=0.3
//! pretraining tokenizer.json run 200 plays.txt=0.5 alice.txt=0.3 news.jsonl=0.2
//! ```
//!
//! The folder `run` takes the corpora and the checkpoint. It can be killed at any moment.

use std::path::Path;

use batchline::import::Import;
use batchline::interop::Candle;
use batchline::text::{Corpus, Tokenize, Tokens, Window};
use batchline::{BoxError, KeyedRng, Loader, Mix, Node};
use candle_core::{Device, Tensor};
use candle_training::checkpoint::{restore, save};
use candle_training::{Perceptron, average, weights};

/// To stay small, the model knows a token only by its remainder.
const CLASSES: usize = 256;
const EMBEDDING: usize = 16;
const WINDOW: usize = 32;
const BATCH: usize = 4;
/// Over all ranks, however many there are.
const BATCHES_PER_STEP: usize = 2;
const STEPS_PER_CHECKPOINT: u64 = 10;
const LEARNING_RATE: f64 = 2.0;

/// Each source is a `FILE=WEIGHT`, and is tokenized when it first comes.
fn mix(
    node: &Node,
    tokenizer: &str,
    run: &Path,
    sources: &[String],
) -> Result<Mix<Window>, BoxError> {
    let mut mix = Mix::new();
    for source in sources {
        let (file, weight) = source.rsplit_once('=').ok_or("a source is FILE=WEIGHT")?;
        let name = Path::new(file).file_stem().ok_or("a source is a file")?.to_string_lossy();
        let prefix = run.join(&*name);
        if node.is_leader() && !prefix.with_added_extension("idx").exists() {
            let tokenize = Tokenize::new(Import::new(file), tokenizer);
            tokenize.whole_files(file.ends_with(".txt")).to_corpus(&prefix)?;
        }
        node.blocking_barrier()?;
        mix = mix.source(name, Corpus::open(prefix)?.windows(WINDOW), weight.parse()?);
    }
    Ok(mix)
}

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [tokenizer, run, steps, sources @ ..] = &arguments[..] else {
        return Err("usage: pretraining TOKENIZER.json FOLDER STEPS FILE=WEIGHT...".into());
    };
    let (node, run, steps) = (Node::blocking_from_env()?, Path::new(run), steps.parse::<u64>()?);
    std::fs::create_dir_all(run)?;

    let (device, rng) = (Device::Cpu, &mut KeyedRng::new(0));
    let embedding = weights(CLASSES, EMBEDDING, rng, &device)?;
    let head = Perceptron::new([EMBEDDING, 32, CLASSES], rng, &device)?;
    let [hidden, output] = head.variables();
    let variables = [("embedding", &embedding), ("hidden", hidden), ("output", output)];
    let checkpoint = run.join("checkpoint.safetensors");
    let (mut step, state) = restore(&checkpoint, &variables, &device)?;

    let accumulation = BATCHES_PER_STEP / node.topology().world_size() as usize;
    let loader = Loader::builder(mix(&node, tokenizer, run, sources)?)
        .batch_size(BATCH)
        .accumulate(accumulation)
        .collate(Tokens::<u32>::new())
        .map_batch(|mut batch, _| {
            batch
                .inputs
                .iter_mut()
                .chain(batch.targets.iter_mut())
                .for_each(|it| *it %= CLASSES as u32);
            batch
        })
        .prefetch_to(Candle::new(&device)?)
        .resume(state)
        .build()?;

    let (mut batches, mut losses, mut samples) =
        (loader.into_batches().into_iter(), Vec::new(), Vec::new());
    while step < steps {
        let batch = batches.next().ok_or("a mix has no end")??;
        let guesses = head.forward(&embedding.embedding(&batch.inputs.flatten_all()?)?)?;
        losses.push(candle_nn::loss::cross_entropy(&guesses, &batch.targets.flatten_all()?)?);
        samples.extend(
            batch.sources().zip(batch.indices()).map(|(name, index)| format!("{name}:{index:x}")),
        );
        if !batch.ends_optimizer_step() {
            continue;
        }
        let loss = Tensor::stack(&std::mem::take(&mut losses), 0)?.mean_all()?;
        let gradients = loss.backward()?;
        for (name, variable) in variables {
            let gradient =
                gradients.get(variable).ok_or_else(|| format!("no gradient for {name}"))?;
            variable.set(&variable.sub(&(average(&node, gradient)? * LEARNING_RATE)?)?)?;
        }
        step += 1;
        let loss = average(&node, &loss)?.to_scalar::<f32>()?;
        let mut seen = node.blocking_all_gather(&std::mem::take(&mut samples))?.concat();
        if node.is_leader() {
            if step % STEPS_PER_CHECKPOINT == 0 {
                save(&checkpoint, &variables, step, &batch.state())?;
            }
            seen.sort();
            println!("step {step} of {} has loss {loss}", seen.join(" "));
        }
    }
    for source in batches.get_ref().loader().drawn().iter().filter(|_| node.is_leader()) {
        let tokens = source.tokens.unwrap_or_default();
        println!("{}: {tokens} tokens, {:.2} epochs", source.name, source.epochs);
    }
    Ok(())
}
