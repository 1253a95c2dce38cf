//! Collectives on a communicator of our own.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use mpi::environment::{Threading, is_finalized, is_initialized, threading_support};
use mpi::ffi;

use super::life::{Operation, abandon, is_abandoned};
use crate::{Error, ErrorKind, Result};

/// Whether this thread may call MPI now, at the level of thread support that is in force.
fn check_usable() -> Result<()> {
    if is_finalized() {
        return Err(Error::config("the program has finalised MPI; keep it alive for the cluster"));
    }
    let mut is_main = 0;
    // SAFETY: MPI is initialised, and allows this query from any thread.
    check(unsafe { ffi::MPI_Is_thread_main(&mut is_main) })?;
    if is_main == 0 && threading_support() < Threading::Serialized {
        return Err(Error::config(
            "MPI was initialised for one thread only: call the cluster's blocking forms on that \
             thread, or initialise MPI with MPI_THREAD_MULTIPLE",
        ));
    }
    Ok(())
}

fn check(code: c_int) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    abandon();
    let (mut text, mut length) = (vec![0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: the buffer has the size that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length) };
    text.truncate(usize::try_from(length).unwrap_or(0));
    Err(Error::new(ErrorKind::Disconnected, String::from_utf8_lossy(&text)))
}

/// Runs one nonblocking call to its end, and hands back the buffers that it used.
///
/// A collective cannot be cancelled, so after a failure the buffers stay MPI's for good.
fn complete<B>(
    buffers: B,
    operation: &mut Operation,
    begin: impl FnOnce(&mut B, *mut ffi::MPI_Request) -> c_int,
) -> Result<B> {
    let mut buffers = std::mem::ManuallyDrop::new(Box::new(buffers));
    let mut request = MaybeUninit::uninit();
    check(begin(&mut buffers, request.as_mut_ptr()))?;
    let mut first_look = None;
    loop {
        let mut done = 0;
        // SAFETY: `begin` succeeded, so it wrote the request, which is tested only until done.
        check(unsafe { ffi::MPI_Test(request.as_mut_ptr(), &mut done, ffi::RSMPI_STATUS_IGNORE) })?;
        if done != 0 {
            return Ok(*std::mem::ManuallyDrop::into_inner(buffers));
        }
        let elapsed = operation.elapsed()?;
        let waited = elapsed - *first_look.get_or_insert(elapsed);
        if waited < Duration::from_millis(1) {
            std::thread::yield_now();
        } else {
            // MPI moves only while it is polled, but a long wait must not cost a core.
            std::thread::sleep((waited / 16).min(Duration::from_millis(2)));
        }
    }
}

/// A communicator of our own, so that no message of ours meets one of the program's.
#[derive(Debug)]
pub(crate) struct Communicator(ffi::MPI_Comm);

// SAFETY: a handle is valid on every thread, and each use first checks that its thread may call MPI.
unsafe impl Send for Communicator {}

impl Communicator {
    /// Whether anything in this process has initialised MPI.
    pub(crate) fn is_available() -> bool {
        is_initialized()
    }

    /// A copy of the world. Every rank calls this.
    pub(crate) fn world(operation: &mut Operation) -> Result<Self> {
        check_usable()?;
        let copy = complete(MaybeUninit::uninit(), operation, |copy, request| {
            // SAFETY: `complete` keeps the new handle in place for as long as MPI may write it.
            unsafe { ffi::MPI_Comm_idup(ffi::RSMPI_COMM_WORLD, copy.as_mut_ptr(), request) }
        })?;
        // SAFETY: the request has completed, so the handle is written.
        let copy = Self(unsafe { copy.assume_init() });
        // SAFETY: the communicator is live and ours alone.
        check(unsafe { ffi::MPI_Comm_set_errhandler(copy.0, ffi::RSMPI_ERRORS_RETURN) })?;
        Ok(copy)
    }

    pub(crate) fn size(&self, _: &Operation) -> Result<usize> {
        check_usable()?;
        let mut size = 0;
        // SAFETY: the communicator is live.
        check(unsafe { ffi::MPI_Comm_size(self.0, &mut size) })?;
        Ok(size as usize)
    }

    /// The ranks that say they are members; `None` on the others. Every rank calls this, and at
    /// once after [`world`](Self::world), since MPI has no form of it that can time out.
    pub(crate) fn subset(self, _: &Operation, member: bool) -> Result<Option<Self>> {
        check_usable()?;
        let mut subset = MaybeUninit::uninit();
        // SAFETY: the communicator is live, and the new handle is read only after a success.
        unsafe {
            let colour = if member { 0 } else { ffi::RSMPI_UNDEFINED };
            check(ffi::MPI_Comm_split(self.0, colour, 0, subset.as_mut_ptr()))?;
            Ok(member.then(|| Self(subset.assume_init())))
        }
    }

    /// All members' messages end to end, and where each is. Together they may be `limit` bytes,
    /// or what MPI can count.
    pub(crate) fn all_gather(
        &mut self,
        operation: &mut Operation,
        message: &[u8],
        limit: u64,
    ) -> Result<(Vec<u8>, Vec<std::ops::Range<usize>>)> {
        let buffers = (message.len() as u64, vec![0u64; self.size(operation)?]);
        let (_, lengths) = complete(buffers, operation, |(ours, all), request| {
            let (ours, all) = (std::ptr::from_ref(ours).cast::<c_void>(), all.as_mut_ptr().cast());
            // SAFETY: there is room for one length a member, and `complete` keeps both buffers.
            unsafe {
                let word = ffi::RSMPI_UINT64_T;
                ffi::MPI_Iallgather(ours, 1, word, all, 1, word, self.0, request)
            }
        })?;

        let total = lengths.iter().fold(0u64, |total, length| total.saturating_add(*length));
        let limit = limit.min(c_int::MAX as u64);
        if total > limit {
            let message = format!("the messages come to {total} bytes, past the limit of {limit}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let counts: Vec<c_int> = lengths.iter().map(|&length| length as c_int).collect();
        let starts =
            counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)));
        let starts: Vec<c_int> = starts.collect();

        let buffers = (message.to_vec(), vec![0u8; total as usize], counts, starts);
        let (_, all, counts, starts) = complete(buffers, operation, |buffers, request| {
            let (ours, all, counts, starts) = buffers;
            // SAFETY: the counts and starts tile `all`, ours among them, and `complete` keeps all
            // four buffers.
            unsafe {
                ffi::MPI_Iallgatherv(
                    ours.as_ptr().cast(),
                    ours.len() as c_int,
                    ffi::RSMPI_UINT8_T,
                    all.as_mut_ptr().cast(),
                    counts.as_ptr(),
                    starts.as_ptr(),
                    ffi::RSMPI_UINT8_T,
                    self.0,
                    request,
                )
            }
        })?;
        let ranges = starts.iter().zip(&counts).map(|(&at, &n)| at as usize..(at + n) as usize);
        Ok((all, ranges.collect()))
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        let Ok(_operation) = Operation::begin(Duration::ZERO) else { return };
        // Without full thread support the program may be inside MPI; finalising frees it instead.
        let safe = || !is_finalized() && threading_support() == Threading::Multiple;
        if !is_abandoned() && safe() {
            // SAFETY: the communicator is live, ours alone, and has no request outstanding.
            unsafe { ffi::MPI_Comm_free(&mut self.0) };
        }
    }
}
