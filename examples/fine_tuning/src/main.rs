//! Fine-tuning batches from Hugging Face Parquet files: tokenized once for each machine, grouped
//! by length under a token budget, padded, and masked so that only the answers are trained on.
//!
//! ```sh
//! curl -LO https://huggingface.co/openai-community/gpt2/resolve/main/tokenizer.json
//! cargo run --release -- tokenizer.json train.parquet question answer
//! ```
//!
//! The second argument may be a folder of shards. Under a launcher, each rank gets its share.

use batchline::import::Import;
use batchline::list::{Codec, ListWriter};
use batchline::sampler::LengthBuckets;
use batchline::text::{Document, Padding, Prompted};
use batchline::{BoxError, Loader, Node, SerializedList};
use tokenizers::Tokenizer;

/// The model's context. Longer prompts lose their start, so that the answer stays.
const CONTEXT: usize = 512;
/// The most tokens in a batch, padding included.
const TOKEN_BUDGET: usize = 8192;
const END_OF_TEXT: [&str; 4] = ["<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"];

/// A struct with the two fields would do, if their names were not arguments.
type Row = serde_json::Map<String, serde_json::Value>;

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let Ok([tokenizer, data, prompt, answer]) = <[String; 4]>::try_from(arguments) else {
        return Err("usage: fine-tuning TOKENIZER.json PARQUET PROMPT_COLUMN ANSWER_COLUMN".into());
    };
    let tokenizer = Tokenizer::from_file(&tokenizer).map_err(|e| format!("{tokenizer}: {e}"))?;
    let end = END_OF_TEXT.iter().find_map(|token| tokenizer.token_to_id(token));
    let end = end.ok_or("the tokenizer has none of the usual end-of-text tokens")?;

    let node = Node::blocking_from_env()?;
    let documents = node.blocking_share(move || {
        tokenize(&Import::new(data).to_list()?, [&prompt, &answer], tokenizer, end)
    })?;
    let lengths = documents.iter().map(|document| Ok(document?.tokens().len()));
    let lengths = lengths.collect::<batchline::Result<Vec<_>>>()?;
    let mut loader = Loader::builder(documents)
        .sampler(LengthBuckets::new(lengths, TOKEN_BUDGET)?)
        .collate(Padding::<i64>::new(end))
        .build()?;

    let ones = |mask: &[u8]| mask.iter().filter(|&&flag| flag == 1).count();
    let (mut rows, mut slots, mut tokens, mut targets) = (0, 0, 0, 0);
    for batch in loader.epoch() {
        // A training step takes these three arrays, each of the shape [rows, length].
        let batch = batch?;
        slots += batch.tokens.len();
        tokens += ones(&batch.attention_mask);
        targets += ones(&batch.loss_mask);
        rows += batch.indices().len();
    }
    let padding = 100.0 * (slots - tokens) as f64 / slots as f64;
    println!("{rows} rows, {tokens} tokens, {targets} targets, {padding:.1}% padding");
    Ok(())
}

fn tokenize(
    rows: &SerializedList<Row>,
    columns: [&str; 2],
    mut tokenizer: Tokenizer,
    end: u32,
) -> Result<SerializedList<Prompted>, BoxError> {
    tokenizer.with_padding(None).with_truncation(None)?;
    let mut documents = ListWriter::in_memory(Codec::Postcard)?;
    // The tokenizer spreads each group over the cores.
    for first in (0..rows.len()).step_by(1024) {
        let mut texts = Vec::new();
        for index in first..rows.len().min(first + 1024) {
            let row = rows.get(index)?;
            let text = |column: &str| {
                let missing = || format!("row {index} has no text in `{column}`");
                row.get(column).and_then(|value| value.as_str()).ok_or_else(missing)
            };
            texts.extend([format!("{}\n", text(columns[0])?), text(columns[1])?.to_owned()]);
        }
        for [prompt, answer] in tokenizer.encode_batch_fast(texts, false)?.as_chunks().0 {
            let (prompt, answer) = (prompt.get_ids(), answer.get_ids());
            let answer = &answer[..answer.len().min(CONTEXT - 2)];
            let prompt = &prompt[prompt.len().saturating_sub(CONTEXT - 1 - answer.len())..];
            documents.push(&Prompted::new([prompt, answer, &[end]].concat(), prompt.len()))?;
        }
    }
    Ok(documents.finish()?)
}
