//! Images in folders, lists and shards.

use std::path::PathBuf;

use batchline::vision;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::base::Source;
use super::dataset::Dataset;
use super::node::Node;
use super::shards::{Window, stream};
use super::storage::{Storage, import};
use crate::record::Record;
use crate::wait::{finish, on_thread};

/// The images under a folder, with each folder directly inside as a class.
///
/// `classes` gives them another set's numbers, and `labels` is a file of labels. With `node`, a
/// machine's ranks scan the folder once between them.
#[pyclass(frozen, extends = Dataset, module = "batchline")]
pub struct ImageFolder {
    /// The classes' names, by label.
    #[pyo3(get)]
    classes: Vec<String>,
}

#[pymethods]
impl ImageFolder {
    #[new]
    #[pyo3(signature = (path, *, classes=None, labels=None, tiff=false, node=None))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        classes: Option<Vec<String>>,
        labels: Option<PathBuf>,
        tiff: bool,
        node: Option<&Node>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let options = vision::ImageFolder::options().tiff(tiff);
        let (options, root) =
            (labels.into_iter().fold(options, |it, file| it.labels(file)), path.clone());
        let scan = match node {
            Some(node) => finish(py, || node.0.share(move || options.scan(root)))?,
            None => on_thread(py, move || options.scan(root))?,
        };
        let folder = on_thread(py, move || {
            let folder = vision::ImageFolder::from_scan(path, scan)?;
            classes.iter().try_fold(folder, |folder, classes| folder.with_classes(classes))
        })?;
        let classes = folder.classes().to_vec();
        Ok(Dataset::of(folder, false).into_base().add_subclass(Self { classes }))
    }
}

/// Sets each field that was named, on an `ImageList` or `ImageShards`.
macro_rules! with_fields {
    ($images:expr, $($field:ident),+) => {{
        let images = $images;
        $(let images = $field.into_iter().fold(images, |images, name| images.$field(name));)+
        images
    }};
}

/// The images of a `List`, or of the one at a path or URL.
///
/// The fields of the image and its label are found by their usual names. With `with_field`, each
/// sample is a pair of the image and that field, for a pair of collators.
#[pyclass(frozen, extends = Dataset, module = "batchline")]
pub struct ImageList {
    /// The classes' names, by label, if the list has them.
    #[pyo3(get)]
    classes: Vec<String>,
}

#[pymethods]
impl ImageList {
    #[new]
    #[pyo3(signature = (
        list, *, image_field=None, label_field=None, mask_field=None, objects_field=None,
        unlabelled=false, with_field=None
    ))]
    fn new(
        list: &Bound<'_, PyAny>,
        image_field: Option<String>,
        label_field: Option<String>,
        mask_field: Option<String>,
        objects_field: Option<String>,
        unlabelled: bool,
        with_field: Option<String>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (records, is_remote) = super::list::records(list)?;
        let images =
            on_thread(list.py(), || vision::ImageList::new(records))?.unlabelled(unlabelled);
        let images = with_fields!(images, image_field, label_field, mask_field, objects_field);
        let classes = images.classes().to_vec();
        let dataset = match with_field {
            Some(name) => Dataset::of(images.with::<Record>(name), is_remote),
            None => Dataset::of(images, is_remote),
        };
        Ok(dataset.into_base().add_subclass(Self { classes }))
    }
}

/// `Shards` whose records are images, with the fields of an `ImageList`.
#[pyclass(frozen, extends = Source, module = "batchline")]
pub struct ImageShards;

#[pymethods]
impl ImageShards {
    #[new]
    #[pyo3(signature = (
        path, *, image_field=None, label_field=None, mask_field=None, objects_field=None,
        unlabelled=false, with_field=None, shuffle_window=None, shuffle_bytes=None, storage=None,
        **options
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        path: &Bound<'_, PyAny>,
        image_field: Option<String>,
        label_field: Option<String>,
        mask_field: Option<String>,
        objects_field: Option<String>,
        unlabelled: bool,
        with_field: Option<String>,
        shuffle_window: Option<usize>,
        shuffle_bytes: Option<u64>,
        storage: Option<&Storage>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (import, window) =
            (import(path, storage, options)?, Window { shuffle_window, shuffle_bytes });
        let images =
            on_thread(path.py(), || vision::ImageShards::new(import))?.unlabelled(unlabelled);
        let images = with_fields!(images, image_field, label_field, mask_field, objects_field);
        let source = match with_field {
            Some(name) => stream(images.with::<Record>(name), window),
            None => stream(batchline::Shards::from(images), window),
        };
        Ok(PyClassInitializer::from(source).add_subclass(Self))
    }
}
