//! Running a part of a test in a forked child.

#![allow(unsafe_code, reason = "the test forks")]

use std::panic::{AssertUnwindSafe, catch_unwind};

use batchline::{ErrorKind, Result};

/// Fails if `run` panics, crashes or hangs. Call it in a process that runs no other test.
#[track_caller]
pub fn in_a_child(run: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: the C library keeps its allocator usable in a child, which never returns from here,
    // and `status` outlives the call that writes it.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(20);
                libc::_exit(catch_unwind(AssertUnwindSafe(run)).is_err().into())
            }
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!(status, 0, "the child failed");
}

#[track_caller]
pub fn assert_forked<T>(outcome: Result<T>) {
    let error = outcome.err().expect("the call went through");
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains("fork"), "{error:?}");
}
