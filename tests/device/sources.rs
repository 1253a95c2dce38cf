//! Every ready-made source over small files, for the simulation.

use std::path::Path;

use batchline::batch::DType;
use batchline::dataset::{Concat, IntoDataset, Subset};
use batchline::import::Import;
use batchline::list::{Codec, ShardWriter};
use batchline::loader::Builder;
use batchline::table::{Columns, Record, Table};
use batchline::text::{Corpus, CorpusWriter, Document, Overlong, PackedRow, TokenColumn, Window};
use batchline::vision::{ImageFolder, ImageList, ImageSample, ImageShards};
use batchline::{Loader, Mix, ShardedList, Shards, Storage};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;

use crate::rig::Server;

#[derive(Clone, Serialize, Deserialize)]
struct Ids {
    ids: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Its order is a sampler's to choose.
    Indexed,
    Endless,
    /// It cannot be resumed.
    Live,
}

pub type Source<Item> = (Builder<Item>, Kind);

pub fn indexed<D: IntoDataset>(dataset: D) -> Source<D::Item> {
    (Loader::builder(dataset), Kind::Indexed)
}

fn endless<Item>(builder: Builder<Item>) -> Source<Item> {
    (builder.lanes(2).steps_per_epoch(6), Kind::Endless)
}

fn live<Item>(builder: Builder<Item>) -> Source<Item> {
    (builder.steps_per_epoch(6), Kind::Live)
}

pub fn mapped<A: 'static, B: 'static>((builder, kind): Source<A>, map: fn(A) -> B) -> Source<B> {
    (builder.map(move |item, _| map(item)), kind)
}

fn documents() -> impl Iterator<Item = Vec<u32>> + Clone {
    (0..60).map(|first| Vec::from_iter((first * 9..).take(2 + first as usize % 13))).cycle()
}

pub struct Files {
    folder: TempDir,
    local: Sources,
}

/// The same files by URL, with an empty cache.
pub struct Served {
    pub sources: Sources,
    _server: Server,
    _cache: TempDir,
}

pub struct Sources {
    storage: Storage,
    root: String,
    list: ShardedList<Ids>,
    corpus: Corpus,
    /// These two are always local.
    pub table: Table,
    photos: ImageFolder,
}

impl Files {
    pub fn new() -> Self {
        let (folder, storage) = (TempDir::new().unwrap(), Storage::new());
        let path = |name: &str| folder.path().join(name);
        let mut list = ShardWriter::create(&storage, path("ids"), Codec::MessagePack, 600).unwrap();
        let mut corpus = CorpusWriter::create(&storage, path("corpus"), 999).unwrap();
        for ids in documents().take(60) {
            corpus.push(&ids).unwrap();
            list.push(&Ids { ids }).unwrap();
        }
        list.finish().unwrap();
        corpus.finish().unwrap();

        for number in 0..30u32 {
            let class = path(&format!("photos/{}", number % 3));
            std::fs::create_dir_all(&class).unwrap();
            let colour = |x, y| image::Rgb([x * 9, y * number, number * 8].map(|it| it as u8));
            let photo = image::RgbImage::from_fn(17 + number, 24, colour);
            let kind = if number % 7 == 0 { "png" } else { "jpg" };
            photo.save(class.join(format!("{number}.{kind}"))).unwrap();
        }
        Import::new(path("photos")).to_shards::<()>(path("packed"), 8000).unwrap();
        let local = Sources::open(storage, folder.path().display().to_string(), folder.path());
        Self { folder, local }
    }

    pub fn local(&self) -> &Sources {
        &self.local
    }

    pub fn served(&self) -> Served {
        let (server, cache) = (Server::web(self.folder.path()), TempDir::new().unwrap());
        let storage = Storage::new().cache(cache.path(), 1 << 30);
        let sources = Sources::open(storage, server.url(), self.folder.path());
        Served { sources, _server: server, _cache: cache }
    }
}

impl Sources {
    fn open(storage: Storage, root: String, folder: &Path) -> Self {
        let row = |n: i64| json!({"x": n * n, "kind": n % 5, "y": n % 3});
        let records = serde_json::from_value::<Vec<Record>>((0..50).map(row).collect());
        let records = records.unwrap().into_dataset();
        let encoding = Columns::new().numbers(["x"]).one_hot(["kind"]).label("y").fit(&records);
        Self {
            list: storage.list(format!("{root}/ids/list.bl")).unwrap().cast(),
            corpus: storage.corpus(&[format!("{root}/corpus.idx")]).unwrap(),
            table: encoding.unwrap().apply(&records).unwrap(),
            photos: ImageFolder::open(folder.join("photos")).unwrap(),
            storage,
            root,
        }
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    fn import(&self, name: &str) -> Import {
        Import::new(self.path(name)).storage(self.storage.clone())
    }

    fn stream(&self) -> Builder<Vec<u32>> {
        let shards = Shards::<Ids>::new(self.import("ids/list.bl")).unwrap();
        Loader::from_shards(shards).map(|record, _| record.ids).shuffle_window(5)
    }

    pub fn documents(&self, choice: u64) -> Source<Vec<u32>> {
        let corpus = self.corpus.clone();
        match choice % 8 {
            0 => mapped(indexed(self.list.clone()), |record| record.ids),
            1 => mapped(indexed(TokenColumn::new(self.list.clone(), "ids").unwrap()), |document| {
                document.tokens().to_vec()
            }),
            2 => indexed(corpus),
            3 => indexed(Concat::new(<[_; 2]>::from(Subset::split(corpus, 0.3, 1).unwrap()))),
            4 => endless(self.stream().filter(|_, rng| rng.chance(0.8))),
            5 => live(Loader::from_iterator(documents()).filter(|_, rng| rng.chance(0.8))),
            6 => live(Loader::from_stream(futures_util::stream::iter(documents()))),
            _ => {
                let mix = Mix::new().source("a", corpus, 2.0).source("b", self.stream(), 1.0);
                endless(Loader::builder(mix))
            }
        }
    }

    pub fn rows(&self, choice: u64) -> Source<PackedRow> {
        let packed = self.corpus.packed(12, Overlong::Split).unwrap();
        let streamed = self.stream().pack_tokens(12);
        match choice % 5 {
            0 => indexed(packed),
            1 => mapped(indexed(self.corpus.windows(12)), |window| window.to_row().unwrap()),
            2 => endless(streamed),
            3 => live(Loader::from_iterator(documents()).pack_tokens(12)),
            _ => {
                let mix = Mix::new().source("a", packed, 1.0).source("b", streamed, 1.0);
                endless(Loader::builder(mix))
            }
        }
    }

    pub fn windows(&self, choice: u64) -> Source<Window> {
        let flat = self.storage.token_windows(&[self.path("corpus.bin")], DType::U16, 9).unwrap();
        match choice % 3 {
            0 => indexed(flat),
            1 => indexed(self.corpus.windows(9)),
            _ => {
                let mix = Mix::new().source("a", flat, 1.0);
                endless(Loader::builder(mix.source("b", self.corpus.windows(9), 3.0)))
            }
        }
    }

    pub fn photos(&self, choice: u64) -> Source<ImageSample> {
        let packed = "packed/list.bl";
        match choice % 3 {
            0 => indexed(self.photos.clone()),
            1 => indexed(ImageList::new(self.storage.list(self.path(packed)).unwrap()).unwrap()),
            _ => endless(
                Loader::from_shards(ImageShards::new(self.import(packed)).unwrap())
                    .shuffle_window(4),
            ),
        }
    }
}
