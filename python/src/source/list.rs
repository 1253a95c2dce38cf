//! Lists of records, and how they reach another process without being copied.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::OnceLock;

use batchline::dataset::Context;
use batchline::list::Codec;
use batchline::{BoxError, Dataset as _, Error, ErrorKind, SerializedList, ShardedList};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::converted::Reread;
use super::dataset::Dataset;
use super::storage::{Storage, has_url, import, settings};
use super::writer::{Writer, Written};
use crate::arguments::paths;
use crate::error::{OrRaise, exception};
use crate::record::{Reader, Record};
use crate::wait::on_thread;

/// Records that a machine holds once, in one read-only mapping. Each read gives a new dict.
///
/// `List(path)` opens what `batchline pack` or `from_records` wrote: a file, a manifest of shards,
/// braces or a glob, by path or URL. It also serves PyTorch's `DataLoader`, under fork and spawn.
#[pyclass(frozen, extends = Dataset, module = "batchline")]
pub struct List {
    pub records: ShardedList<Record>,
    /// The same, if it is one mapping.
    pub mapped: Option<SerializedList<Record>>,
    /// Empty for a list in memory.
    paths: Vec<PathBuf>,
    storage: Option<Py<Storage>>,
    /// What spawned children inherit, which must stay open until they have started.
    descriptor: OnceLock<File>,
}

/// MessagePack is not copied. What does not parse is read again, for the list's own error.
fn read(
    list: &ShardedList<Record>,
    index: u64,
    _: Option<&mut Context>,
) -> Result<Record, BoxError> {
    let stored = (list.codec() == Codec::MessagePack).then(|| list.encoded(index)).transpose()?;
    Ok(stored.and_then(Record::checked).map_or_else(|| list.get(index), Ok)?)
}

impl List {
    fn of(
        written: Written,
        paths: Vec<PathBuf>,
        storage: Option<Py<Storage>>,
    ) -> PyClassInitializer<Self> {
        let (records, mapped) = match written {
            Written::One(list) => (list.clone().into(), Some(list)),
            Written::Shards(list) => (list, None),
        };
        let base = Dataset::of(Reread(records.clone(), read), has_url(&paths)).into_base();
        // A child may have another working directory.
        let absolute = |path: PathBuf| match has_url(&[&path]) {
            true => path,
            false => std::path::absolute(&path).unwrap_or(path),
        };
        let paths = paths.into_iter().map(absolute).collect();
        base.add_subclass(Self { records, mapped, paths, storage, descriptor: OnceLock::new() })
    }

    pub fn of_mapping(py: Python<'_>, list: SerializedList<Record>) -> PyResult<Py<Self>> {
        let paths = Vec::from_iter(list.path().map(PathBuf::from));
        Py::new(py, Self::of(Written::One(list), paths, None))
    }
}

#[pymethods]
impl List {
    #[new]
    #[pyo3(signature = (path, *, storage=None))]
    fn new(
        path: &Bound<'_, PyAny>,
        storage: Option<Py<Storage>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (paths, from) = (paths(path)?, settings(storage.as_ref().map(Py::get)));
        let patterns = paths.clone();
        let list = on_thread(path.py(), move || match &patterns[..] {
            [path] if let Ok(list) = SerializedList::open(path) => Ok(Written::One(list)),
            _ => Ok(Written::Shards(from.lists(&patterns)?.cast())),
        })?;
        Ok(Self::of(list, paths, storage))
    }

    /// Writes any iterable of records to `path`, or to memory, one record at a time.
    ///
    /// A record is made of None, bool, int, float, str, bytes, lists and dicts; tuples and arrays
    /// come back as lists. The file appears only when it is whole. With `shard_size`, in bytes, it
    /// is the manifest of several.
    #[staticmethod]
    #[pyo3(signature = (records, path=None, *, metadata=None, shard_size=None, storage=None))]
    fn from_records(
        records: &Bound<'_, PyAny>,
        path: Option<PathBuf>,
        metadata: Option<HashMap<String, Bound<'_, PyAny>>>,
        shard_size: Option<u64>,
        storage: Option<Py<Storage>>,
    ) -> PyResult<Py<Self>> {
        let (py, to) = (records.py(), settings(storage.as_ref().map(Py::get)));
        let paths = Vec::from_iter(path.clone());
        let mut writer = on_thread(py, move || Writer::new(&to, path, shard_size))?;
        for (key, value) in metadata.iter().flatten() {
            writer.set_metadata(key, &Record::of(value)?).or_raise()?;
        }
        Py::new(py, Self::of(writer.write(records)?, paths, storage))
    }

    /// Imports JSON, CSV, Parquet, COCO, WebDataset and the other formats into memory.
    ///
    /// `options` are the flags of `batchline pack`, such as `delimiter=";"`.
    #[staticmethod]
    #[pyo3(signature = (path, *, storage=None, **options))]
    fn from_files(
        path: &Bound<'_, PyAny>,
        storage: Option<&Storage>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Py<Self>> {
        let import = import(path, storage, options)?;
        Self::of_mapping(path.py(), on_thread(path.py(), || import.to_list())?)
    }

    /// What was stored beside the records.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (all, mut reader) = (PyDict::new(py), Reader::new(py));
        for key in self.records.metadata_keys().or_raise()? {
            if let Some(value) = self.records.metadata::<Record>(key).or_raise()? {
                all.set_item(key, value.read(&mut reader)?)?;
            }
        }
        Ok(all)
    }

    /// The size of all its files or its memory, in bytes.
    #[getter]
    fn size(&self) -> u64 {
        self.records.size()
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let class = py.get_type::<Self>();
        #[cfg(unix)]
        if let Some(list) = &self.mapped
            && !py.import("multiprocessing.context")?.call_method0("get_spawning_popen")?.is_none()
        {
            let opened = list.descriptor().or_raise()?;
            let number = std::os::fd::AsRawFd::as_raw_fd(self.descriptor.get_or_init(|| opened));
            let passed =
                py.import("multiprocessing.reduction")?.call_method1("DupFd", (number,))?;
            return (class.getattr("_inherit")?, (passed,)).into_bound_py_any(py);
        }
        if self.paths.is_empty() {
            return Err(PyTypeError::new_err(
                "a List in memory is pickled only for a process that is being started; write it \
                 to a file with `List.from_records(records, path)`",
            ));
        }
        // `Path` would spoil a URL's slashes.
        let paths = Vec::from_iter(self.paths.iter().map(|path| path.as_os_str()));
        let arguments = (paths, &self.storage, self.records.fingerprint());
        (class.getattr("_reopen")?, arguments).into_bound_py_any(py)
    }

    #[cfg(unix)]
    #[staticmethod]
    #[allow(unsafe_code, reason = "Python passes a descriptor as a number")]
    fn _inherit(passed: &Bound<'_, PyAny>) -> PyResult<Py<Self>> {
        let number = passed.call_method0("detach")?.extract()?;
        // SAFETY: multiprocessing has kept it open. It is copied, as another list may have it too.
        let borrowed = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
        let list = SerializedList::from_descriptor(borrowed.try_clone_to_owned()?.into());
        Self::of_mapping(passed.py(), list.or_raise()?)
    }

    #[staticmethod]
    fn _reopen(
        paths: &Bound<'_, PyAny>,
        storage: Option<Py<Storage>>,
        fingerprint: Option<u64>,
    ) -> PyResult<Py<Self>> {
        let list = Py::new(paths.py(), Self::new(paths, storage)?)?;
        if list.get().records.fingerprint() != fingerprint {
            let message = "the list's file has changed since the List was pickled";
            return Err(exception(&Error::new(ErrorKind::Mismatch, message)));
        }
        Ok(list)
    }
}

/// A `List`, or the path of one.
pub fn records(given: &Bound<'_, PyAny>) -> PyResult<(ShardedList<Record>, bool)> {
    let list = match given.cast::<List>() {
        Ok(list) => list.clone().unbind(),
        Err(_) => Py::new(given.py(), List::new(given, None)?)?,
    };
    Ok((list.get().records.clone(), has_url(&list.get().paths)))
}
