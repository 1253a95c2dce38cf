//! A row's bytes, in the machine's own order: its label, category ids, features, targets, mask and
//! text, one after another.

use std::ops::Range;

/// How many values of each kind a row has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Layout {
    pub categories: usize,
    pub features: usize,
    pub targets: usize,
    pub missing: usize,
}

impl Layout {
    /// Where the label, the categories, the features, the targets and the mask are.
    #[inline]
    pub fn parts(self) -> [Range<usize>; 5] {
        let mut end = 0;
        [8, 8 * self.categories, 4 * self.features, 4 * self.targets, self.missing].map(|size| {
            end += size;
            end - size..end
        })
    }

    #[inline]
    pub fn text_start(self) -> usize {
        self.parts()[4].end
    }
}
