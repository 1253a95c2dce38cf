//! One type for every collator's output, on its way to a GPU and into Python.

use std::sync::Arc;

use batchline::batch::{Element, FloatElement};
use batchline::device::{Cuda, CudaArray, OnHost, Upload, Uploader};
use batchline::table::TableBatch;
use batchline::text::{PackedBatch, PaddedBatch, Token, TokenBatch};
use batchline::vision::{self, DeviceImageBatch, DeviceObjects, DeviceRecipeBatch};
use batchline::vision::{ImageBatch, Objects, RecipeBatch};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyTuple, PyType};

use crate::array::{Array, Tensor};
use crate::error::{OrRaise, refusal};
use crate::record::{Reader, Records};
use crate::sample::Sample;

type Finish = Box<dyn FnOnce(&mut Uploader<'_, Cuda>) -> batchline::Result<Payload> + Send>;

pub enum Payload {
    None,
    Tensor(Tensor),
    /// Without calls that have yet to run.
    Samples(Vec<Sample>),
    Records(Records),
    Object(Py<PyAny>),
    Crops(Vec<vision::Crop>),
    List(Vec<Self>),
    Tuple(Vec<Self>),
    Dict(Vec<(Arc<Py<PyAny>>, Self)>),
    /// A ready-made batch, whose fields become attributes.
    Fields(Vec<(&'static str, Self)>),
    OnHost(Box<Self>),
    /// A batch that the GPU has yet to decode or normalize.
    Unfinished(Finish),
}

impl Payload {
    pub fn unfinished<P: Upload<Cuda, Output: IntoPayload>>(batch: P) -> Self {
        Self::Unfinished(Box::new(|to| batch.upload(to)?.into_payload()))
    }

    pub fn into_python<'py>(
        self,
        reader: &mut Reader<'py>,
        gpu: u32,
    ) -> PyResult<Bound<'py, PyAny>> {
        static NAMESPACE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = reader.py();
        let mut each = |parts: Vec<Self>| -> PyResult<Vec<_>> {
            parts.into_iter().map(|part| part.into_python(reader, gpu)).collect()
        };
        match self {
            Self::None => Ok(py.None().into_bound(py)),
            Self::Tensor(tensor) => Array::new(tensor, gpu).into_bound_py_any(py),
            Self::Object(object) => Ok(object.into_bound(py)),
            Self::Crops(crops) => Ok(PyList::new(py, crops.into_iter().map(Crop))?.into_any()),
            Self::List(parts) => each(parts)?.into_bound_py_any(py),
            Self::Tuple(parts) => Ok(PyTuple::new(py, each(parts)?)?.into_any()),
            Self::Records(records) => records.read(reader)?.into_bound_py_any(py),
            Self::Samples(samples) => {
                let objects = samples.into_iter().map(|sample| Ok(sample.into_python(reader)?));
                let objects: Result<Vec<_>, batchline::BoxError> = objects.collect();
                objects.or_raise()?.into_bound_py_any(py)
            }
            Self::Dict(entries) => {
                let dict = PyDict::new(py);
                for (key, value) in entries {
                    dict.set_item(&*key, value.into_python(reader, gpu)?)?;
                }
                Ok(dict.into_any())
            }
            Self::Fields(fields) => {
                let namespace = NAMESPACE.import(py, "types", "SimpleNamespace")?.call0()?;
                for (name, value) in fields {
                    namespace.setattr(name, value.into_python(reader, gpu)?)?;
                }
                Ok(namespace)
            }
            Self::OnHost(part) => part.into_python(reader, gpu),
            Self::Unfinished(_) => Err(refusal("this collator needs a `device`")),
        }
    }
}

impl Upload<Cuda> for Payload {
    type Output = Self;

    fn upload(self, to: &mut Uploader<'_, Cuda>) -> batchline::Result<Self> {
        fn values<K: Send + 'static>(
            entries: Vec<(K, Payload)>,
            to: &mut Uploader<'_, Cuda>,
        ) -> batchline::Result<Vec<(K, Payload)>> {
            entries.into_iter().map(|(key, value)| (OnHost(key), value).upload(to)).collect()
        }
        Ok(match self {
            Self::Tensor(tensor) => {
                Self::Tensor(Tensor { memory: tensor.memory.upload(to)?, ..tensor })
            }
            Self::List(parts) => Self::List(parts.upload(to)?),
            Self::Tuple(parts) => Self::Tuple(parts.upload(to)?),
            Self::Dict(entries) => Self::Dict(values(entries, to)?),
            Self::Fields(fields) => Self::Fields(values(fields, to)?),
            Self::Unfinished(finish) => finish(to)?,
            stays => stays,
        })
    }
}

/// The part of an image that a row shows, in pixels of the upright image.
#[pyclass(frozen, module = "batchline")]
pub struct Crop(vision::Crop);

#[pymethods]
impl Crop {
    /// The width and height of the whole image.
    #[getter]
    fn image_size(&self) -> (u32, u32) {
        self.0.image_size()
    }

    /// The left, top, right and bottom edges of the part shown.
    #[getter]
    fn region(&self) -> [f32; 4] {
        self.0.region()
    }

    /// Whether left and right were swapped.
    #[getter]
    fn flipped(&self) -> bool {
        self.0.flipped()
    }
}

pub trait IntoPayload {
    fn into_payload(self) -> batchline::Result<Payload>;
}

macro_rules! parts {
    ($([$($generics:tt)*] $type:ty: $this:ident => $payload:expr;)+) => {$(
        impl<$($generics)*> IntoPayload for $type {
            fn into_payload($this) -> batchline::Result<Payload> {
                Ok($payload)
            }
        }
    )+};
}

parts! {
    [T: Element] batchline::Array<T>: self => Payload::Tensor(self.into());
    [T: Element] CudaArray<T>: self => Payload::Tensor(self.into());
    [P: IntoPayload] Option<P>: self => self.map_or(Ok(Payload::None), P::into_payload)?;
    [P: IntoPayload] Vec<P>: self =>
        Payload::List(self.into_iter().map(P::into_payload).collect::<Result<_, _>>()?);
}

/// A field that stays on the host, where a device's batch has it as a `Vec`.
trait HostField {
    fn host_field(self) -> batchline::Result<Payload>;
}

impl HostField for batchline::Array<i64> {
    fn host_field(self) -> batchline::Result<Payload> {
        Ok(Payload::OnHost(Box::new(self.into_payload()?)))
    }
}

impl HostField for Vec<i64> {
    fn host_field(self) -> batchline::Result<Payload> {
        batchline::Array::from_slice(&self, &[self.len()])?.host_field()
    }
}

impl HostField for Vec<[i64; 2]> {
    fn host_field(self) -> batchline::Result<Payload> {
        batchline::Array::from_slice(self.as_flattened(), &[self.len(), 2])?.host_field()
    }
}

impl HostField for Vec<vision::Crop> {
    fn host_field(self) -> batchline::Result<Payload> {
        Ok(Payload::Crops(self))
    }
}

macro_rules! batches {
    ($([$($generics:tt)*] $type:ty: $($field:ident)+ $(| $($on_host:ident)+)?;)+) => {
        parts! {$(
            [$($generics)*] $type: self => Payload::Fields(vec![
                $((stringify!($field), self.$field.into_payload()?),)+
                $($((stringify!($on_host), self.$on_host.host_field()?),)+)?
            ]);
        )+}
    };
}

batches! {
    [T: Element] ImageBatch<T>: pixels labels | crops;
    [T: Element] DeviceImageBatch<Cuda, T>: pixels labels | crops;
    [T: FloatElement] RecipeBatch<T>:
        pixels more_views labels soft_labels masks objects | sizes original_sizes;
    [T: FloatElement] DeviceRecipeBatch<Cuda, T>:
        pixels more_views labels soft_labels masks objects | sizes original_sizes;
    [] Objects: boxes labels crowds keypoints masks | offsets;
    [] DeviceObjects<Cuda>: boxes labels crowds keypoints masks | offsets;
    [T: Token] TokenBatch<T>: inputs targets segment_ids positions cumulative_lengths;
    [T: Token] PaddedBatch<T>: tokens attention_mask loss_mask labels;
    [T: Token] PackedBatch<T>: tokens segment_ids positions loss_mask labels cumulative_lengths;
    [] TableBatch: features labels categories targets missing;
}
