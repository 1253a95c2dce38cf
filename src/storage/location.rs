//! Where a file is: at a path, or at a URL.

use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rand::TryRng;
use rand::rngs::SysRng;
use xxhash_rust::xxh3::xxh3_128;

use super::downloads::{Downloads, Pinned};
use super::object::Object;
use super::origin::{Origin, Transfer};
use super::service::{Version, is_missing, read_only};
use super::url::{Scheme, shown};
use crate::dataset::Link;
use crate::sys::blocking::block_on;
use crate::{Error, Result};

/// It prints without secrets.
#[derive(Clone)]
pub(crate) enum Location {
    Local(PathBuf),
    Remote(Address),
}

#[derive(Clone)]
pub(crate) struct Address {
    pub(super) root: Arc<Root>,
    pub(super) key: String,
}

/// A bucket, a repository or a web server.
pub(super) struct Root {
    pub(super) scheme: Scheme,
    pub(super) url: String,
    pub(super) origin: Arc<Origin>,
    pub(super) downloads: Arc<Downloads>,
}

impl Location {
    /// The path, or the URL without its secrets.
    pub(crate) fn path(&self) -> PathBuf {
        match self {
            Self::Local(path) => path.clone(),
            Self::Remote(address) => address.to_string().into(),
        }
    }

    /// The same for two spellings of one path.
    pub(crate) fn identity(&self) -> PathBuf {
        let Self::Local(path) = self else { return self.path() };
        let folder =
            std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        folder
            .zip(path.file_name())
            .map_or_else(|| path.clone(), |(folder, name)| folder.join(name))
    }

    /// The last part of the path.
    pub(crate) fn name(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The file `name` in the same folder.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.with_file_name(name)),
            Self::Remote(address) => Self::Remote(address.sibling(name)),
        }
    }

    /// For the counts of the downloads from all of `locations`.
    pub(crate) fn new_link(locations: &[Self]) -> Arc<Link> {
        locations.iter().find_map(Self::address).map(Address::new_link).unwrap_or_default()
    }

    pub(crate) fn address(&self) -> Option<&Address> {
        match self {
            Self::Local(_) => None,
            Self::Remote(address) => Some(address),
        }
    }

    /// Whether it is known to be a folder, without asking a server.
    pub(crate) fn is_folder(&self) -> bool {
        match self {
            Self::Local(path) => path.is_dir(),
            Self::Remote(address) => address.is_folder(),
        }
    }

    /// What is directly in this folder, in order.
    pub(crate) fn files(&self) -> Result<Vec<Self>> {
        match self {
            Self::Local(path) => {
                let paths =
                    path.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
                let mut paths: Vec<_> =
                    paths.map_err(|cause| Error::io(format!("cannot read {self}"), cause))?;
                paths.sort();
                Ok(paths.into_iter().map(Self::Local).collect())
            }
            Self::Remote(address) => {
                let names = address.list()?.into_iter().filter(|(name, _)| !name.contains('/'));
                Ok(names.map(|(name, _)| Self::Remote(address.child(&name))).collect())
            }
        }
    }

    /// It is no error if there is nothing to remove.
    pub(crate) fn remove(&self) -> Result<()> {
        let outcome = match self {
            Self::Local(path) => std::fs::remove_file(path)
                .map_err(|cause| Error::io(format!("cannot remove {self}"), cause)),
            Self::Remote(address) => address.replace(None),
        };
        outcome.or_else(|error| if is_missing(&error) { Ok(()) } else { Err(error) })
    }
}

impl Address {
    pub(crate) fn new_link(&self) -> Arc<Link> {
        Arc::new(Link::new(Arc::clone(&self.root.downloads.cache.room)))
    }

    /// A web address keeps its query, whose signature may hold for the whole folder.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        let is_web = self.root.scheme == Scheme::Web;
        let query_start = self.key.find('?').filter(|_| is_web);
        let (path, query) = self.key.split_at(query_start.unwrap_or(self.key.len()));
        let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        let escaped = || name.replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        let name = if is_web { escaped() } else { name.to_owned() };
        Self { root: Arc::clone(&self.root), key: format!("{folder}{name}{query}") }
    }

    pub(crate) fn can_be_folder(&self) -> bool {
        self.root.scheme != Scheme::Web
    }

    /// Whether it ends as only a folder's URL does.
    pub(crate) fn is_folder(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/') && !self.key.contains('?')
    }

    /// Pins the object's present version, and reads its first `head` bytes, or all that it has.
    pub(crate) async fn open(&self, link: &Arc<Link>, head: u64) -> Result<(Object, Vec<u8>)> {
        let Root { url, origin, downloads, .. } = &*self.root;
        let (own_origin, link, key) = (Arc::clone(origin), Arc::clone(link), self.key.clone());
        let first = downloads.runtime.run(async move {
            let (origin, rest) = (own_origin, 0..head);
            let mut transfer = Transfer {
                origin: &origin,
                link: &link,
                key: &key,
                version: None,
                rest,
                answer: None,
            };
            let bytes = transfer.next(head).await?;
            let version = transfer.version.take().unwrap_or_default();
            drop(transfer);
            Ok((Pinned { origin, link, key, version }, bytes))
        });
        let (pinned, bytes) = first.await.map_err(|error| error.context(self))?;
        let Version { size, tag } = &pinned.version;
        let tag = tag.clone().unwrap_or_else(|| {
            if *size > 0 && !origin.has_warned.swap(true, Relaxed) {
                tracing::warn!(
                    "{self}: the server tells no ETag or date, so a change that keeps the size \
                     would go unseen, and no other process can use what is cached"
                );
            }
            SysRng.try_next_u64().unwrap_or_default().to_string()
        });
        let name = format!("{}\0{url}\0{}\0{size}\0{tag}", origin.service.endpoint(), self.key);
        let (downloads, id) = (Arc::clone(downloads), xxh3_128(name.as_bytes()));
        Ok((
            Object { downloads, pinned: Arc::new(pinned), url: self.to_string().into(), id },
            bytes,
        ))
    }

    /// The objects below this folder, in order: each with its key from there, and its size.
    pub(crate) fn list(&self) -> Result<Vec<(String, u64)>> {
        let folder = self.key.trim_end_matches('/');
        let (origin, key) = (Arc::clone(&self.root.origin), folder.to_owned());
        let list = async move { origin.retrying(|| origin.service.list(&key)).await };
        let found = match block_on(self.root.downloads.runtime.run(list)) {
            Err(error) if is_missing(&error) && !folder.is_empty() => Vec::new(),
            found => found.map_err(|error| error.context(self))?,
        };
        let below = |(key, size): (String, u64)| {
            let name = if folder.is_empty() {
                &key
            } else {
                key.strip_prefix(folder)?.strip_prefix('/')?
            };
            // Such a name could lead out of a local copy.
            let is_plain = name.split(['/', '\\']).all(|part| !["", ".", ".."].contains(&part));
            is_plain.then(|| (name.to_owned(), size))
        };
        let mut found = Vec::from_iter(found.into_iter().filter_map(below));
        found.sort_unstable_by(|a, b| a.0.split('/').cmp(b.0.split('/')));
        // Consoles and some servers stand an empty object in for each folder.
        let folders = Vec::from_iter(found.windows(2).map(|pair| {
            pair[0].1 == 0
                && pair[1].0.strip_prefix(&pair[0].0).is_some_and(|it| it.starts_with('/'))
        }));
        let mut folders = folders.into_iter();
        found.retain(|_| !folders.next().unwrap_or(false));
        Ok(found)
    }

    /// What [`list`](Self::list) calls `name`.
    pub(crate) fn child(&self, name: &str) -> Self {
        let key = format!("{}/{name}", self.key.trim_end_matches('/'));
        Self { root: Arc::clone(&self.root), key: key.trim_start_matches('/').to_owned() }
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.root.scheme {
            Scheme::Hub | Scheme::Web => Err(read_only().context(self)),
            _ if self.is_folder() => {
                Err(Error::config(format!("{self} names no file, as in {self}train.bl")))
            }
            _ => Ok(()),
        }
    }

    /// Makes `file` the object, whole or not at all; with `None`, deletes it.
    pub(crate) fn replace(&self, file: Option<File>) -> Result<()> {
        let (origin, key) = (Arc::clone(&self.root.origin), self.key.clone());
        let replace =
            async move { origin.retrying(|| origin.service.replace(&key, file.as_ref())).await };
        block_on(self.root.downloads.runtime.run(replace))
            .map_err(|error| error.context(format_args!("cannot write {self}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(format!("{}/{}", self.root.url, self.key).as_ref()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Remote(address) => address.fmt(f),
        }
    }
}
