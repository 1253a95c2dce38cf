//! Positioned reads, and hints to the page cache and the processor's cache.

use std::fs::File;
use std::io;
use std::ops::Range;

/// Fills `buffer` from `offset`. Threads may share the file.
pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    #[cfg(unix)]
    {
        std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
    }
    #[cfg(windows)]
    {
        use std::os::windows::fs::FileExt;
        let mut done = 0;
        while done < buffer.len() {
            match file.seek_read(&mut buffer[done..], offset + done as u64) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Appends `len` bytes from `offset` to `buffer`, without clearing their room first.
pub(crate) fn append_exact_at(
    file: &File,
    buffer: &mut Vec<u8>,
    len: usize,
    offset: u64,
) -> io::Result<()> {
    let (start, end) = (buffer.len(), buffer.len() + len);
    #[cfg(unix)]
    {
        buffer.reserve(len);
        let read = rustix::io::pread(file, &mut buffer.spare_capacity_mut()[..len], offset);
        let filled = read.map_or(0, |(filled, _)| filled.len());
        // SAFETY: the call has written this many bytes at the start of the spare room.
        unsafe { buffer.set_len(start + filled) };
    }
    let done = buffer.len();
    buffer.resize(end, 0);
    read_exact_at(file, &mut buffer[done..], offset + (done - start) as u64)
}

/// Asks the kernel to start reading `range`. It may block while the disk's queue is full, and does
/// nothing outside Linux.
pub(crate) fn read_ahead(file: &File, range: Range<u64>) {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Advice, fadvise};
        // The kernel cuts each request to the device's read-ahead window, by default this size.
        const WINDOW: u64 = 128 << 10;
        for start in range.clone().step_by(WINDOW as usize) {
            let length = std::num::NonZeroU64::new(WINDOW.min(range.end - start));
            let _ = fadvise(file, start, length, Advice::WillNeed);
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range);
}

/// Whether the byte at `offset` can be read without waiting for a disk; true where the system
/// cannot tell. It costs one system call on the usual file systems, and does not block.
pub(crate) fn is_cached(file: &File, offset: u64) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::io::{Errno, ReadWriteFlags, preadv2};
        // This comes first because `mincore` calls every page resident in a file that the user
        // may not write to.
        match preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT) {
            Ok(_) => true,
            Err(Errno::AGAIN) => false,
            Err(_) => is_resident(file, offset).unwrap_or(true),
        }
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (file, offset);
        true
    }
}

#[cfg(target_os = "linux")]
fn is_resident(file: &File, offset: u64) -> Option<bool> {
    let page_start = offset - offset % rustix::param::page_size() as u64;
    let page =
        memmap2::MmapOptions::new().offset(page_start).len(1).map_raw_read_only(file).ok()?;
    let mut state = 0;
    // SAFETY: the address is that of one mapped page, for which the call writes one byte.
    let status = unsafe { libc::mincore(page.as_mut_ptr().cast(), 1, &mut state) };
    (status == 0).then_some(state & 1 == 1)
}

/// Starts writing `range` to disk without waiting, so that a later sync has little left to do.
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    #[cfg(target_os = "linux")]
    {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        let (start, length) = (range.start as _, (range.end - range.start) as _);
        // SAFETY: the call takes no pointer, and the descriptor is open.
        unsafe { libc::sync_file_range(descriptor, start, length, libc::SYNC_FILE_RANGE_WRITE) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range);
}

/// Asks the processor to load the cache line of `byte`. It never faults a page in.
#[inline]
pub(crate) fn warm(byte: &u8) {
    warm_address(std::ptr::from_ref(byte).addr());
}

/// [`warm`] for any address, valid or not.
#[inline]
pub(crate) fn warm_address(address: usize) {
    let byte = std::ptr::without_provenance::<u8>(address);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and this hint has no effect that a program can observe.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(byte.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this hint has no effect that a program can observe.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) byte, options(nostack, readonly));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = byte;
}
