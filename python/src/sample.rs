//! One type for every sample, so that any source can meet any collator.

use std::sync::Arc;

use batchline::BoxError;
use batchline::table::Row;
use batchline::text::{Conversation, PackedRow, Window};
use batchline::vision::ImageSample;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::error::Raised;
use crate::interpreter::{Function, Turns};
use crate::items::{self, Item};
use crate::record::{Reader, Record};

#[derive(Clone)]
pub enum Sample {
    Image(Box<ImageSample>),
    Window(Window),
    Tokens(Vec<u32>),
    Conversation(Conversation),
    PackedRow(PackedRow),
    Row(Row),
    Record(Record),
    Pair(Box<(Self, Self)>),
    Index(u64),
    Object(Arc<Py<PyAny>>),
    /// The user's function has yet to run, so that a batch's calls can share one turn with the GIL.
    Call {
        function: Function,
        argument: Box<Self>,
        seed: Option<u64>,
    },
}

impl Sample {
    pub fn object(object: Bound<'_, PyAny>) -> Self {
        Self::Object(Arc::new(object.unbind()))
    }

    pub fn passed_to(self, function: &Function, seed: Option<u64>) -> Self {
        Self::Call { function: function.clone(), argument: Box::new(self), seed }
    }

    pub fn has_calls(&self) -> bool {
        match self {
            Self::Pair(pair) => pair.0.has_calls() || pair.1.has_calls(),
            other => matches!(other, Self::Call { .. }),
        }
    }

    /// Runs any calls.
    pub fn into_python<'py>(self, reader: &mut Reader<'py>) -> Result<Bound<'py, PyAny>, Raised> {
        let py = reader.py();
        Ok(match self {
            Self::Image(image) => items::ImageSample(*image).into_bound_py_any(py),
            Self::Window(window) => items::Window(window).into_bound_py_any(py),
            Self::Tokens(tokens) => tokens.into_bound_py_any(py),
            Self::Conversation(turns) => items::Conversation(turns).into_bound_py_any(py),
            Self::PackedRow(row) => items::PackedRow(row).into_bound_py_any(py),
            Self::Row(row) => items::Row(row).into_bound_py_any(py),
            Self::Record(record) => record.read(reader),
            Self::Pair(pair) => {
                (pair.0.into_python(reader)?, pair.1.into_python(reader)?).into_bound_py_any(py)
            }
            Self::Index(index) => index.into_bound_py_any(py),
            Self::Object(object) => Ok(object.bind(py).clone()),
            Self::Call { function, argument, seed } => {
                return function.call(argument.into_python(reader)?, seed);
            }
        }?)
    }

    /// The sample as a ready-made collator takes it. Only one that is no `T` yet needs the GIL.
    pub fn into_item<T: FromSample>(self, turns: &Turns) -> Result<T, BoxError> {
        T::take(self).or_else(|sample| {
            turns.take(|py| {
                let object = sample.into_python(&mut Reader::new(py))?;
                Ok(T::read(&object).map_err(Raised::from)?)
            })
        })
    }
}

pub trait FromSample: Item {
    /// The sample back, if it must go through Python first.
    fn take(sample: Sample) -> Result<Self, Sample>;
}

macro_rules! variants {
    ($($variant:ident($type:ty)),+) => {$(
        impl From<$type> for Sample {
            fn from(item: $type) -> Self {
                Self::$variant(item.into())
            }
        }
    )+};
}

variants!(
    Image(ImageSample),
    Window(Window),
    Tokens(Vec<u32>),
    Conversation(Conversation),
    PackedRow(PackedRow),
    Row(Row),
    Record(Record)
);

impl<A: Into<Self>, B: Into<Self>> From<(A, B)> for Sample {
    fn from((first, second): (A, B)) -> Self {
        Self::Pair(Box::new((first.into(), second.into())))
    }
}

macro_rules! takes {
    ($($type:ty { $($pattern:pat => $item:expr),+ })+) => {$(
        impl FromSample for $type {
            fn take(sample: Sample) -> Result<Self, Sample> {
                match sample {
                    $($pattern => Ok($item),)+
                    other => Err(other),
                }
            }
        }
    )+};
}

takes! {
    ImageSample { Sample::Image(image) => *image }
    Window { Sample::Window(window) => window }
    Row { Sample::Row(row) => row }
    Record { Sample::Record(record) => record }
    items::Text {
        Sample::Tokens(tokens) => Self::Plain(tokens),
        Sample::Conversation(turns) => Self::Turns(turns)
    }
    items::Packable {
        Sample::PackedRow(row) => Self::Row(row),
        Sample::Window(window) => Self::Window(window)
    }
}
