//! From the paths that were given to the files that are read.

use std::fs;
use std::path::{Path, PathBuf};

use super::partitions;
use super::shards::expand_folder;
use crate::import::folder;
use crate::import::input::Input;
use crate::import::settings::Settings;
use crate::{Error, Result};

const MOST_SHARDS: usize = 1_000_000;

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
            let folder = if path.is_dir() { Some(&*path) } else { path.parent() };
            let (note, first) = (folder.and_then(partitions::describe_unread), inputs.len());
            match path.is_dir() {
                true => inputs.extend(expand_folder(path, settings)?),
                false => inputs.push(Input::file(path)?),
            }
            if let Some(input) = inputs.get_mut(first).filter(|input| input.scan.is_none()) {
                input.remarks.notes.extend(note);
            }
        }
    }
    Ok(inputs)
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
