//! The data that PATH names.

use std::path::PathBuf;
use std::time::Instant;

use batchline::import::Import;
use batchline::{Node, Result, ShardedList, Storage};

use super::options::Options;
use crate::source::{self, Report};

pub struct Input<'a> {
    pub paths: &'a [PathBuf],
    pub storage: Storage,
    /// Present if the paths name one.
    pub list: Option<ShardedList<()>>,
    /// Before anything was opened.
    pub started: Instant,
}

impl<'a> Input<'a> {
    pub fn open(args: &'a Options) -> Result<Self> {
        let (started, storage, paths) = (Instant::now(), args.cache.storage(), &args.paths[..]);
        Ok(Self { list: source::as_list(&storage, paths)?, paths, storage, started })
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
