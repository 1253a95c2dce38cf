//! What was fitted to the training split.

use serde::{Deserialize, Serialize};

use super::layout::Layout;

pub(super) const VERSION: u32 = 1;

/// The chosen columns, with the means, scales, categories and classes of the training split.
///
/// Save it with serde beside the model, and [`apply`](Self::apply) it to every split and at
/// inference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    pub(super) version: u32,
    pub(super) numbers: Vec<Number>,
    pub(super) one_hot: Vec<Vocabulary>,
    pub(super) categories: Vec<Vocabulary>,
    pub(super) targets: Vec<String>,
    /// It has no values if the labels are integers, which are their own ids.
    pub(super) label: Option<Vocabulary>,
    pub(super) text: Option<String>,
    pub(super) mask_missing: bool,
}

/// A value `x`, or else `fill`, becomes `(x - offset) / scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Number {
    pub column: String,
    pub fill: f64,
    pub offset: f64,
    pub scale: f64,
}

/// A value's id is its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Vocabulary {
    pub column: String,
    pub values: Vec<String>,
}

impl Encoding {
    /// The name of each feature: the numbers, then `column=value` for each one-hot value.
    pub fn feature_names(&self) -> Vec<String> {
        let one_hot = self.one_hot.iter().flat_map(|Vocabulary { column, values }| {
            values.iter().map(move |value| format!("{column}={value}"))
        });
        self.numbers.iter().map(|number| number.column.clone()).chain(one_hot).collect()
    }

    /// For each of [`Columns::categories`](super::Columns::categories), how many ids an embedding
    /// needs: one for each value, and the last for a missing or unseen one.
    pub fn category_counts(&self) -> Vec<usize> {
        self.categories.iter().map(|category| category.values.len() + 1).collect()
    }

    /// The name of each label; empty if the labels are integers.
    pub fn classes(&self) -> &[String] {
        self.label.as_ref().map_or(&[], |label| &label.values)
    }

    pub(super) fn layout(&self) -> Layout {
        let one_hot: usize = self.one_hot.iter().map(|column| column.values.len()).sum();
        Layout {
            categories: self.categories.len(),
            features: self.numbers.len() + one_hot,
            targets: self.targets.len(),
            missing: if self.mask_missing { self.numbers.len() } else { 0 },
        }
    }
}
