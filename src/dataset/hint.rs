//! Where a sample is in memory.

/// Where a sample will be read from, for [`Dataset::memory_hints`](super::Dataset::memory_hints).
///
/// Nothing is read through it, so a wrong or stale one is harmless. The default hints at nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryHint {
    /// The table entry through which the sample is found.
    pub(crate) entry: usize,
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl MemoryHint {
    /// A hint at the memory of `items`.
    #[inline]
    pub fn of<T>(items: &[T]) -> Self {
        let start = items.as_ptr().addr();
        Self { entry: start, start, len: size_of_val(items) }
    }
}
