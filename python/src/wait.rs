//! Waiting without the GIL, in slices, so that Ctrl-C and warnings get through.

use std::io;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use batchline::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::logs;

const SLICE: Duration = Duration::from_millis(50);
/// As much as the main thread has.
const STACK_BYTES: usize = 8 << 20;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Nothing can fail once `poll` is ready, so an interrupt loses no result.
pub fn until_ready<T: Send>(
    py: Python<'_>,
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<T> + Send,
) -> PyResult<T> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut poll = || poll(&mut Context::from_waker(&waker));
    loop {
        logs::forward(py)?;
        let polled = py.detach(|| match poll() {
            Poll::Pending => {
                thread::park_timeout(SLICE);
                poll()
            }
            ready => ready,
        });
        match polled {
            Poll::Ready(result) => return Ok(result),
            Poll::Pending => py.check_signals()?,
        }
    }
}

/// Starts a future, and waits for it.
pub fn finish<T: Send, F: Future<Output = batchline::Result<T>> + Send>(
    py: Python<'_>,
    start: impl FnOnce() -> F + Send,
) -> PyResult<T> {
    let mut future = pin!(async { start().await });
    let result = until_ready(py, |cx| future.as_mut().poll(cx))?;
    logs::forward(py)?;
    result.or_raise()
}

/// The thread waits until it has been detached, which in glibc can crash if it ends meanwhile.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (_attached, detached) = mpsc::channel::<()>();
    let thread = thread::Builder::new().name("bl-python".into()).stack_size(STACK_BYTES);
    thread.spawn(move || detached.recv().unwrap_or_else(|_| work())).map(drop)
}

/// Runs work that blocks. After an interrupt its thread is left to finish.
pub fn on_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> batchline::Result<T> + Send + 'static,
) -> PyResult<T> {
    finish(py, || async {
        let (done, result) = async_channel::bounded(1);
        let failed = |cause| Error::new(ErrorKind::Io, "starting a thread").with_source(cause);
        spawn(move || drop(done.try_send(work()))).map_err(failed)?;
        result.recv().await.map_err(|_| Error::new(ErrorKind::Panic, "batchline panicked"))?
    })
}
