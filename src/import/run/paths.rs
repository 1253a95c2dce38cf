//! From the paths that were given to the files that are read.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::input::Input;
use super::settings::Settings;
use crate::import::folder::{self, FolderScan};
use crate::import::{Format, splits};
use crate::{Error, Result};

const SHARDS: [Format; 3] = [Format::Parquet, Format::WebDataset, Format::JsonLines];
const MOST_SHARDS: usize = 1_000_000;
/// Up to this many images could be the figures of a dataset that is stored in shards.
const MOST_FIGURES: usize = 1000;

pub(super) fn expand(given: &[PathBuf], settings: &Settings) -> Result<Vec<Input>> {
    if given.is_empty() {
        return Err(Error::config("there is no input to import"));
    }
    let mut inputs = Vec::new();
    for pattern in given {
        let paths = match pattern.to_str().filter(|_| !pattern.exists()) {
            Some(text) => expand_braces(text)?.into_iter().map(PathBuf::from).collect(),
            None => vec![pattern.clone()],
        };
        for path in paths {
            match path.is_dir() {
                true => inputs.extend(expand_folder(path, settings.format)?),
                false => inputs.push(Input::file(path)?),
            }
        }
    }
    Ok(inputs)
}

/// An image folder, or else a folder of shards.
fn expand_folder(path: PathBuf, format: Option<Format>) -> Result<Vec<Input>> {
    let mut scan = FolderScan::default();
    if let None | Some(Format::Images) = format {
        match folder::walk(&path) {
            Ok(found) => scan = found,
            Err(error) if format.is_some() => return Err(error),
            // Only a folder of images needs the scan.
            Err(error) if data_files(&path)?.iter().any(|f| f.1 == Format::Images) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
    if !scan.files.is_empty() {
        let may_be_figures = format.is_none() && scan.files.len() <= MOST_FIGURES;
        let input = Input::image_folder(path, scan);
        if may_be_figures {
            refuse_figures(&input)?;
        }
        return Ok(vec![input]);
    } else if format == Some(Format::Images) {
        return Err(scan.no_images(&path));
    }
    let mut files = data_files(&path)?;
    files.retain(|(_, found)| {
        format.map_or(SHARDS.contains(found), |wanted| wanted.is_like(*found))
    });
    let Some((first, kind)) = files.first() else {
        if scan.unread_count() > 0 {
            return Err(scan.no_images(&path));
        }
        let wanted = format.map_or("image, Parquet, tar or JSON Lines".into(), |f| f.to_string());
        let advice = "name the files, or their format with --format";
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
        scan.describe_unread().filter(|_| scan.unread_count() > files.len() as u64)
    {
        return Err(Error::config(format!(
            "{} holds {unread}, or take its {kind} files alone with --format {kind}",
            path.display()
        )));
    }
    refuse_splits(&files)?;
    let folder = path.into();
    files.into_iter().map(|(path, _)| Input::shard(path, &folder)).collect()
}

/// Test records that slip into a training list spoil every later measurement.
fn refuse_splits(files: &[(PathBuf, Format)]) -> Result<()> {
    let names = Vec::from_iter(files.iter().map(|(path, _)| path.display().to_string()));
    let Some(places) = splits::two_different(&splits::of_names(&names)) else { return Ok(()) };
    let [first, second] = places.map(|place| &names[place]);
    Err(Error::config(format!(
        "{first} and {second} look like different splits; name the files that you want instead of \
         their folder"
    )))
}

/// A banner beside a dataset's shards must not be taken for the dataset.
fn refuse_figures(images: &Input) -> Result<()> {
    let outweighs = |path: &Path| path.metadata().is_ok_and(|file| file.len() > images.size);
    let files = data_files(&images.path).unwrap_or_default();
    match files.iter().find(|(path, format)| SHARDS.contains(format) && outweighs(path)) {
        Some((shard, format)) => Err(Error::config(format!(
            "{} holds both images and {}; pick with --format {format} or --format images",
            images.path.display(),
            shard.display(),
        ))),
        None => Ok(()),
    }
}

/// The files below `root` whose names tell a format, in sorted order. Links are followed, and each
/// folder is entered once.
fn data_files(root: &Path) -> Result<Vec<(PathBuf, Format)>> {
    let (mut found, mut entered) = (Vec::new(), HashSet::new());
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let failed = |error| Error::io(format!("cannot read {}", path.display()), error);
        if !path.is_dir() {
            found.extend(Format::from_name(&path).map(|format| (path, format)));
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

/// Expands `{000..012}` and `{a,b}` as a shell does.
fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let too_many = || Error::config(format!("{pattern} names over {MOST_SHARDS} files"));
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((before, after)) = rest.split_once('{')
        && let Some((inside, after)) = after.split_once('}')
    {
        let choices = choices(inside).ok_or_else(too_many)?;
        if names.len().saturating_mul(choices.len()) > MOST_SHARDS {
            return Err(too_many());
        }
        let extend = |name| choices.iter().map(move |choice| format!("{name}{before}{choice}"));
        names = names.iter().flat_map(extend).collect();
        rest = after;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

fn choices(inside: &str) -> Option<Vec<String>> {
    if let Some((from, to)) = inside.split_once("..")
        && let (Ok(first), Ok(last)) = (from.parse::<u64>(), to.parse::<u64>())
    {
        let padded = [from, to].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = if padded { from.len().max(to.len()) } else { 0 };
        let number = |step| if first <= last { first + step } else { first - step };
        let steps = Some(first.abs_diff(last)).filter(|&steps| steps < MOST_SHARDS as u64)?;
        return Some((0..=steps).map(|step| format!("{:0width$}", number(step))).collect());
    }
    Some(match inside.contains(',') {
        true => inside.split(',').map(str::to_owned).collect(),
        false => vec![format!("{{{inside}}}")],
    })
}

pub(super) fn refuse_overwrite(inputs: &[Input], settings: &Settings, target: &Path) -> Result<()> {
    let Ok(real) = fs::canonicalize(target) else { return Ok(()) };
    let is_target = |path: &Path| fs::canonicalize(path).is_ok_and(|path| path == real);
    let is_image = folder::has_image_extension(target) || folder::has_image_extension(&real);
    let reads_target = |input: &Input| match &input.scan {
        Some(scan) => is_image && scan.files.iter().any(|f| is_target(&input.path.join(&f.path))),
        None => is_target(&input.path),
    };
    let embedded = settings.images.as_ref().and_then(|images| fs::canonicalize(images).ok());
    if inputs.iter().any(reads_target) || embedded.is_some_and(|f| is_image && real.starts_with(f))
    {
        let target = target.display();
        return Err(Error::config(format!("{target} is an input, and will not be overwritten")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::expand_braces;

    #[test]
    fn braces_expand_as_in_a_shell() {
        let expand = |pattern| expand_braces(pattern).unwrap().join(" ");
        assert_eq!(expand("s-{008..010}.tar"), "s-008.tar s-009.tar s-010.tar");
        assert_eq!(expand("{a,b}/{10..9}"), "a/10 a/9 b/10 b/9");
        assert_eq!(expand("{0..1}{x}{"), "0{x}{ 1{x}{");
        assert!(expand_braces("{0..99999999999}").is_err());
        assert!(expand_braces("{0..9999}{0..9999}").is_err());
    }
}
