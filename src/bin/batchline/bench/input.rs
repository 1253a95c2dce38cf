//! The data that PATH names.

use std::path::PathBuf;
use std::time::Instant;

use batchline::import::Import;
use batchline::vision::{Decoder, ImageShards};
use batchline::{Loader, Node, Result, ShardedList, Storage, Topology};

use super::options::Options;
use crate::source::{self, Report};

pub struct Input<'a> {
    pub paths: &'a [PathBuf],
    pub storage: Storage,
    /// Present if the paths name one.
    pub list: Option<ShardedList<()>>,
    /// Present if they are streamed, and start with a picture.
    pub images: Option<ImageShards>,
    /// Before anything was opened.
    pub started: Instant,
}

impl<'a> Input<'a> {
    pub fn open(args: &'a Options) -> Result<Self> {
        let (started, storage, paths) = (Instant::now(), args.cache.storage(), &args.paths[..]);
        let list = if args.stream { None } else { source::as_list(&storage, paths)? };
        let mut input = Self { list, images: None, paths, storage, started };
        if args.stream {
            input.images = streamed_images(ImageShards::new(input.import())?)?;
        }
        Ok(input)
    }

    pub fn import(&self) -> Import {
        Import::from_paths(self.paths).storage(self.storage.clone())
    }

    /// The list, or else an import into memory that the ranks share.
    pub fn records(&self, node: &Node) -> Result<ShardedList<()>> {
        let import = self.import();
        let import = move || {
            let report = Report::with_progress();
            source::import_as_is(report.attach(import))
        };
        self.list.clone().map_or_else(|| Ok(node.blocking_share(import)?.into()), Ok)
    }
}

fn streamed_images(images: ImageShards) -> Result<Option<ImageShards>> {
    let starts_with_picture = |images: &ImageShards| {
        let builder = Loader::from_shards(images.clone()).topology(Topology::single()).workers(1);
        let mut loader = builder.lanes(1).shuffle_window(0).shuffle_bytes(1).build()?;
        // The workload reports a real failure when it reads the input itself.
        let first = loader.epoch().into_iter().next().and_then(Result::ok);
        Result::<_>::Ok(
            first.is_some_and(|batch| batch[0].encoded().is_some_and(|it| Decoder::recognizes(it))),
        )
    };
    // Labels that are not integers need not stop a measurement.
    for images in [images.clone(), images.unlabelled(true)] {
        if starts_with_picture(&images)? {
            return Ok(Some(images));
        }
    }
    Ok(None)
}
