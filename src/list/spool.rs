//! Bytes set aside until the records before them have been written.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use memmap2::MmapMut;

const CHUNK: usize = 256 << 10;

/// A queue of bytes that is filled, then drained once.
#[derive(Debug, Default)]
pub(super) struct Spool {
    /// Where to put the file that takes full chunks. Without one they stay in memory.
    folder: Option<PathBuf>,
    file: Option<File>,
    /// Mappings, not vectors, so that each goes back to the system as soon as it is drained.
    chunks: Vec<MmapMut>,
    tail: Vec<u8>,
    len: u64,
}

impl Spool {
    pub fn new(folder: Option<&Path>) -> Self {
        Self { folder: folder.map(Path::to_owned), ..Self::default() }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.tail.extend_from_slice(bytes);
        self.len += bytes.len() as u64;
        if self.tail.len() >= CHUNK { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        match (&mut self.file, &self.folder) {
            (Some(file), _) => file.write_all(&self.tail)?,
            (file, Some(folder)) => {
                file.insert(tempfile::tempfile_in(folder)?).write_all(&self.tail)?;
            }
            (None, None) => {
                let mut chunk = MmapMut::map_anon(self.tail.len())?;
                chunk.copy_from_slice(&self.tail);
                self.chunks.push(chunk);
            }
        }
        self.tail.clear();
        Ok(())
    }

    pub fn drain(self, mut sink: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if let Some(mut file) = self.file {
            file.rewind()?;
            let mut chunk = Vec::with_capacity(CHUNK);
            while (&file).take(CHUNK as u64).read_to_end(&mut chunk)? > 0 {
                sink(&chunk)?;
                chunk.clear();
            }
        }
        self.chunks.into_iter().try_for_each(|chunk| sink(&chunk))?;
        sink(&self.tail)
    }
}
