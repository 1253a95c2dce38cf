//! Choosing columns, and fitting them to the training split.

use std::collections::HashSet;

use super::encoding::{Encoding, Number, VERSION, Vocabulary};
use super::record::{Cell, Record};
use super::select::Selection;
use crate::{Dataset, Error, Result};

/// Past this many values, a column is more likely an identifier than a category.
const MOST_ONE_HOT: usize = 10_000;

/// Which columns of a table a model gets, and in what form.
///
/// A value is missing if it is null or NaN, if its record lacks the column, or if it is the text
/// `NA`, `N/A`, `NaN`, `nan`, `NULL`, `null` or nothing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Columns {
    numbers: Vec<String>,
    one_hot: Vec<String>,
    categories: Vec<String>,
    targets: Vec<String>,
    label: Option<String>,
    classes: Option<Vec<String>>,
    text: Option<String>,
    keeps_scale: bool,
    fill: Option<f32>,
    mask_missing: bool,
}

fn owned(names: impl IntoIterator<Item = impl Into<String>>) -> impl Iterator<Item = String> {
    names.into_iter().map(Into::into)
}

impl Columns {
    /// No columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds features: columns of numbers, booleans or decimals.
    pub fn numbers(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.numbers.extend(owned(names));
        self
    }

    /// Adds features after the numbers: one for each value of these columns, which is 1 where a
    /// row has that value. A missing or unseen value is all zeros.
    pub fn one_hot(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.one_hot.extend(owned(names));
        self
    }

    /// Adds columns whose values become ids, for embeddings. They count from 0 in sorted order,
    /// and the id after the last stands for a missing or unseen value.
    pub fn categories(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.categories.extend(owned(names));
        self
    }

    /// The column of classes. Integers stay as they are, and names count from 0 in sorted order.
    /// A missing label is -1, and an unseen name is an error.
    pub fn label(mut self, name: impl Into<String>) -> Self {
        self.label = Some(name.into());
        self
    }

    /// Numbers the labels by these names, of which the training split may lack some.
    pub fn classes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.classes = Some(owned(names).collect());
        self
    }

    /// Adds numbers to predict. They stay as they are, and a missing one is NaN.
    pub fn targets(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.targets.extend(owned(names));
        self
    }

    /// A column that [`Row::text`](super::Row::text) gives as it is, for a tokenizer.
    pub fn text(mut self, name: impl Into<String>) -> Self {
        self.text = Some(name.into());
        self
    }

    /// Whether numbers are brought to mean 0 and standard deviation 1, as they are by default.
    pub fn standardize(mut self, standardize: bool) -> Self {
        self.keeps_scale = !standardize;
        self
    }

    /// What a missing number is taken for, before it is standardized. By default that is its
    /// column's mean.
    pub fn fill_missing(mut self, value: f32) -> Self {
        self.fill = Some(value);
        self
    }

    /// Whether a batch also says which numbers were [`missing`](super::TableBatch::missing).
    pub fn mask_missing(mut self, mask: bool) -> Self {
        self.mask_missing = mask;
        self
    }

    /// Reads the training split once, for its means, scales, categories and classes.
    pub fn fit(&self, records: &impl Dataset<Item = Record>) -> Result<Encoding> {
        self.check(records.len())?;
        let mut moments = vec![Moments::default(); self.numbers.len()];
        let named = || self.one_hot.iter().chain(&self.categories).chain(&self.label);
        let mut values = Vec::from_iter(named().map(|_| Values::default()));
        let selection = Selection::over(records, |cells| {
            for (name, moments) in self.numbers.iter().zip(&mut moments) {
                cells.read(name, Cell::number)?.into_iter().for_each(|number| moments.add(number));
            }
            for (name, values) in named().zip(&mut values) {
                cells.read(name, |cell| values.add(cell))?;
            }
            self.targets.iter().chain(&self.text).try_for_each(|name| cells.read(name, |_| Ok(())))
        })?;
        selection.absent(|_| true).map_or(Ok(()), Err)?;

        let has_named_labels =
            self.label.is_some() && values.last().is_some_and(|label| label.has_text);
        let mut vocabularies = named().zip(values).map(|(column, values)| values.finish(column));
        let one_hot = Vec::from_iter(vocabularies.by_ref().take(self.one_hot.len()));
        if let Some(Vocabulary { column, values }) =
            one_hot.iter().find(|one| one.values.len() > MOST_ONE_HOT)
        {
            let count = values.len();
            return Err(Error::config(format!(
                "{column:?} has {count} values, too many for `one_hot`; `categories` takes it"
            )));
        }
        let categories = Vec::from_iter(vocabularies.by_ref().take(self.categories.len()));
        let label = vocabularies.next().map(|Vocabulary { column, values }| {
            let found = if has_named_labels { values } else { Vec::new() };
            Vocabulary { column, values: self.classes.clone().unwrap_or(found) }
        });
        let numbers =
            self.numbers.iter().zip(moments).map(|(column, moments)| self.number(column, moments));
        let (numbers, targets, text) = (numbers.collect(), self.targets.clone(), self.text.clone());
        Ok(Encoding {
            version: VERSION,
            numbers,
            one_hot,
            categories,
            targets,
            label,
            text,
            mask_missing: self.mask_missing,
        })
    }

    fn check(&self, rows: u64) -> Result<()> {
        let groups = [&self.numbers, &self.one_hot, &self.categories, &self.targets];
        let chosen =
            Vec::from_iter(groups.into_iter().flatten().chain(&self.label).chain(&self.text));
        let repeated = |names: Vec<&String>| {
            let mut seen = HashSet::new();
            names.into_iter().find(|name| !seen.insert(*name)).cloned()
        };
        Err(Error::config(if chosen.is_empty() {
            "no column is chosen".into()
        } else if let Some(name) = repeated(chosen) {
            format!("the column {name:?} is chosen twice")
        } else if let Some(name) = repeated(self.classes.iter().flatten().collect()) {
            format!("the class {name:?} is given twice")
        } else if self.classes.is_some() && self.label.is_none() {
            "`classes` needs a `label`".into()
        } else if self.fill.is_some_and(|fill| !fill.is_finite()) {
            "`fill_missing` needs a finite number; `mask_missing` marks what is missing".into()
        } else if rows == 0 {
            "there are no records to fit".into()
        } else {
            return Ok(());
        }))
    }

    fn number(&self, column: &str, Moments { count, mean, squares }: Moments) -> Number {
        if count == 0.0 {
            tracing::warn!("every value of the column {column:?} is missing");
        }
        // Twelve digits come back from any format and parser as they went in.
        let [mean, deviation] = [mean, (squares / count.max(1.0)).sqrt()]
            .map(|exact| format!("{exact:.11e}").parse().unwrap_or(exact));
        let (offset, scale) = match self.keeps_scale {
            true => (0.0, 1.0),
            false => (mean, if deviation > 0.0 { deviation } else { 1.0 }),
        };
        let fill = self.fill.map_or(mean, |fill| fill.to_string().parse().unwrap_or(fill.into()));
        Number { column: column.to_owned(), fill, offset, scale }
    }
}

/// Welford's running mean and sum of squared deviations.
#[derive(Clone, Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        let step = value - self.mean;
        self.count += 1.0;
        self.mean += step / self.count;
        self.squares += step * (value - self.mean);
    }
}

#[derive(Default)]
struct Values {
    seen: HashSet<String>,
    has_text: bool,
    /// The first word that was taken for a missing value.
    missing_word: Option<String>,
}

impl Values {
    fn add(&mut self, cell: Cell<&str>) -> Result<()> {
        match (cell.name()?, cell) {
            (Some(name), _) if !self.seen.contains(&*name) => {
                self.has_text |= matches!(cell, Cell::Text(_));
                self.seen.insert(name.into_owned());
            }
            (None, Cell::Text(word)) if !word.is_empty() => {
                self.missing_word.get_or_insert_with(|| word.to_owned());
            }
            _ => {}
        }
        Ok(())
    }

    /// Integers sort as numbers, and before all other names.
    fn finish(self, column: &str) -> Vocabulary {
        if let Some(word) = self.missing_word {
            tracing::warn!("{word:?} in the column {column:?} is taken for a missing value");
        }
        let mut values = Vec::from_iter(self.seen);
        values.sort();
        values.sort_by_cached_key(|value| value.parse::<i64>().map_err(drop));
        Vocabulary { column: column.to_owned(), values }
    }
}
