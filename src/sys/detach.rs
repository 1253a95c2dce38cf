//! Threads that nobody joins.
//!
//! Dropping a thread's handle detaches it, and in glibc that can read freed memory if the thread
//! ends meanwhile (its bug 19951). So a thread that may be ending is joined, or is started here.

use std::sync::mpsc;
use std::{io, thread};

pub(crate) fn spawn_detached(
    builder: thread::Builder,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let (_attached, detached) = mpsc::channel::<()>();
    let held_back = move || {
        let _ = detached.recv();
        run();
    };
    builder.spawn(held_back).map(drop)
}
