//! Private memory straight from the system.

use std::io;

pub(crate) type Pages = memmap2::MmapMut;

/// The size from which huge pages can back an allocation.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory, in huge pages where the system has them, which spares the TLB.
pub(crate) fn allocate(bytes: usize) -> io::Result<Pages> {
    let pages = Pages::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}
