//! A read-only view of a whole file, or of shared memory.

use std::fs::File;
use std::ops::Deref;
use std::panic::RefUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io};

/// Bytes that are shared with every other process that maps them. One of a file holds no descriptor.
pub(crate) struct Mapping {
    bytes: NonNull<[u8]>,
    _owner: Arc<dyn Send + Sync + RefUnwindSafe>,
}

// SAFETY: the pointer stands for a `&[u8]` into the owner, which is `Send` and `Sync`.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn new(file: &File) -> io::Result<Self> {
        let options = memmap2::MmapOptions::new();
        // SAFETY: the bytes must not change while they are mapped. Seals guarantee that for memory
        // files. Files on disk are only ever replaced by a rename here, and the documentation
        // forbids changing one in place while it is open.
        //
        // The mapping is private because older kernels refuse a shared one of a sealed file. It is
        // never written, so its pages are shared all the same.
        unsafe { options.map_copy_read_only(file) }.map(|mapped| Self::of(Arc::new(mapped)))
    }

    /// The bytes of memory that is no file.
    pub(crate) fn of(owner: Arc<impl AsRef<[u8]> + Send + Sync + RefUnwindSafe + 'static>) -> Self {
        Self { bytes: NonNull::from((*owner).as_ref()), _owner: owner }
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the owner lives as long as `self`, does not move, and is never borrowed mutably.
        unsafe { self.bytes.as_ref() }
    }
}

impl AsRef<[u8]> for Mapping {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mapping({} bytes)", self.len())
    }
}
