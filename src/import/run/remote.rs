//! Inputs by URL. Files are read where they are, and what is read as a folder is copied first.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::shards::{self, Files};
use crate::import::Format;
use crate::import::folder::{self, FolderScan};
use crate::import::input::{HEAD_BYTES, Input, Mirror};
use crate::import::settings::Settings;
use crate::storage::{Address, CHUNK, concurrently, is_missing};
use crate::sys::blocking::block_on;
use crate::{Error, Result};

/// The objects themselves, or the files of the one folder.
pub(super) fn expand(addresses: &[Address], settings: &Settings) -> Result<Vec<Input>> {
    let [only] = addresses else { return open(addresses, settings) };
    match file_or_folder(only, || open(addresses, settings))? {
        Ok(inputs) => Ok(inputs),
        Err(listed) => expand_folder(only, &listed, settings),
    }
}

type Listed = Vec<(String, u64)>;

/// What `as_file` gives, or else the listing, since a folder's URL need not end in a slash.
fn file_or_folder<T>(
    address: &Address,
    as_file: impl FnOnce() -> Result<T>,
) -> Result<Result<T, Listed>> {
    let missing = match (!address.is_folder()).then(as_file) {
        Some(Err(error)) if is_missing(&error) && address.can_be_folder() => error,
        Some(outcome) => return outcome.map(Ok),
        None => Error::config(format!("there are no files in {address}")),
    };
    match address.list() {
        Ok(listed) if !listed.is_empty() => Ok(Err(listed)),
        Err(error) if address.is_folder() => Err(error),
        _ => Err(missing),
    }
}

fn open(addresses: &[Address], settings: &Settings) -> Result<Vec<Input>> {
    let Some(link) = addresses.first().map(Address::new_link) else { return Ok(Vec::new()) };
    // Each one's start tells its format, and they would be asked for one by one.
    let (head, starts) = match settings.is_stream {
        true => (HEAD_BYTES, 0),
        false => (1, (link.room.load(Relaxed) / 2 / CHUNK) as usize),
    };
    let link = &link;
    block_on(concurrently(addresses.iter().enumerate().map(|(number, address)| async move {
        let (object, head) = address.open(link, head).await?;
        object.fetch(0..u64::from(number < starts)).await?;
        Ok(Input::object(address.clone(), object, &head))
    })))
}

fn expand_folder(address: &Address, listed: &Listed, settings: &Settings) -> Result<Vec<Input>> {
    let size_of = |wanted: &dyn Fn(&Path) -> bool| {
        listed.iter().filter(|(name, _)| wanted(name.as_ref())).map(|file| file.1).sum::<u64>()
    };
    let is_saved = |file: &Path| file == "dataset_dict.json" || file == "state.json";
    let of_images = match settings.format.or(settings.labels.as_ref().map(|_| Format::Images)) {
        Some(format) => format == Format::Images,
        None => size_of(&folder::is_picture) > size_of(&shards::is_shard),
    };
    if of_images || size_of(&is_saved) > 0 {
        let mirror = Arc::new(copy(address, Some(listed))?);
        let inputs = shards::expand_folder(mirror.path.clone(), settings);
        let mut inputs =
            inputs.map_err(|error| error.context(format_args!("a copy of {address}")))?;
        inputs.iter_mut().for_each(|input| input.mirror = Some(Arc::clone(&mirror)));
        return Ok(inputs);
    }
    let root = PathBuf::from(address.to_string());
    let visible =
        listed.iter().filter(|(name, _)| name.split('/').all(|part| !part.starts_with('.')));
    let paths = Vec::from_iter(visible.map(|file| (root.join(&file.0), file)));
    let by_path =
        HashMap::<_, _>::from_iter(paths.iter().map(|(path, file)| (path.as_path(), *file)));
    let files = Files {
        all: paths.iter().map(|(path, _)| path.clone()).collect(),
        size: &|path| by_path.get(path).map(|file| file.1),
        open: &|paths| {
            let names = paths.iter().filter_map(|path| by_path.get(path.as_path()));
            open(&Vec::from_iter(names.map(|(name, _)| address.child(name))), settings)
        },
    };
    shards::shards(root.clone(), files, settings.format, &FolderScan::default())
}

/// A local copy of a file or a folder.
pub(super) fn mirror(address: &Address) -> Result<Mirror> {
    file_or_folder(address, || copy(address, None))?.or_else(|listed| copy(address, Some(&listed)))
}

fn copy(address: &Address, listed: Option<&Listed>) -> Result<Mirror> {
    let failed = |cause| Error::io(format!("cannot copy {address} to a temporary folder"), cause);
    let (folder, url) = (tempfile::tempdir().map_err(failed)?, PathBuf::from(address.to_string()));
    let (path, link) =
        (folder.path().join(url.file_name().unwrap_or_default()), &address.new_link());
    let files = match listed {
        Some(listed) => {
            listed.iter().map(|(name, _)| (address.child(name), path.join(name))).collect()
        }
        None => vec![(address.clone(), path.clone())],
    };
    block_on(concurrently(files.into_iter().map(|(address, path)| async move {
        let (object, head) = address.open(link, CHUNK).await?;
        let file =
            fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| File::create(&path));
        object.save(&head, &file.map_err(failed)?).await
    })))?;
    Ok(Mirror { url, path, _folder: folder })
}
