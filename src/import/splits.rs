//! Tells from their names that files or folders are a dataset's training, validation and test parts.

/// MNIST calls its test files `t10k`.
const SPLITS: [&[&str]; 3] = [
    &["train", "training"],
    &["val", "valid", "validation", "dev", "eval"],
    &["test", "testing", "t10k"],
];

/// Two names that stand for different splits.
pub(super) struct Clash {
    pub(super) places: [usize; 2],
    /// Whether half of the names or more stand for a split. ImageNet has a `bullet_train` and a
    /// `test_tube`, among a thousand others.
    pub(super) is_evident: bool,
}

/// The first clash among paths with `/` between their parts. The folders that hold them all do not
/// count, since those may be called anything.
pub(super) fn clash(paths: &[String]) -> Option<Clash> {
    let folders = |path| str::split(path, '/').take(str::matches(path, '/').count());
    let first = paths.first()?;
    let shared_with = |path| folders(first).zip(folders(path)).take_while(|(a, b)| a == b).count();
    let shared = paths.iter().map(|path| shared_with(path)).min()?;
    let named = Vec::from_iter(
        (paths.iter().map(|path| splits_in(path.split('/').skip(shared))).enumerate())
            .filter(|(_, splits)| !splits.is_empty()),
    );
    let (first, splits) = named.first()?;
    let (second, _) = named.iter().find(|(_, other)| other != splits)?;
    Some(Clash { places: [*first, *second], is_evident: 2 * named.len() >= paths.len() })
}

/// The splits that the words of a path name, in order and without repeats in a row.
fn splits_in<'a>(parts: impl Iterator<Item = &'a str>) -> Vec<usize> {
    // CIFAR-10 calls its training files `data_batch_1` and so on.
    let parts = parts.map(|part| if part.starts_with("data_batch_") { "train" } else { part });
    let words = parts.flat_map(|part| part.split(|c: char| !c.is_alphanumeric()));
    let split = |word: &str| {
        let word = word.trim_matches(char::is_numeric);
        SPLITS.iter().position(|known| known.iter().any(|known| word.eq_ignore_ascii_case(known)))
    };
    let mut splits = Vec::from_iter(words.filter_map(split));
    splits.dedup();
    splits
}
