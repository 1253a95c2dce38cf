//! What the files beside a folder's images say of them: labels, further columns and captions.

mod index;
mod join;
mod rows;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::import::folder::{CAPTIONS, FolderScan, is_metadata, portable_name};
use crate::import::input::{Input, Remarks};
use crate::import::notes::listed;
use crate::import::settings::Settings;
use crate::{Error, Result};
use index::Index;
use join::Join;

/// Reads the side files of each image folder among the inputs.
pub(super) fn annotate(inputs: &mut [Input], settings: &Settings) -> Result<()> {
    if settings.labels.is_some() && inputs.iter().any(|input| input.scan.is_none()) {
        return Err(Error::config("--labels is for folders of images, and this is not one"));
    }
    for Input { path: root, scan, remarks, .. } in inputs {
        let Some(scan) = scan else { continue };
        take_captions(scan, remarks);
        let metadata = scan.side_files.iter().filter(|file| is_metadata(file));
        match &settings.labels {
            Some(file) => relabel(root, scan, &[file], settings, remarks)?,
            None => {
                let files = Vec::from_iter(metadata.map(|file| root.join(file)));
                relabel(
                    root,
                    scan,
                    &Vec::from_iter(files.iter().map(PathBuf::as_path)),
                    settings,
                    remarks,
                )?;
            }
        }
        if let Some(note) = scan.describe_shards() {
            remarks.notes.push(note);
            scan.classes.clear();
            scan.files.iter_mut().for_each(|file| file.label = None);
        }
    }
    Ok(())
}

/// For a folder that is read in place: takes its labels from `file`, and gives the warnings.
#[cfg(feature = "image")]
pub(crate) fn read_labels(root: &Path, scan: &mut FolderScan, file: &Path) -> Result<Vec<String>> {
    let (settings, mut remarks) =
        (Settings { labels: Some(file.to_owned()), ..Settings::default() }, Remarks::default());
    relabel(root, scan, &[file], &settings, &mut remarks)?;
    if scan
        .files
        .iter()
        .any(|image| crate::list::fields(&image.columns).any(|(name, _)| name == "label"))
    {
        let fault = "its labels are no integers or names; import the folder, and read them with `ImageList::with`";
        return Err(Error::config(fault).context(file.display()));
    }
    Ok([remarks.notes, remarks.flaws].concat())
}

fn take_captions(scan: &mut FolderScan, remarks: &mut Remarks) {
    for (kind, extension) in CAPTIONS.into_iter().enumerate() {
        if !scan.captions[kind] {
            continue;
        }
        let (with, without): (Vec<_>, Vec<_>) =
            scan.files.iter().partition(|file| file.captions[kind]);
        if !without.is_empty() {
            let names = listed(without.iter().map(|file| portable_name(&file.path)));
            remarks.flaws.push(format!(
                "no .{extension} file is beside {names}, so `{extension}` is null there"
            ));
        }
        let read =
            HashSet::<_>::from_iter(with.iter().map(|file| file.path.with_extension(extension)));
        scan.mark_read(|file| read.contains(file));
    }
}

fn relabel(
    root: &Path,
    scan: &mut FolderScan,
    files: &[&Path],
    settings: &Settings,
    remarks: &mut Remarks,
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let real_root = root.canonicalize().unwrap_or_default();
    let (index, mut join) = (Index::new(&real_root, &scan.files), Join::default());
    for file in files {
        let folder =
            std::path::absolute(file).ok().and_then(|file| file.parent()?.canonicalize().ok());
        let base = folder.as_deref().and_then(|folder| folder.strip_prefix(&real_root).ok());
        let find = |name: &str| index.find(base.unwrap_or(Path::new("")), name);
        let Some(rows) = rows::read(file, &find, settings, remarks)? else { continue };
        join.add(&rows, &find, remarks).map_err(|error| error.context(file.display()))?;
        if let Some((base, name)) = base.zip(file.file_name()) {
            scan.mark_read(|side_file| side_file == base.join(name));
        }
    }
    join.apply(scan, remarks);
    Ok(())
}
