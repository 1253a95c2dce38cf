//! The ready-made datasets' samples as Python objects, and what Python may give in their place.

use batchline::text::{self, Document};
use batchline::vision::{self, Decoder, Mask, Picture};
use batchline::{Bytes, table};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyTuple};

use crate::array::{self, Array, Dense, Kind};
use crate::error::OrRaise;
use crate::record::Record;

/// What a ready-made collator takes.
pub trait Item: Sized + Send + 'static {
    fn read(object: &Bound<'_, PyAny>) -> PyResult<Self>;
}

pub fn unfit(object: &Bound<'_, PyAny>, wanted: &str) -> PyErr {
    match object.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("expected {wanted}, not a {name}")),
        Err(failure) => failure,
    }
}

/// A picture with its label and targets, for `Images` and `Recipe`.
///
/// `image` is the bytes of a file, or an array of uint8 shaped [H, W, 3]. `mask` is the bytes of a
/// PNG, or an array of uint8 shaped [H, W]. `objects` are COCO's annotations, as dicts.
#[pyclass(frozen, module = "batchline")]
pub struct ImageSample(pub vision::ImageSample);

#[pymethods]
impl ImageSample {
    #[new]
    #[pyo3(signature = (image, label=None, *, mask=None, objects=None))]
    fn new(
        image: &Bound<'_, PyAny>,
        label: Option<i64>,
        mask: Option<&Bound<'_, PyAny>>,
        objects: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let mut sample = vision::ImageSample::read(image)?;
        if label.is_some() {
            sample = sample.with_label(label);
        }
        if let Some(mask) = mask {
            sample = sample.with_mask(read_mask(mask)?);
        }
        if let Some(objects) = objects {
            sample = sample.with_objects(Record::of(objects)?.parse::<Vec<_>>().or_raise()?);
        }
        Ok(Self(sample))
    }

    /// The class, if it has one.
    #[getter]
    fn label(&self) -> Option<i64> {
        self.0.label()
    }

    /// The file's bytes, unless it was given as an array.
    #[getter]
    fn encoded<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        self.0.encoded().map(|file| PyBytes::new(py, file))
    }

    /// The whole upright picture, as uint8 shaped [H, W, 3]. It releases the GIL.
    fn decode(&self, py: Python<'_>) -> PyResult<Array> {
        let decode = || {
            let picture = self.0.decode(&Decoder::new())?;
            let shape = [picture.height() as usize, picture.width() as usize, 3];
            batchline::Array::from_slice(picture.pixels(), &shape)
        };
        Ok(Array::new(py.detach(decode).or_raise()?.into(), 0))
    }
}

fn file(object: &Bound<'_, PyAny>) -> Option<Bytes> {
    object.extract::<PyBackedBytes>().ok().map(|bytes| bytes.to_vec().into())
}

/// The width, height and bytes of an array whose axes after those two are `rest`.
fn pixels(
    object: &Bound<'_, PyAny>,
    rest: &[usize],
    wanted: &str,
) -> PyResult<(u32, u32, Vec<u8>)> {
    if !object.hasattr("__dlpack__")? {
        return Err(unfit(object, wanted));
    }
    let Dense { kind, shape, bytes } = array::import(object)?;
    match shape[..] {
        [height, width, ref axes @ ..] if kind == Kind::U8 && axes == rest => {
            Ok((width.try_into()?, height.try_into()?, bytes))
        }
        _ => Err(PyTypeError::new_err(format!("expected {wanted}, not {kind}{shape:?}"))),
    }
}

fn read_mask(object: &Bound<'_, PyAny>) -> PyResult<Mask> {
    if let Some(file) = file(object) {
        return Ok(file.into());
    }
    let (width, height, values) = pixels(object, &[], "a mask's file as bytes, or uint8[H, W]")?;
    Mask::new(width, height, values.into_iter().map(u16::from).collect()).or_raise()
}

impl Item for vision::ImageSample {
    fn read(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(sample) = object.cast::<ImageSample>() {
            return Ok(sample.get().0.clone());
        }
        if let Some(file) = file(object) {
            return Ok(file.into());
        }
        if let Ok(pair) = object.cast::<PyTuple>()
            && let Ok((image, label)) = pair.extract::<(Bound<'_, PyAny>, Bound<'_, PyAny>)>()
        {
            let label: Option<i64> =
                label.extract().map_err(|_| unfit(&label, "an int as the label"))?;
            return Ok(Self::read(&image)?.with_label(label));
        }
        let wanted =
            "an image's file as bytes or uint8[H, W, 3], alone or paired with an int label";
        let (width, height, pixels) = pixels(object, &[3], wanted)?;
        Ok(Picture::new(width, height, pixels).or_raise()?.into())
    }
}

/// A window of a token file or a corpus, for `Tokens`.
#[pyclass(frozen, module = "batchline")]
pub struct Window(pub text::Window);

#[pymethods]
impl Window {
    /// The inputs, and one token more.
    #[getter]
    fn tokens(&self, py: Python<'_>) -> PyResult<Vec<u32>> {
        let window = self.0.clone();
        crate::wait::on_thread(py, move || window.to_vec())
    }
}

impl Item for text::Window {
    fn read(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let wanted = "a sample of `TokenWindows` or `Corpus.windows`";
        Ok(object.cast::<Window>().map_err(|_| unfit(object, wanted))?.get().0.clone())
    }
}

/// A document in turns, of which some are trained on.
#[pyclass(frozen, module = "batchline")]
pub struct Conversation(pub text::Conversation);

#[pymethods]
impl Conversation {
    #[new]
    fn new() -> Self {
        Self(text::Conversation::new())
    }

    /// This conversation with one more turn.
    fn turn(&self, tokens: &Bound<'_, PyAny>, is_target: bool) -> PyResult<Self> {
        Ok(Self(self.0.clone().turn(&read_tokens(tokens)?, is_target)))
    }

    /// The ids of all turns.
    #[getter]
    fn tokens(&self) -> &[u32] {
        self.0.tokens()
    }

    fn __len__(&self) -> usize {
        self.0.tokens().len()
    }
}

fn read_tokens(object: &Bound<'_, PyAny>) -> PyResult<Vec<u32>> {
    let list = crate::arguments::as_list(object)?;
    match list.is_instance_of::<pyo3::types::PyList>() || list.is_instance_of::<PyTuple>() {
        true => list.extract(),
        false => Err(unfit(object, "token ids, as a list or an array, or a `Conversation`")),
    }
}

pub enum Text {
    Plain(Vec<u32>),
    Turns(text::Conversation),
}

impl Item for Text {
    fn read(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        match object.cast::<Conversation>() {
            Ok(turns) => Ok(Self::Turns(turns.get().0.clone())),
            Err(_) => read_tokens(object).map(Self::Plain),
        }
    }
}

impl Document for Text {
    fn tokens(&self) -> &[u32] {
        match self {
            Self::Plain(tokens) => tokens,
            Self::Turns(turns) => turns.tokens(),
        }
    }

    fn is_target(&self, position: usize) -> bool {
        match self {
            Self::Plain(_) => true,
            Self::Turns(turns) => turns.is_target(position),
        }
    }
}

/// Documents end to end, for `Packing`.
#[pyclass(frozen, module = "batchline")]
pub struct PackedRow(pub text::PackedRow);

#[pymethods]
impl PackedRow {
    /// The ids, without padding.
    #[getter]
    fn tokens(&self) -> &[u32] {
        self.0.tokens()
    }

    /// How many of them each document has.
    #[getter]
    fn segment_lens(&self) -> &[usize] {
        self.0.segment_lens()
    }
}

/// A corpus's window is read into a row later, without the GIL.
pub enum Packable {
    Row(text::PackedRow),
    Window(text::Window),
}

impl Item for Packable {
    fn read(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let wanted = "a sample of `Packed`, `pack_tokens` or `Corpus.windows`";
        match object.cast::<PackedRow>() {
            Ok(row) => Ok(Self::Row(row.get().0.clone())),
            Err(_) => Item::read(object).map(Self::Window).map_err(|_| unfit(object, wanted)),
        }
    }
}

/// A row of a table, for `Features`.
#[pyclass(frozen, module = "batchline")]
pub struct Row(pub table::Row);

#[pymethods]
impl Row {
    /// The label's number, or -1.
    #[getter]
    fn label(&self) -> i64 {
        self.0.label()
    }

    /// The value of the `text` column.
    #[getter]
    fn text(&self) -> &str {
        self.0.text()
    }
}

impl Item for table::Row {
    fn read(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(object
            .cast::<Row>()
            .map_err(|_| unfit(object, "a row from `Encoding.apply`"))?
            .get()
            .0
            .clone())
    }
}

impl Item for Record {
    fn read(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::of(object)
    }
}
