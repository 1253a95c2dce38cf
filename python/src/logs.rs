//! Warnings, from `tracing` to `logging`.
//!
//! They wait in a queue until a Python thread calls the package, so that no thread of the loader's
//! needs the GIL while it holds one of the loader's locks.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, mpsc};

use pyo3::prelude::*;

const QUEUE: usize = 4096;

static LOST: AtomicUsize = AtomicUsize::new(0);

/// The subscriber is global only within this library. It is set late, as the command has its own.
static WAITING: LazyLock<Mutex<mpsc::Receiver<String>>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::sync_channel(QUEUE);
    let plain = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    let warnings = plain.with_max_level(tracing::Level::WARN);
    let _ = warnings.with_writer(move || Line(sender.clone())).try_init();
    Mutex::new(receiver)
});

/// The subscriber writes each event in one piece.
struct Line(mpsc::SyncSender<String>);

impl io::Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.try_send(String::from_utf8_lossy(line).trim().to_owned()).is_err() {
            LOST.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives the warnings so far to the logger `batchline`.
pub fn forward(py: Python<'_>) -> PyResult<()> {
    // In a child of `fork` the lock may be held for good.
    let next = || WAITING.try_lock().ok()?.try_recv().ok();
    let lost = || match LOST.swap(0, Relaxed) {
        0 => None,
        count => Some(format!("{count} more warnings were dropped")),
    };
    while let Some(line) = next().or_else(lost) {
        let logger = py.import("logging")?.call_method1("getLogger", ("batchline",))?;
        logger.call_method1("warning", (line,))?;
    }
    Ok(())
}
