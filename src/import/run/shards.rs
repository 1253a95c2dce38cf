//! Which files a folder stands for, and what must be said of the others.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{partitions, saved_dataset};
use crate::import::folder::{self, FolderScan};
use crate::import::format::PICKLED_CIFAR;
use crate::import::input::Input;
use crate::import::notes::listed;
use crate::import::settings::Settings;
use crate::import::{Format, splits};
use crate::{Error, Result};

const SHARDS: [Format; 3] = [Format::Parquet, Format::WebDataset, Format::JsonLines];
/// Files of these formats are also caches and descriptions, so they count only without the others.
const LESSER_SHARDS: [Format; 4] = [Format::Arrow, Format::Cifar, Format::Npz, Format::Json];
/// Up to this many images could be the figures of a dataset that is stored in shards.
const MOST_FIGURES: usize = 1000;
/// Endings that hide a shard, with what to do. Others, such as `.crc`, are of files about a shard.
const HIDING: [(&[&str], &str); 2] = [
    (&["7z", "br", "bz2", "lz4", "lzma", "xz", "zip"], "unpack it, or use gzip or zstd"),
    (&["crdownload", "download", "incomplete", "part", "partial"], "finish its download"),
];
const KINDS_SHOWN: usize = 10;
pub(super) const NAME_THE_FILES: &str = "name the files that you want instead of their folder";

/// An image folder, or else a folder of shards.
pub(super) fn expand_folder(path: PathBuf, settings: &Settings) -> Result<Vec<Input>> {
    let format = settings.format.or(settings.labels.as_ref().map(|_| Format::Images));
    if let None | Some(Format::Arrow) = format
        && let Some(shards) = saved_dataset::shards(&path)?
    {
        return Ok(shards);
    }
    let mut scan = FolderScan::default();
    if let None | Some(Format::Images) = format {
        match folder::walk(&path, cfg!(feature = "tiff")) {
            Ok(found) => scan = found,
            Err(error) if format.is_some() => return Err(error),
            // Only a folder of images needs the scan.
            Err(error) if all_files(&path)?.iter().any(|file| folder::is_picture(file)) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
    if !scan.files.is_empty() {
        let may_be_figures =
            format.is_none() && scan.files.len() <= MOST_FIGURES && !scan.is_sharded();
        let input = Input::image_folder(path, scan);
        if may_be_figures {
            refuse_figures(&input)?;
        }
        return Ok(vec![input]);
    } else if format == Some(Format::Images) {
        return Err(scan.no_images(&path));
    }
    let size = &|file: &Path| file.metadata().ok().map(|file| file.len());
    let open = &|files: Vec<PathBuf>| files.into_iter().map(Input::file).collect();
    let files = Files { all: all_files(&path)?, size, open };
    shards(path, files, format, &scan)
}

/// The files below a folder, wherever that is.
pub(super) struct Files<'a> {
    pub all: Vec<PathBuf>,
    /// `None` for a link that leads nowhere.
    pub size: &'a Size<'a>,
    pub open: &'a dyn Fn(Vec<PathBuf>) -> Result<Vec<Input>>,
}

type Size<'a> = dyn Fn(&Path) -> Option<u64> + 'a;

pub(super) fn is_shard(file: &Path) -> bool {
    Format::from_name(file)
        .is_some_and(|format| SHARDS.contains(&format) || LESSER_SHARDS.contains(&format))
}

pub(super) fn shards(
    path: PathBuf,
    files: Files,
    format: Option<Format>,
    scan: &FolderScan,
) -> Result<Vec<Input>> {
    let Files { mut all, size, open } = files;
    let internal = BTreeSet::from_iter(all.iter().filter_map(|file| internal_folder(&path, file)));
    all.retain(|file| internal_folder(&path, file).is_none());
    let usual = usual_formats(&all, size);
    let is_wanted =
        |found: &Format| format.map_or(usual.contains(found), |wanted| wanted.is_like(*found));
    let (mut files, mut others) = (Vec::new(), Vec::new());
    for file in all {
        let is_bin = file.extension().is_some_and(|end| end == "bin");
        match format_of(&file)
            .or(is_bin.then_some(Format::Cifar).filter(|_| format.is_some()))
            .filter(is_wanted)
        {
            Some(found) => files.push((file, found)),
            None => others.push(file),
        }
    }
    // img2dataset describes each tar file in a Parquet file of the same name.
    let tars = HashSet::<_>::from_iter(
        files
            .iter()
            .filter(|file| file.1 == Format::WebDataset)
            .map(|file| file.0.with_extension("parquet")),
    );
    others.extend(files.extract_if(.., |file| tars.contains(&file.0)).map(|file| file.0));
    others.iter().try_for_each(|other| refuse_hidden(other, is_wanted))?;
    let Some((first, kind)) = files.first() else {
        if scan.unread_count() > 0 {
            return Err(scan.no_images(&path));
        }
        let wanted =
            format.map_or("image, Parquet, Arrow, tar or JSON Lines".into(), |f| f.to_string());
        let advice = match others
            .iter()
            .any(|file| file.ends_with("data_batch_1") || file.ends_with("meta"))
        {
            true => PICKLED_CIFAR,
            false => "name the files, or their format with --format",
        };
        return Err(Error::config(format!("no {wanted} files in {}; {advice}", path.display())));
    };
    if let Some((other, _)) = files.iter().find(|file| !kind.is_like(file.1)) {
        let (first, other) = (first.display(), other.display());
        return Err(Error::config(format!(
            "{first} and {other} differ in format; pick one with --format"
        )));
    }
    // The captions of pictures that are not read must not be taken for the dataset.
    if let Some(unread) =
        scan.describe_unread().filter(|_| scan.unread_count() >= files.len() as u64)
    {
        return Err(Error::config(format!(
            "{} holds {unread}, or take its {kind} files alone with --format {kind}",
            path.display()
        )));
    }
    let mut notes = Vec::from_iter(check_splits(&files)?);
    notes.extend(describe_others(&path, others, size));
    if !internal.is_empty() {
        let names = listed(&internal);
        notes.push(format!(
            "passed over the folders {names}, whose names start with `_`, as Spark and pandas do"
        ));
    }
    if internal.contains("_delta_log") {
        notes.push(
            "a Delta table's log is not read, so rows that were deleted or replaced may be here"
                .into(),
        );
    }
    let folder: Arc<Path> = path.into();
    let mut inputs = open(files.into_iter().map(|(path, _)| path).collect())?;
    inputs.iter_mut().for_each(|input| input.folder = Some(Arc::clone(&folder)));
    inputs[0].remarks.notes = notes;
    partitions::attach(&folder, &mut inputs);
    Ok(inputs)
}

/// Hive gives its files no extension.
fn format_of(file: &Path) -> Option<Format> {
    let is_parquet = || {
        let mut magic = [0; 4];
        fs::File::open(file).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && &magic == b"PAR1"
    };
    let is_bare = file.extension().is_none() && !is_marker(file) && file.is_file();
    Format::from_name(file).or_else(|| (is_bare && is_parquet()).then_some(Format::Parquet))
}

/// A file about the others, such as Spark's `_SUCCESS`.
fn is_marker(file: &Path) -> bool {
    file.extension().is_none()
        && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"))
}

/// The folder of a writer's own that the file is in, such as Spark's `_temporary`.
fn internal_folder(root: &Path, file: &Path) -> Option<String> {
    let mut folders =
        file.strip_prefix(root).ok()?.parent()?.iter().map(|name| name.to_string_lossy());
    folders.find(|name| name.starts_with('_') && !name.contains('=')).map(String::from)
}

/// The formats that a folder stands for when none is named.
fn usual_formats(files: &[PathBuf], size_of: &Size) -> Vec<Format> {
    let formats = Vec::from_iter(files.iter().map(|file| format_of(file)));
    if formats.iter().flatten().any(|format| SHARDS.contains(format)) {
        return SHARDS.into();
    }
    if files.iter().any(|file| file.ends_with("_SUCCESS")) && formats.contains(&Some(Format::Csv)) {
        return vec![Format::Csv];
    }
    let size = |wanted: &dyn Fn(Option<Format>, &Path) -> bool| {
        let chosen = files.iter().zip(&formats).filter(|&(file, &format)| wanted(format, file));
        chosen.filter_map(|(file, _)| size_of(file)).sum::<u64>()
    };
    let data = size(&|format, file| {
        format != Some(Format::Text) && file.extension().is_none_or(|end| end != "md")
    });
    let outweighs = |&wanted: &Format| 2 * size(&|format, _| format == Some(wanted)) > data;
    LESSER_SHARDS.into_iter().find(outweighs).map_or(SHARDS.into(), |format| vec![format])
}

/// A shard that cannot be read must not just be missing from the list.
fn refuse_hidden(file: &Path, is_wanted: impl Fn(&Format) -> bool) -> Result<()> {
    let ending = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match HIDING.iter().find(|(endings, _)| endings.contains(&&*ending)) {
        Some((_, advice)) if Format::from_name(&file.with_extension("")).iter().any(is_wanted) => {
            let file = file.display();
            Err(Error::config(format!("{file} is not read; {advice}, or {NAME_THE_FILES}")))
        }
        _ => Ok(()),
    }
}

/// Test records that slip into a training list spoil every later measurement. Gives a note where
/// the names may be of something else.
fn check_splits(files: &[(PathBuf, Format)]) -> Result<Option<String>> {
    let names = Vec::from_iter(files.iter().map(|(path, _)| folder::portable_name(path)));
    let Some(clash) = splits::clash(&names) else { return Ok(None) };
    let [first, second] = clash.places.map(|place| files[place].0.display());
    let what = format!("{first} and {second} look like different splits");
    match clash.is_evident {
        true => Err(Error::config(format!("{what}; {NAME_THE_FILES}"))),
        false => Ok(Some(format!("{what}, and are joined"))),
    }
}

/// Notes on the entries of `root` that are not taken as shards, documents aside.
fn describe_others(root: &Path, others: Vec<PathBuf>, size: &Size) -> Vec<String> {
    let (files, dangling): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|file| size(file).is_some());
    let mut counts = BTreeMap::<String, u64>::new();
    for ending in files
        .iter()
        .filter(|file| !is_marker(file))
        .map(|file| file.extension().unwrap_or_default())
    {
        let kind = match &*ending.to_string_lossy().to_lowercase() {
            "md" => continue,
            "" => "without an extension".to_owned(),
            ending => format!(".{ending}"),
        };
        *counts.entry(kind).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut kinds = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {kind}")));
    if kinds.len() > KINDS_SHOWN {
        kinds.splice(KINDS_SHOWN.., ["and more".to_owned()]);
    }
    let passed = format!("passed over other files in {} ({})", root.display(), kinds.join(", "));
    let passed = (!kinds.is_empty()).then_some(passed);
    passed.into_iter().chain(folder::describe_dangling(&dangling)).collect()
}

/// A banner beside a dataset's shards must not be taken for the dataset.
fn refuse_figures(images: &Input) -> Result<()> {
    let outweighs = |path: &Path| path.metadata().is_ok_and(|file| file.len() > images.size);
    let files = all_files(&images.path).unwrap_or_default();
    let mut files = files.iter().filter_map(|path| Some((path, Format::from_name(path)?)));
    match files.find(|(path, format)| {
        SHARDS.contains(format) && !folder::is_metadata(path) && outweighs(path)
    }) {
        Some((shard, format)) => Err(Error::config(format!(
            "{} holds both images and {}; pick with --format {format} or --format images",
            images.path.display(),
            shard.display(),
        ))),
        None => Ok(()),
    }
}

/// All but folders and hidden entries below `root`, in sorted order. Links are followed, and each
/// folder is entered once.
fn all_files(root: &Path) -> Result<Vec<PathBuf>> {
    let (mut found, mut entered) = (Vec::new(), HashSet::new());
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let failed = |error| Error::io(format!("cannot read {}", path.display()), error);
        if !path.is_dir() {
            found.push(path);
        } else if entered.insert(fs::canonicalize(&path).map_err(failed)?) {
            let entries = fs::read_dir(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let mut names =
                Vec::from_iter(entries.map_err(failed)?.iter().map(fs::DirEntry::file_name));
            names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
            names.sort();
            pending.extend(names.iter().rev().map(|name| path.join(name)));
        }
    }
    Ok(found)
}
