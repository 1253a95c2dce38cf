//! Stacking the numbers and arrays of Python's samples.

use batchline::BoxError;
use batchline::batch::Rows;
use pyo3::prelude::*;

use super::erased::AnyCollator;
use super::objects::read_each;
use super::tree::{Numbers, Tree, pooled};
use crate::array::Dense;
use crate::manner::Manner;
use crate::payload::Payload;
use crate::sample::Sample;

/// Stacks numbers, lists of numbers and arrays along a new first axis.
///
/// Tuples, dicts and lists that hold arrays are stacked part by part; the rest stays a list. Python's ints become
/// int64 and its floats float64.
#[pyclass(frozen, module = "batchline")]
pub struct Stack;

#[pymethods]
impl Stack {
    #[new]
    fn new() -> Self {
        Self
    }
}

impl Stack {
    pub fn erase(&self, manner: &Manner) -> AnyCollator {
        let turns = manner.turns.clone();
        AnyCollator::new(move |rows| {
            let samples = rows.collect()?;
            let column = read_each(rows, samples, &turns, Tree::of_sample)?;
            stack(column, rows, "")
        })
    }
}

/// What must be the same in every row.
#[derive(PartialEq)]
enum Form<'a> {
    Array(crate::array::Kind, &'a [usize]),
    Numbers(&'a [usize]),
    Parts(usize),
    Keys(Vec<&'a str>),
    Other,
}

impl<'a> Form<'a> {
    fn of(tree: &'a Tree) -> Self {
        match tree {
            Tree::Array(array) => Self::Array(array.kind, &array.shape),
            Tree::Numbers(numbers) => Self::Numbers(&numbers.shape),
            Tree::List(parts) | Tree::Tuple(parts) => Self::Parts(parts.len()),
            Tree::Dict(entries) => {
                let mut keys = Vec::from_iter(entries.iter().map(|((text, _), _)| &**text));
                keys.sort_unstable();
                Self::Keys(keys)
            }
            Tree::Other(_) => Self::Other,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Array(kind, shape) => format!("an array of {kind}{shape:?}"),
            Self::Numbers([]) => "a number".into(),
            Self::Numbers(shape) => format!("numbers shaped {shape:?}"),
            Self::Parts(count) => format!("a tuple of {count}"),
            Self::Keys(keys) => format!("a dict of {}", keys.join(", ")),
            Self::Other => "neither numbers nor an array".into(),
        }
    }
}

/// `path` leads from a sample to the part that `column` has of each.
fn stack(column: Vec<Tree>, rows: &mut Rows<'_, Sample>, path: &str) -> Result<Payload, BoxError> {
    let mut forms = column.iter().map(Form::of).zip(rows.indices());
    if let Some((first, index)) = forms.next()
        && let Some((other, other_index)) = forms.find(|(form, _)| *form != first)
    {
        let (first, other) = (first.describe(), other.describe());
        let message = format!(
            "cannot stack sample{path}: that of {index} is {first}, and that of {other_index} {other}"
        );
        return Err(message.into());
    }
    let (len, mut numbers) = (column.len(), None::<Numbers>);
    let (mut arrays, mut others, mut keys) = (Vec::new(), Vec::new(), None);
    let mut parts: Vec<Vec<Tree>> = Vec::new();
    for tree in column {
        let own = match tree {
            Tree::List(own) | Tree::Tuple(own) => own,
            Tree::Dict(mut entries) => {
                let keys: &mut Vec<_> = keys
                    .get_or_insert_with(|| entries.iter().map(|(key, _)| key.clone()).collect());
                entries.sort_by_key(|((text, _), _)| keys.iter().position(|key| key.0 == *text));
                entries.into_iter().map(|(_, value)| value).collect()
            }
            leaf => {
                match leaf {
                    Tree::Array(array) => arrays.push(array),
                    Tree::Other(object) => others.push(Payload::Object(object)),
                    Tree::Numbers(own) => match &mut numbers {
                        Some(all) => all.values.extend(own.values),
                        None => numbers = Some(own),
                    },
                    _ => {}
                }
                continue;
            }
        };
        parts.resize_with(own.len(), Vec::new);
        parts.iter_mut().zip(own).for_each(|(column, part)| column.push(part));
    }
    arrays.extend(numbers.map(Numbers::into_dense));
    if let Some(Dense { kind, shape, .. }) = arrays.first() {
        let pieces = Vec::from_iter(arrays.iter().map(|array| &array.bytes[..]));
        return pooled(rows, *kind, [&[len], &shape[..]].concat(), &pieces);
    }
    if !others.is_empty() {
        return Ok(Payload::List(others));
    }
    let stacked = parts.into_iter().enumerate().map(|(at, column)| {
        let name = keys.as_ref().map_or_else(|| at.to_string(), |keys| keys[at].0.clone());
        stack(column, rows, &format!("{path}[{name}]"))
    });
    let stacked = stacked.collect::<Result<Vec<_>, _>>()?;
    Ok(match keys {
        Some(keys) => Payload::Dict(keys.into_iter().map(|(_, key)| key).zip(stacked).collect()),
        None => Payload::Tuple(stacked),
    })
}
