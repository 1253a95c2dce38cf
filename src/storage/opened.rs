//! A file or an object, for readers that need only a few ranges of either.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::location::Location;
use super::object::{Object, Reading};
use crate::dataset::Link;
use crate::sys::memory::read_exact_at;
use crate::{Bytes, Error, Result};

/// How many objects are asked about at once.
const AT_ONCE: usize = 64;

/// It holds no descriptor, so there may be any number.
pub(crate) struct Opened {
    pub(crate) location: Location,
    /// `None` for a local file.
    pub(crate) object: Option<Object>,
    pub(crate) size: u64,
    pub(crate) head: Vec<u8>,
}

impl Opened {
    /// Reads the first `head` bytes too, or all that there are.
    pub(crate) async fn new(location: Location, link: &Arc<Link>, head: u64) -> Result<Self> {
        let (object, size, head) = match &location {
            Location::Remote(address) => {
                let (object, head) = address.open(link, head).await?;
                (Some(object.clone()), object.size(), head)
            }
            Location::Local(path) => {
                let size = open_file(path)?.metadata().map_or(0, |file| file.len());
                (None, size, read_file(path, 0..size.min(head))?)
            }
        };
        Ok(Self { location, object, size, head })
    }

    pub(crate) async fn read(&self, range: Range<u64>, reading: Reading) -> Result<Bytes> {
        if let Some(bytes) = self.head.get(range.start as usize..range.end as usize) {
            return Ok(bytes.to_vec().into());
        }
        match &self.object {
            Some(object) => object.read(range, reading).await,
            None => read_file(&self.location.path(), range).map(Bytes::from),
        }
    }
}

pub(crate) fn open_file(path: &Path) -> Result<File> {
    let failed = |error| Error::io(format!("cannot open {}", path.display()), error);
    // Checked before opening, which would block on a pipe.
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Error::config(format!("{} is not a regular file", path.display())));
    }
    File::open(path).map_err(failed)
}

fn read_file(path: &Path, range: Range<u64>) -> Result<Vec<u8>> {
    let failed = |cause| Error::io(format!("cannot read {}", path.display()), cause);
    let mut bytes = bytemuck::allocation::try_zeroed_vec(range.clone().count())
        .map_err(|()| failed(io::ErrorKind::OutOfMemory.into()))?;
    read_exact_at(&open_file(path)?, &mut bytes, range.start).map_err(failed)?;
    Ok(bytes)
}

/// The outcomes of `all`, in order, of which many are under way at once.
pub(crate) async fn concurrently<T>(
    all: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    stream::iter(all).buffered(AT_ONCE).try_collect().await
}
