//! Every ready-made source with its collators, under random settings, bad samples and resumes.
//! The model is the same job on one worker, on the host and unbroken.

use std::path::PathBuf;

use batchline::batch::{DType, Element, Stack, bf16};
use batchline::dataset::{Concat, IntoDataset, Subset};
use batchline::import::Import;
use batchline::list::{Codec, ShardWriter};
use batchline::loader::Builder;
use batchline::sampler::{BlockShuffle, Global, Lanes, Local, Repeated};
use batchline::table::{Columns, Features, Record, Table};
use batchline::text::{
    Corpus, CorpusWriter, Document, Inputs, Overlong, PackedRow, Packing, Padding, TokenColumn,
    TokenWindows, Tokens, Window,
};
use batchline::vision::{ImageFolder, ImageList, ImageSample, ImageShards, Images, Recipe};
use batchline::{KeyedRng, Loader, Mix, ShardedList, Shards, State, Storage, Topology};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::common::for_each_seed;
use crate::conformance::Backend;

const BATCHES: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
struct Ids {
    ids: Vec<u32>,
}

struct Data {
    folder: tempfile::TempDir,
    list: ShardedList<Ids>,
    corpus: Corpus,
    table: Table,
}

/// A builder, and whether its order is a sampler's to choose.
type Source<Item> = (Builder<Item>, bool);

fn indexed<D: IntoDataset>(dataset: D) -> Source<D::Item> {
    (Loader::builder(dataset), true)
}

fn endless<Item>(builder: Builder<Item>) -> Source<Item> {
    (builder.lanes(2).steps_per_epoch(6), false)
}

fn mapped<A: 'static, B>((builder, is_indexed): Source<A>, map: fn(A) -> B) -> Source<B>
where
    B: 'static,
{
    (builder.map(move |item, _| map(item)), is_indexed)
}

impl Data {
    fn new() -> Self {
        let (folder, storage) = (tempfile::tempdir().unwrap(), Storage::new());
        let path = |name: &str| folder.path().join(name);
        let mut list = ShardWriter::create(&storage, path("ids"), Codec::MessagePack, 600).unwrap();
        let mut corpus = CorpusWriter::create(&storage, path("corpus"), 999).unwrap();
        for first in 0..60 {
            let ids = Vec::from_iter((first * 9..).take(2 + first as usize % 13));
            corpus.push(&ids).unwrap();
            list.push(&Ids { ids }).unwrap();
        }
        let row = |n: i64| json!({"x": n * n, "kind": n % 5, "y": n % 3});
        let records = serde_json::from_value::<Vec<Record>>((0..50).map(row).collect());
        let records = records.unwrap().into_dataset();
        let encoding = Columns::new().numbers(["x"]).one_hot(["kind"]).label("y").fit(&records);

        for number in 0..30u32 {
            let class = path(&format!("photos/{}", number % 3));
            std::fs::create_dir_all(&class).unwrap();
            let colour = |x, y| image::Rgb([x * 9, y * number, number * 8].map(|it| it as u8));
            let photo = image::RgbImage::from_fn(17 + number, 24, colour);
            let kind = if number % 7 == 0 { "png" } else { "jpg" };
            photo.save(class.join(format!("{number}.{kind}"))).unwrap();
        }
        Import::new(path("photos")).to_shards::<()>(path("packed"), 8000).unwrap();
        Self {
            list: list.finish().unwrap(),
            corpus: corpus.finish().unwrap(),
            table: encoding.unwrap().apply(&records).unwrap(),
            folder,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn stream(&self) -> Builder<Vec<u32>> {
        let shards = Shards::<Ids>::open(self.path("ids/list.bl")).unwrap();
        Loader::from_shards(shards).map(|record, _| record.ids).shuffle_window(5)
    }

    fn documents(&self, choice: u64) -> Source<Vec<u32>> {
        let corpus = self.corpus.clone();
        match choice % 6 {
            0 => mapped(indexed(self.list.clone()), |record| record.ids),
            1 => mapped(indexed(TokenColumn::new(self.list.clone(), "ids").unwrap()), |document| {
                document.tokens().to_vec()
            }),
            2 => indexed(corpus),
            3 => indexed(Concat::new(<[_; 2]>::from(Subset::split(corpus, 0.3, 1).unwrap()))),
            4 => endless(self.stream().filter(|_, rng| rng.chance(0.8))),
            _ => {
                let mix = Mix::new().source("a", corpus, 2.0).source("b", self.stream(), 1.0);
                endless(Loader::builder(mix))
            }
        }
    }

    fn rows(&self, choice: u64) -> Source<PackedRow> {
        let packed = self.corpus.packed(12, Overlong::Split).unwrap();
        let streamed = self.stream().pack_tokens(12);
        match choice % 4 {
            0 => indexed(packed),
            1 => mapped(indexed(self.corpus.windows(12)), |window| window.to_row().unwrap()),
            2 => endless(streamed),
            _ => {
                let mix = Mix::new().source("a", packed, 1.0).source("b", streamed, 1.0);
                endless(Loader::builder(mix))
            }
        }
    }

    fn windows(&self, choice: u64) -> Source<Window> {
        let flat = TokenWindows::open(&[self.path("corpus.bin")], DType::U16, 9).unwrap();
        match choice % 3 {
            0 => indexed(flat),
            1 => indexed(self.corpus.windows(9)),
            _ => {
                let mix = Mix::new().source("a", flat, 1.0);
                endless(Loader::builder(mix.source("b", self.corpus.windows(9), 3.0)))
            }
        }
    }

    fn photos(&self, choice: u64) -> Source<ImageSample> {
        let packed = self.path("packed/list.bl");
        match choice % 3 {
            0 => indexed(ImageFolder::open(self.path("photos")).unwrap()),
            1 => indexed(ImageList::open(packed).unwrap()),
            _ => endless(Loader::from_shards(ImageShards::open(packed).unwrap()).shuffle_window(4)),
        }
    }
}

/// All that may change a byte follows from the seed.
fn job<Item: 'static>(seed: u64, (builder, is_indexed): Source<Item>) -> Builder<Item> {
    let rng = &mut KeyedRng::new(!seed);
    let builder = match rng.below(8) {
        0 if is_indexed => builder.sampler(Global::eval()),
        1 if is_indexed => builder.sampler(Local::train()),
        2 if is_indexed => builder.sampler(Repeated::new(2)),
        3 if is_indexed => builder.sampler(BlockShuffle::new(4)),
        4 if is_indexed => builder.sampler(Lanes::new(2, 3)),
        _ => builder,
    };
    let (world, bad) = (1 + rng.below(3), rng.below(22));
    let topology = Topology::new(rng.below(world) as u32, world as u32).unwrap();
    let builder = builder.seed(seed).topology(topology).batch_size(1 + rng.below(4) as usize);
    builder.accumulate(1 + rng.below(2) as usize).skip_bad_samples(u64::MAX).try_map(
        move |item, context| if context.index() % 11 == bad { Err("bad".into()) } else { Ok(item) },
    )
}

/// What may change no byte.
#[derive(Clone)]
struct Run {
    workers: usize,
    prefetch: usize,
    memory_limit: usize,
    state: Option<State>,
    batches: usize,
}

/// A batch's indices, validity and arrays, and the state after it.
type Seen = (Vec<u64>, Vec<bool>, Vec<Vec<u8>>, State);

impl Run {
    fn apply<Item>(&self, builder: Builder<Item>) -> Builder<Item> {
        let builder = builder.workers(self.workers).prefetch(self.prefetch);
        builder.memory_limit(self.memory_limit).resume(self.state.clone())
    }

    fn read<T: 'static>(
        &self,
        loader: Loader<T>,
        arrays: impl Fn(&T) -> Vec<Vec<u8>>,
    ) -> Vec<Seen> {
        let batches = loader.into_batches().into_iter().take(self.batches).map(Result::unwrap);
        batches
            .map(|it| (it.indices().to_vec(), it.valid().to_vec(), arrays(&it), it.state()))
            .collect()
    }
}

fn compare(
    rng: &mut KeyedRng,
    on_host: &dyn Fn(&Run) -> Vec<Seen>,
    on_device: &dyn Fn(&Run) -> Vec<Seen>,
) {
    let plain =
        Run { workers: 1, prefetch: 1, memory_limit: 1 << 30, state: None, batches: BATCHES };
    let (model, mut seen) = (on_host(&plain), Vec::<Seen>::new());
    while seen.len() < BATCHES {
        let saved = seen.last().map(|it| serde_json::to_string(&it.3).unwrap());
        let run = Run {
            workers: if rng.chance(0.1) { 32 } else { 1 + rng.below(4) as usize },
            prefetch: 1 + rng.below(5) as usize,
            memory_limit: [0, 500, 1 << 30][rng.below(3) as usize],
            state: saved.map(|json| serde_json::from_str(&json).unwrap()),
            batches: (1 + rng.below(12) as usize).min(BATCHES - seen.len()),
        };
        seen.extend(if rng.chance(0.7) { on_device(&run) } else { on_host(&run) });
    }
    assert_eq!(seen, model);
}

fn bytes<T: Element>(values: &[T]) -> Vec<u8> {
    bytemuck::cast_slice(values).to_vec()
}

fn simulate<B: Backend>(seed: u64, data: &Data, backend: &B, decodes: bool) {
    let rng = &mut KeyedRng::new(seed);
    let choice = rng.next_u64();
    // The source, the collators for the host and for the device, and the arrays with their types.
    macro_rules! check {
        ($source:expr, $host:expr, $device:expr; |$it:pat_param| $($array:expr => $type:ty),+) => {{
            let builder = |run: &Run| run.apply(job(seed, $source));
            let on_host = |run: &Run| {
                let loader = builder(run).collate($host).build().unwrap();
                run.read(loader, |$it| vec![$(bytes::<$type>($array)),+])
            };
            let on_device = |run: &Run| {
                let builder = builder(run).collate($device).prefetch_to(backend.device());
                run.read(builder.build().unwrap(), |$it| vec![$(bytes(&backend.read::<$type>($array)())),+])
            };
            compare(rng, &on_host, &on_device)
        }};
        ($source:expr, $collator:expr; $($arrays:tt)+) => { check!($source, $collator, $collator; $($arrays)+) };
    }
    let deit = || Recipe::deit(12).classes(3).dtype::<bf16>();
    match rng.below(if decodes { 10 } else { 8 }) {
        0 | 1 => check!(data.documents(choice), Padding::<i64>::new(0).labels(-100);
            |it| &it.tokens => i64, it.labels.as_ref().unwrap() => i64),
        2 => check!(data.rows(choice), Packing::<u32>::new(0);
            |it| &it.tokens => u32, &it.segment_ids => u32, &it.positions => u32),
        3 => check!(data.windows(choice), Tokens::<i64>::new();
            |it| &it.inputs => i64, &it.targets => i64),
        4 => {
            check!(mapped(data.windows(choice), |it| (it.to_vec().unwrap()[0], it)), (Stack::new(), Inputs::<u32>::new());
            |(first, inputs)| first => u32, inputs => u32)
        }
        5 => check!(indexed(data.table.clone()), Features::new();
            |it| &it.features => f32, &it.labels => i64),
        6 => {
            check!(data.photos(choice), Images::train(12); |it| &it.pixels => u8, &it.labels => i64)
        }
        7 => check!(data.photos(choice), deit();
            |it| &it.pixels => bf16, it.soft_labels.as_ref().unwrap() => f32),
        8 => check!(data.photos(choice), Images::train(12), Images::train(12).decode_on_device();
            |it| &it.pixels => u8, &it.labels => i64),
        _ => check!(data.photos(choice), deit(), deit().decode_on_device();
            |it| &it.pixels => bf16, it.soft_labels.as_ref().unwrap() => f32),
    }
}

/// `decodes` is whether the device can decode JPEGs.
pub fn run(backend: &(impl Backend + Sync), decodes: bool) {
    let data = Data::new();
    for_each_seed("0..100", |seed| simulate(seed, &data, backend, decodes));
}
