//! From the paths that were given to the files that are read.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::shards::expand_folder;
use super::{partitions, remote};
use crate::import::folder;
use crate::import::input::Input;
use crate::import::settings::Settings;
use crate::list::manifest_of;
use crate::storage::{Location, Storage};
use crate::{Error, Result};

pub(super) fn expand(
    given: &[PathBuf],
    storage: &Storage,
    settings: &Settings,
) -> Result<Vec<Input>> {
    if given.is_empty() {
        return Err(Error::config("there is no input to import"));
    }
    let mut inputs = Vec::new();
    for pattern in given {
        let mut locations = storage.expand(pattern)?;
        if let [folder] = &locations[..]
            && settings.is_own_format
            && folder.is_folder()
        {
            locations = folder.files()?;
            locations.retain(|file| !file.name().starts_with('.') && !file.is_folder());
        }
        let is_object = |location: &Location| location.address().is_some() && !location.is_folder();
        // Objects are opened all at once.
        for group in locations.chunk_by(|a, b| is_object(a) && is_object(b)) {
            let (path, first) = (group[0].path(), inputs.len());
            let folder = if group[0].is_folder() { Some(&*path) } else { path.parent() };
            let note = folder.and_then(partitions::describe_unread);
            match &group[0] {
                Location::Remote(_) => {
                    let addresses =
                        Vec::from_iter(group.iter().filter_map(Location::address).cloned());
                    inputs.extend(remote::expand(&addresses, settings)?);
                }
                Location::Local(_) if path.is_dir() => {
                    inputs.extend(expand_folder(path, settings)?)
                }
                Location::Local(_) => inputs.push(Input::file(path)?),
            }
            if let Some(input) = inputs.get_mut(first).filter(|input| input.scan.is_none()) {
                input.remarks.notes.extend(note);
            }
        }
    }
    drop_repeated_shards(&mut inputs);
    Ok(inputs)
}

/// The manifest that `file` is named like a shard of.
fn manifest_identity(file: &Location) -> Option<PathBuf> {
    Some(manifest_of(file)?.identity())
}

/// A glob may match a manifest and its shards, whose records must not come twice.
fn drop_repeated_shards(inputs: &mut Vec<Input>) {
    let named = HashSet::<_>::from_iter(
        inputs.iter().filter_map(|input| manifest_identity(&input.location())),
    );
    let is_manifest = |input: &&Input| {
        !named.is_empty() && named.contains(&input.location().identity()) && input.is_manifest()
    };
    let manifests = inputs.iter().filter(is_manifest).map(|input| input.location().identity());
    let manifests = HashSet::<_>::from_iter(manifests);
    inputs.retain(|input| {
        manifest_identity(&input.location()).is_none_or(|manifest| !manifests.contains(&manifest))
    });
}

/// No shard of the manifest at `target` may take the place of an input.
pub(super) fn refuse_overwrite_by_shards(inputs: &[Input], target: &Location) -> Result<()> {
    let target = Some(target.identity());
    let shard = inputs.iter().find(|input| manifest_identity(&input.location()) == target);
    shard.map_or(Ok(()), |input| Err(is_an_input(&input.path)))
}

fn is_an_input(path: &Path) -> Error {
    Error::config(format!("{} is an input, and will not be overwritten", path.display()))
}

pub(super) fn refuse_overwrite(
    inputs: &[Input],
    settings: &Settings,
    target: &Location,
) -> Result<()> {
    let (manifest, target) = (manifest_identity(target), &*target.path());
    let has_it_as_shard =
        |input: &Input| Some(input.location().identity()) == manifest && input.is_manifest();
    if manifest.is_some() && inputs.iter().any(has_it_as_shard) {
        return Err(is_an_input(target));
    }
    let Ok(real) = fs::canonicalize(target) else {
        let is_read = |input: &Input| input.name().as_os_str() == target.as_os_str();
        return if inputs.iter().any(is_read) { Err(is_an_input(target)) } else { Ok(()) };
    };
    let is_target = |path: &Path| fs::canonicalize(path).is_ok_and(|path| path == real);
    let is_image = folder::is_picture(target) || folder::is_picture(&real);
    let is_caption = folder::CAPTIONS.iter().any(|kind| real.extension() == Some(kind.as_ref()));
    let reads_target = |input: &Input| match &input.scan {
        Some(_) if is_caption || folder::is_metadata(&real) => {
            fs::canonicalize(&input.path).is_ok_and(|folder| real.starts_with(folder))
        }
        Some(scan) => is_image && scan.files.iter().any(|f| is_target(&input.path.join(&f.path))),
        None => is_target(&input.path),
    };
    let embedded = settings.images.as_ref().and_then(|images| fs::canonicalize(images).ok());
    if inputs.iter().any(reads_target)
        || settings.labels.as_deref().is_some_and(is_target)
        || embedded.is_some_and(|f| is_image && real.starts_with(f))
    {
        return Err(is_an_input(target));
    }
    Ok(())
}
