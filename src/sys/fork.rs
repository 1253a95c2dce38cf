//! Telling the process that made a value from a forked child.
//!
//! A child has the parent's memory and descriptors but none of its threads. Waiting for one would
//! hang, and a `Drop` could close what the parent still uses.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use memmap2::MmapMut;

use crate::{Error, Result};

/// The process in which it was made. Clones share one page of memory.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    /// Starts with a 1, which the kernel turns to 0 in a child. It spares asking for the id.
    page: Option<Arc<MmapMut>>,
    id: u32,
}

impl Owner {
    pub(crate) fn new() -> Self {
        Self { page: page_wiped_on_fork().map(Arc::new), id: std::process::id() }
    }

    #[inline]
    pub(crate) fn is_forked(&self) -> bool {
        match &self.page {
            // SAFETY: the page is mapped. The read is volatile since only the kernel changes it.
            Some(page) => unsafe { page.as_ptr().read_volatile() == 0 },
            None => std::process::id() != self.id,
        }
    }

    /// An error in a child. `what` is the name of a type, such as `"Node"`.
    #[inline]
    pub(crate) fn check(&self, what: &str) -> Result<()> {
        if self.is_forked() { Err(self.refusal(what)) } else { Ok(()) }
    }

    #[cold]
    fn refusal(&self, what: &str) -> Error {
        Error::config(format!(
            "this {what} belongs to process {}, and cannot be used in a child after fork; make a \
             new one there",
            self.id
        ))
    }

    /// Ties `value` to this process.
    pub(crate) fn bind<T>(&self, value: T) -> Owned<T> {
        Owned { value: ManuallyDrop::new(value), owner: self.clone() }
    }
}

/// `None` before Linux 4.14, and in some sandboxes.
#[cfg(target_os = "linux")]
fn page_wiped_on_fork() -> Option<MmapMut> {
    let mut page = MmapMut::map_anon(1).ok()?;
    page[0] = 1;
    let address = page.as_mut_ptr().cast();
    // SAFETY: the page is ours, and neither advice changes it in this process.
    let takes = |advice| unsafe { libc::madvise(address, 1, advice) == 0 };
    // An emulator that takes any advice follows none.
    (takes(libc::MADV_WIPEONFORK) && !takes(-1)).then_some(page)
}

#[cfg(not(target_os = "linux"))]
fn page_wiped_on_fork() -> Option<MmapMut> {
    None
}

/// A value that a forked child leaks instead of dropping.
#[derive(Debug)]
pub(crate) struct Owned<T> {
    value: ManuallyDrop<T>,
    owner: Owner,
}

impl<T> Owned<T> {
    #[inline]
    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Owned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.owner.is_forked() {
            // SAFETY: the value is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_child_is_told_apart_and_it_drops_nothing() {
        for owner in [Owner::new(), Owner { page: None, ..Owner::new() }] {
            let count = Arc::new(());
            let owned = owner.bind(Arc::clone(&count));
            let mut status = -1;
            // SAFETY: the child takes no lock and frees nothing, and `status` outlives its call.
            unsafe {
                let child = libc::fork();
                drop(owned);
                if child == 0 {
                    libc::_exit(i32::from(!owner.is_forked() || Arc::strong_count(&count) != 2));
                }
                libc::waitpid(child, &mut status, 0);
            }
            assert_eq!((status, owner.is_forked(), Arc::strong_count(&count)), (0, false, 1));
        }
    }
}
