//! The settings for reading by URL, and the connections that are made with them.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::cache::Cache;
use super::downloads::Downloads;
use super::location::{Address, Location, Root};
use super::origin::Origin;
use super::pattern::{expand_braces, expand_glob};
use super::service::Service;
use super::url::{Url, is_url, shown};
use super::variables::Variables;
use crate::sys::lock::Lock;
use crate::{Error, Result};

const DEFAULT_CACHE_SIZE: u64 = 16 << 30;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(120);

/// How URLs are read: with which keys, and through which cache.
///
/// Whatever takes a path takes a URL too, and reads it as `Storage::new()` would. Clones share
/// their connections, and a hub repository stays at the commit that any of them first saw.
///
/// ```no_run
/// use batchline::Storage;
///
/// let storage = Storage::new().cache("/scratch/cache", 200 << 30);
/// let list = storage.list("s3://bucket/train-{000..511}.bl")?.cast::<Vec<u32>>();
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Storage {
    variables: Variables,
    cache: Option<(PathBuf, u64)>,
    patience: Duration,
    connections: Arc<Mutex<Connections>>,
}

/// Made when a URL first needs them.
#[derive(Default)]
struct Connections {
    downloads: Option<Arc<Downloads>>,
    roots: HashMap<String, Arc<Root>>,
}

impl Storage {
    /// Takes keys, endpoints and the cache from the environment. It starts nothing yet.
    pub fn new() -> Self {
        let variables = Variables::from_env();
        Self { variables, cache: None, patience: DEFAULT_PATIENCE, connections: Arc::default() }
    }

    fn set(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        Self { connections: Arc::default(), ..self }
    }

    /// Keeps up to `size` bytes in `folder`, which any number of ranks and jobs may share.
    ///
    /// The defaults are `BATCHLINE_CACHE_DIR` and `BATCHLINE_CACHE_SIZE`, or else 16 GiB in
    /// `~/.cache/batchline`.
    pub fn cache(self, folder: impl Into<PathBuf>, size: u64) -> Self {
        self.set(|storage| storage.cache = Some((folder.into(), size)))
    }

    /// Reads as if the environment had this variable, such as `AWS_ENDPOINT_URL` or `HF_TOKEN`.
    /// An empty value hides it.
    pub fn variable(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.set(|storage| drop(storage.variables.0.insert(name.into(), value.into())))
    }

    /// Sets for how long a request that keeps failing is repeated; two minutes by default.
    pub fn retry_for(self, patience: Duration) -> Self {
        self.set(|storage| storage.patience = patience)
    }

    /// The one file or folder at `path`.
    pub(crate) fn locate(&self, path: &Path) -> Result<Location> {
        let Some(url) = Url::parse(path)? else { return Ok(Location::Local(path.to_owned())) };
        let mut connections = self.connections.locked();
        let root = match connections.roots.get(url.root) {
            Some(root) => Arc::clone(root),
            None => {
                let service = self.connect(&url).map_err(|error| error.context(shown(path)))?;
                let downloads = match &connections.downloads {
                    Some(downloads) => Arc::clone(downloads),
                    None => Arc::new(Downloads::new(self.open_cache()?)?),
                };
                connections.downloads = Some(Arc::clone(&downloads));
                let origin =
                    Arc::new(Origin::new(service, shown(url.root.as_ref()), self.patience));
                let root = Root { scheme: url.scheme, url: url.root.to_owned(), origin, downloads };
                Arc::clone(connections.roots.entry(root.url.clone()).or_insert(Arc::new(root)))
            }
        };
        Ok(Location::Remote(Address { root, key: url.key.to_owned() }))
    }

    /// All that `pattern` names with braces and globs. A file of that very name comes first.
    pub(crate) fn expand(&self, pattern: &Path) -> Result<Vec<Location>> {
        let Some(text) = pattern.to_str().filter(|_| !pattern.exists()) else {
            return Ok(vec![Location::Local(pattern.to_owned())]);
        };
        let mut found = Vec::new();
        for name in expand_braces(text)? {
            found.extend(expand_glob(self.locate(name.as_ref())?)?);
        }
        Ok(found)
    }

    #[cfg(feature = "storage")]
    fn connect(&self, url: &Url) -> Result<Box<dyn Service>> {
        super::services::connect(url.scheme, url.root, &self.variables)
    }

    #[cfg(not(feature = "storage"))]
    fn connect(&self, _: &Url) -> Result<Box<dyn Service>> {
        Err(Error::new(crate::ErrorKind::Unsupported, "a URL needs the `storage` feature"))
    }

    fn open_cache(&self) -> Result<Cache> {
        let (folder, size) = self.cache.clone().map_or_else(|| self.cache_by_variables(), Ok)?;
        match is_url(&folder) {
            true => Err(Error::config(format!("the cache, {}, must be on a disk", shown(&folder)))),
            false => Ok(Cache::new(folder, size)),
        }
    }

    fn cache_by_variables(&self) -> Result<(PathBuf, u64)> {
        let folder = self.variables.get("BATCHLINE_CACHE_DIR").map(PathBuf::from);
        let size = self.variables.get("BATCHLINE_CACHE_SIZE").map(|text| {
            let wrong = format!("BATCHLINE_CACHE_SIZE is {text:?}, not a whole number of bytes");
            text.parse().map_err(|_| Error::config(wrong))
        });
        let folder = folder.unwrap_or_else(|| self.variables.cache_home().join("batchline"));
        Ok((folder, size.transpose()?.unwrap_or(DEFAULT_CACHE_SIZE)))
    }
}

impl Default for Storage {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("cache", &self.cache).finish_non_exhaustive()
    }
}
