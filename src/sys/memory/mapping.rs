//! A read-only view of a whole file.

use std::fs::File;
use std::io;
use std::ops::Deref;

/// A file's bytes, shared with every other process that maps it. It holds no descriptor.
#[derive(Debug)]
pub(crate) struct Mapping(memmap2::Mmap);

impl Mapping {
    pub(crate) fn new(file: &File) -> io::Result<Self> {
        let options = memmap2::MmapOptions::new();
        // SAFETY: the bytes must not change while they are mapped. Seals guarantee that for memory
        // files. Files on disk are only ever replaced by a rename here, and the documentation
        // forbids changing one in place while it is open.
        //
        // The mapping is private because older kernels refuse a shared one of a sealed file. It is
        // never written, so its pages are shared all the same.
        unsafe { options.map_copy_read_only(file) }.map(Self)
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Mapping {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}
