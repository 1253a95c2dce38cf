//! The jobs of `test_rust.py`, in Rust: `twin JOB [STATE]`, in the folder that has the data.
//!
//! It prints an epoch's batches as JSON Lines: indices, the arrays' bytes, and the state after.

use batchline::batch::{DType, Element, Stack, bf16};
use batchline::import::Import;
use batchline::loader::Builder;
use batchline::sampler::{Global, Repeated};
use batchline::table::{Columns, Features, Record};
use batchline::text::{Corpus, Overlong, Packing, Padding, TokenColumn, TokenWindows, Tokens};
use batchline::vision::{Filter, IMAGENET_MEAN, IMAGENET_STD, Layout, Recipe, Step};
use batchline::vision::{ImageFolder, ImageList, ImageShards, Images};
use batchline::{Array, BoxError, Collator, Loader, Mix, ShardedList, Shards, State};
use serde_json::{Value, json};

fn bytes<T: Element>(array: &Array<T>) -> Value {
    json!(array.as_bytes())
}

fn print<Item: 'static, C: Collator<Item>>(
    builder: Builder<Item, C>,
    arrays: impl Fn(&C::Output) -> Value,
) -> Result<(), BoxError> {
    let state: Option<State> =
        std::env::args().nth(2).map(|it| serde_json::from_str(&it)).transpose()?;
    for batch in builder.batch_size(4).seed(7).resume(state).build()?.epoch() {
        let batch = batch?;
        let state = serde_json::to_string(&batch.state())?;
        println!(
            "{}",
            json!({"indices": batch.indices(), "arrays": arrays(&batch), "state": state})
        );
    }
    Ok(())
}

fn main() -> Result<(), BoxError> {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "folder" => print(
            Loader::builder(ImageFolder::open("train")?).collate(Images::train(16)),
            |it| json!({"pixels": bytes(&it.pixels), "labels": bytes(&it.labels)}),
        ),
        "evaluation" => {
            let images =
                Images::eval(16).layout(Layout::Nhwc).normalize(IMAGENET_MEAN, IMAGENET_STD);
            let builder = Loader::builder(ImageList::open("train.bl")?).sampler(Global::eval());
            print(
                builder.collate(images.dtype::<bf16>()),
                |it| json!({"pixels": bytes(&it.pixels)}),
            )
        }
        "recipe" => {
            let turn = Step::rotate(-20.0..=20.0).filter(Filter::Bilinear).chance(0.7);
            let recipe = Recipe::deit(16).classes(3).then(Step::one_of([turn, Step::invert()]));
            let builder = Loader::builder(ImageList::open("train.bl")?).sampler(Repeated::new(3));
            print(
                builder.collate(recipe),
                |it| json!({"pixels": bytes(&it.pixels), "soft_labels": it.soft_labels.as_ref().map(bytes)}),
            )
        }
        "pairs" => {
            let pairs = ImageShards::open("pairs-{0..3}.tar")?.with::<i64>("cls");
            let builder =
                Loader::from_shards(pairs).shuffle_window(4).filter(|(_, class), _| *class != 1);
            print(
                builder.collate((Images::train(16), Stack::new())),
                |(it, _)| json!({"pixels": bytes(&it.pixels)}),
            )
        }
        "windows" => {
            let windows = TokenWindows::open(&["web.bin"], DType::U16, 32)?;
            print(
                Loader::builder(windows).collate(Tokens::<i64>::new()),
                |it| json!({"inputs": bytes(&it.inputs), "targets": bytes(&it.targets)}),
            )
        }
        "mix" => {
            let web = Loader::builder(Corpus::open("web")?.windows(32));
            let mix = Mix::new()
                .source("web", web.try_map(|window, _| Ok(window.to_row()?)), 0.7)
                .source("code", Corpus::open("code")?.packed(32, Overlong::Split)?, 0.3)
                .weights_from(16, [("code", 2.0)]);
            print(
                Loader::builder(mix).steps_per_epoch(9).collate(Packing::<i64>::new(0)),
                |it| json!({"tokens": bytes(&it.tokens), "segment_ids": bytes(&it.segment_ids)}),
            )
        }
        "chat" => {
            let column = TokenColumn::new(ShardedList::<()>::open("chat.bl")?, "input_ids")?;
            let builder = Loader::builder(column.mask_field("mask"));
            print(
                builder.collate(Padding::<i64>::new(0).labels(-100)),
                |it| json!({"tokens": bytes(&it.tokens), "labels": it.labels.as_ref().map(bytes)}),
            )
        }
        "packing" => {
            let ids = |record: Value, _: &mut _| {
                Ok(serde_json::from_value::<Vec<u32>>(record["input_ids"].clone())?)
            };
            let builder = Loader::from_shards(Shards::open("chat-*.jsonl")?).try_map(ids);
            print(
                builder.pack_tokens(24).collate(Packing::<i64>::new(0)),
                |it| json!({"tokens": bytes(&it.tokens)}),
            )
        }
        "table" => {
            let records = Import::new("table.csv").to_list::<Record>()?;
            let columns = Columns::new().numbers(["size"]).one_hot(["colour"]).label("kind");
            let table = columns.fit(&records)?.apply(&records)?;
            print(
                Loader::builder(table).collate(Features::new()),
                |it| json!({"features": bytes(&it.features), "labels": bytes(&it.labels)}),
            )
        }
        other => Err(format!("no job {other:?}").into()),
    }
}
