//! Wording that notes and errors share.

/// How many names a message lists.
const SHOWN: usize = 5;

/// The first few of `names`, quoted and cut short.
pub(crate) fn listed<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    let quoted = |name: &String| match name.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &name[..end]),
        None => format!("{name:?}"),
    };
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(SHOWN).map(quoted)).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
