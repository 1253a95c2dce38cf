//! Tells from their names that files or folders are a dataset's training, validation and test parts.

/// MNIST calls its test files `t10k`.
const SPLITS: [&[&str]; 3] = [
    &["train", "training"],
    &["val", "valid", "validation", "dev", "eval"],
    &["test", "testing", "t10k"],
];

/// For each name, which split it stands for. The words that all of them start with do not count,
/// since the folder above them may be called anything.
pub(super) fn of_names(names: &[String]) -> Vec<Option<usize>> {
    let Some(first) = names.first() else { return Vec::new() };
    let shared_with = |name| words(first).zip(words(name)).take_while(|(a, b)| a == b).count();
    let shared = names.iter().map(|name| shared_with(name)).min().unwrap_or(0);
    let split = |word: &str| {
        SPLITS.iter().position(|known| known.iter().any(|known| word.eq_ignore_ascii_case(known)))
    };
    names.iter().map(|name| words(name).skip(shared).find_map(split)).collect()
}

/// The places of the first two names that are of different splits.
pub(super) fn two_different(splits: &[Option<usize>]) -> Option<[usize; 2]> {
    let first = splits.iter().position(Option::is_some)?;
    let second = splits.iter().position(|&split| split.is_some() && split != splits[first])?;
    Some([first, second])
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).map(|word| word.trim_matches(char::is_numeric))
}
