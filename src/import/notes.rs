//! Wording that notes and errors share.

/// How many names a message lists.
pub(crate) const SHOWN: usize = 5;

/// The first few of `names`, quoted and cut short.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = |name: &str| match name.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &name[..end]),
        None => format!("{name:?}"),
    };
    let mut names = names.into_iter();
    let shown =
        Vec::from_iter(names.by_ref().take(SHOWN).map(|name| quoted(name.as_ref()))).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
