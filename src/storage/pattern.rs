//! Braces and globs, which name many files at once.

use glob::{MatchOptions, Pattern};

use super::location::{Address, Location};
use super::url::shown;
use crate::{Error, Result};

const MOST_FILES: usize = 1_000_000;
pub(crate) const WILDCARDS: [char; 3] = ['*', '?', '['];
const AS_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// The files that a glob matches, in order; anything else stands for itself.
pub(super) fn expand_glob(location: Location) -> Result<Vec<Location>> {
    let wrong = |cause| Error::config(format!("{location} is no glob")).with_source(cause);
    let found: Vec<_> = match &location {
        Location::Local(path) => {
            let glob = path.to_str().filter(|text| text.contains(WILDCARDS) && !path.exists());
            let Some(glob) = glob else { return Ok(vec![location]) };
            let unreadable = |error: glob::GlobError| {
                Error::io(format!("cannot read {}", error.path().display()), error.into())
            };
            let paths = glob::glob_with(glob, AS_A_SHELL).map_err(wrong)?;
            paths
                .map(|path| path.map(Location::Local).map_err(unreadable))
                .collect::<Result<_>>()?
        }
        Location::Remote(address @ Address { root, key }) => {
            let wildcard = match address.can_be_folder() {
                true => key.find(WILDCARDS),
                false => key.split('?').next().and_then(|path| path.find('*')),
            };
            let Some(wildcard) = wildcard else { return Ok(vec![location]) };
            let (folder, glob) = key.split_at(key[..wildcard].rfind('/').map_or(0, |at| at + 1));
            let folder = Address { root: root.clone(), key: folder.to_owned() };
            let (glob, listed) = (Pattern::new(glob).map_err(wrong)?, folder.list()?);
            let matching = listed.iter().filter(|(name, _)| glob.matches_with(name, AS_A_SHELL));
            matching.map(|(name, _)| Location::Remote(folder.child(name))).collect()
        }
    };
    match found.is_empty() {
        true => Err(Error::io(
            location.to_string(),
            std::io::Error::new(std::io::ErrorKind::NotFound, "no file matches"),
        )),
        false => Ok(found),
    }
}

/// Expands `{000..012}` and `{a,b}` as a shell does.
pub(super) fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let too_many =
        || Error::config(format!("{} names over {MOST_FILES} files", shown(pattern.as_ref())));
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((before, after)) = rest.split_once('{')
        && let Some((inside, after)) = after.split_once('}')
    {
        let choices = choices(inside).ok_or_else(too_many)?;
        if names.len().saturating_mul(choices.len()) > MOST_FILES {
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
        let steps = Some(first.abs_diff(last)).filter(|&steps| steps < MOST_FILES as u64)?;
        return Some((0..=steps).map(|step| format!("{:0width$}", number(step))).collect());
    }
    Some(match inside.contains(',') {
        true => inside.split(',').map(str::to_owned).collect(),
        false => vec![format!("{{{inside}}}")],
    })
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
