//! Running the user's Python code on the loader's threads.

#![allow(unsafe_code, reason = "pyo3 keeps no thread state, and does not guard a call at exit")]

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, thread};

use batchline::{BoxError, Error, ErrorKind};
use parking_lot::FairMutex;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::Raised;

/// How long the interpreter's exit waits for user code to return.
const GRACE: Duration = Duration::from_millis(250);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static VISITORS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static THREAD_STATE: OnceCell<ThreadState> = const { OnceCell::new() };
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
    static SEED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Counts a thread that may use the interpreter.
struct Visit;

impl Visit {
    fn begin() -> Option<Self> {
        VISITORS.fetch_add(1, SeqCst);
        Some(Self).filter(|_| !is_exiting())
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        VISITORS.fetch_sub(1, SeqCst);
    }
}

pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// Lets no more threads into the interpreter, and waits a moment for those inside.
#[pyfunction]
pub fn prepare_exit(py: Python<'_>) -> PyResult<()> {
    IS_EXITING.store(true, SeqCst);
    let since = Instant::now();
    py.detach(|| {
        while VISITORS.load(SeqCst) > 0 && since.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(1));
        }
    });
    crate::logs::forward(py)
}

/// Without it Python would see a new thread at each call, and `threading.local` would keep nothing.
struct ThreadState(ffi::PyGILState_STATE, *mut ffi::PyThreadState);

impl Drop for ThreadState {
    fn drop(&mut self) {
        if let Some(_visit) = Visit::begin() {
            // SAFETY: this undoes `attach`'s two calls on the same thread, while Python still runs.
            unsafe {
                ffi::PyEval_RestoreThread(self.1);
                ffi::PyGILState_Release(self.0);
            }
        }
    }
}

/// Takes the GIL, unless Python is exiting.
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> Result<T, BoxError>) -> Result<T, BoxError> {
    let exiting = || Error::new(ErrorKind::Disconnected, "Python is exiting");
    let _visit = Visit::begin().ok_or_else(exiting)?;
    // SAFETY: Python is running. A thread that it does not know takes the GIL, and gives it back.
    unsafe {
        if ffi::PyGILState_GetThisThreadState().is_null() {
            let state = ThreadState(ffi::PyGILState_Ensure(), ffi::PyEval_SaveThread());
            THREAD_STATE.with(|kept| drop(kept.set(state)));
        }
    }
    Python::attach(work)
}

/// Whether one loader's threads run the user's code one at a time, or all at once.
///
/// Turns are fair, or later batches would keep overtaking the one that the trainer waits for.
#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "batchline._native")]
pub struct Turns(Option<Arc<FairMutex<()>>>);

#[pymethods]
impl Turns {
    #[new]
    pub fn new(thread_safe: bool) -> Self {
        Self((!thread_safe).then(Arc::default))
    }
}

impl Turns {
    /// The turn comes before the GIL, so that nobody holds the GIL while waiting for it.
    pub fn take<T>(
        &self,
        work: impl FnOnce(Python<'_>) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        struct Restore(bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                HAS_TURN.set(self.0);
            }
        }
        let had = Restore(HAS_TURN.replace(true));
        let lock = self.0.as_ref().filter(|_| !had.0);
        let _turn = lock.map(|lock| lock.lock());
        attach(work)
    }
}

unsafe extern "C-unwind" {
    fn PyObject_CallObject(
        callable: *mut ffi::PyObject,
        args: *mut ffi::PyObject,
    ) -> *mut ffi::PyObject;
}

/// Calls code that may still be running when Python exits.
///
/// Before 3.14 Python ends such a thread with `pthread_exit`, and unwinding through Rust's frames
/// would abort the process. The thread sleeps for good instead.
pub fn call<'py>(
    callable: &Bound<'py, PyAny>,
    argument: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    struct Sleep;
    impl Drop for Sleep {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }
    let (py, arguments) = (callable.py(), PyTuple::new(callable.py(), argument)?);
    let if_unwound = Sleep;
    // SAFETY: the GIL is held, and both objects are alive.
    let result = unsafe { PyObject_CallObject(callable.as_ptr(), arguments.as_ptr()) };
    mem::forget(if_unwound);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}

/// One of the user's functions.
#[derive(Clone)]
pub struct Function {
    callable: Arc<Py<PyAny>>,
    role: &'static str,
}

impl Function {
    pub fn new(role: &'static str, callable: Bound<'_, PyAny>) -> PyResult<Self> {
        if !callable.is_callable() {
            let message = format!("{role} must be a function, not {}", callable.repr()?);
            return Err(crate::error::refusal(message));
        }
        Ok(Self { callable: Arc::new(callable.unbind()), role })
    }

    pub fn call<'py>(
        &self,
        argument: Bound<'py, PyAny>,
        seed: Option<u64>,
    ) -> Result<Bound<'py, PyAny>, Raised> {
        let callable = self.callable.bind(argument.py());
        with_seed(seed, || call(callable, Some(argument)))
            .map_err(|exception| self.raised(exception))
    }

    pub fn raised(&self, exception: PyErr) -> Raised {
        Raised::by(self.role, exception)
    }
}

/// During `work`, `current_seed` gives `seed`.
pub fn with_seed<T>(seed: Option<u64>, work: impl FnOnce() -> T) -> T {
    let (outer, result) = (SEED.replace(seed), work());
    SEED.set(outer);
    result
}

/// A seed for the sample, batch or iteration that your code has been called for; else None.
///
/// It follows from the loader's seed, the epoch and the sample's position, so
/// `numpy.random.default_rng(bl.current_seed())` draws the same in every run and after a resume.
#[pyfunction]
pub fn current_seed() -> Option<u64> {
    SEED.get()
}

/// The items of an iterable whose own code may be slow.
pub struct Items(Py<PyAny>);

impl Items {
    pub fn of(iterable: &Bound<'_, PyAny>) -> PyResult<Self> {
        let iter = iterable.py().import("builtins")?.getattr("iter")?;
        Ok(Self(call(&iter, Some(iterable.clone()))?.getattr("__next__")?.unbind()))
    }

    pub fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match call(self.0.bind(py), None) {
            Err(end) if end.is_instance_of::<pyo3::exceptions::PyStopIteration>(py) => Ok(None),
            item => item.map(Some),
        }
    }
}

/// Holds the garbage collector back while a batch's objects are made. It would walk them several
/// times, though none can be garbage yet, and the last batch's are about to go.
pub fn without_collector<T>(_attached: Python<'_>, make: impl FnOnce() -> T) -> T {
    struct Resume(bool);
    impl Drop for Resume {
        fn drop(&mut self) {
            // SAFETY: the GIL is still held.
            self.0.then(|| unsafe { ffi::PyGC_Enable() });
        }
    }
    // SAFETY: the GIL is held.
    let _resume = Resume(unsafe { ffi::PyGC_Disable() } == 1);
    make()
}
