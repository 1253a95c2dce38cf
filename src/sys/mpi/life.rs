//! Starting MPI, and ending it at exit while none of our threads is in a call.
//!
//! MPI's own state is process-wide, and so is the little that is kept about it here.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mpi::environment::{is_finalized, is_initialized};
use mpi::ffi;

use crate::sys::clock::Timer;
use crate::sys::lock::Lock;
use crate::{Error, ErrorKind, Result};

/// How long an exit waits for each of: the operations under way, their giving up, and an abort.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// The stages of an MPI that this library initialised, on a thread kept for that alone.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    NotOurs,
    Starting,
    Running,
    Finalising,
    Aborting { status: c_int },
    Ended,
}

struct Life {
    stage: Stage,
    /// How many `Operation`s there are.
    operations: usize,
    /// Once the process is exiting, no operation begins.
    exiting: bool,
}

static LIFE: Mutex<Life> =
    Mutex::new(Life { stage: Stage::NotOurs, operations: 0, exiting: false });
static LIFE_CHANGED: Condvar = Condvar::new();
/// Set once a request has been given up, after which `MPI_Finalize` might never return.
static ABANDONED: AtomicBool = AtomicBool::new(false);
/// Set by an exit that will wait no longer for the operations under way.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// The process that initialised MPI. A forked child inherits the exit hook, but not the thread.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn life() -> MutexGuard<'static, Life> {
    LIFE.locked()
}

fn change(edit: impl FnOnce(&mut Life)) {
    edit(&mut life());
    LIFE_CHANGED.notify_all();
}

/// Whether `holds` came true before the timer ran out. Without a timer it waits for good.
fn wait_for(mut timer: Option<&mut Timer>, holds: impl Fn(&Life) -> bool) -> bool {
    let mut life = life();
    while !holds(&life) {
        let wait = timer.as_deref_mut().map_or(Some(Duration::MAX), Timer::next_wait);
        let Some(wait) = wait else { return false };
        life = LIFE_CHANGED.wait_timeout(life, wait).unwrap_or_else(PoisonError::into_inner).0;
    }
    true
}

pub(super) fn abandon() {
    ABANDONED.store(true, Ordering::Relaxed);
}

pub(super) fn is_abandoned() -> bool {
    ABANDONED.load(Ordering::Relaxed)
}

/// Leave to call MPI: we do not finalise it while one of these lives.
pub(crate) struct Operation(Timer);

impl Operation {
    /// Initialises MPI, unless it has been.
    pub(crate) fn begin(timeout: Duration) -> Result<Self> {
        if ![0, std::process::id()].contains(&OWNER.load(Ordering::Relaxed)) {
            return Err(Error::config("MPI cannot be used in a child after fork"));
        }
        let mut life = life();
        if life.exiting {
            return Err(interrupted());
        }
        if life.stage == Stage::NotOurs && !is_initialized() {
            let thread = std::thread::Builder::new().name("batchline-mpi".into());
            thread.spawn(own_mpi).map_err(|cause| Error::io("starting a thread", cause))?;
            OWNER.store(std::process::id(), Ordering::Relaxed);
            life.stage = Stage::Starting;
            finalise_at_exit();
        }
        life.operations += 1;
        drop(life);
        let mut operation = Self(Timer::start(timeout));
        let started = wait_for(Some(&mut operation.0), |life| life.stage != Stage::Starting);
        if started { Ok(operation) } else { Err(timed_out()) }
    }

    /// How long it has run, or the reason to give up its open request.
    pub(super) fn elapsed(&mut self) -> Result<Duration> {
        if INTERRUPTED.load(Ordering::Relaxed) {
            abandon();
            return Err(interrupted());
        }
        self.0.next_wait().map(|_| self.0.elapsed()).ok_or_else(timed_out)
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        change(|life| life.operations -= 1);
    }
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Disconnected, "this process is exiting")
}

fn timed_out() -> Error {
    abandon();
    Error::new(ErrorKind::Timeout, "a rank did not arrive in time, and MPI does not say which")
}

/// MPI wants one thread to both initialise and finalise it.
fn own_mpi() {
    let mut granted = 0;
    // SAFETY: MPI accepts null for the arguments, and `begin` has seen it uninitialised.
    unsafe {
        let none = std::ptr::null_mut();
        ffi::MPI_Init_thread(none, std::ptr::null_mut(), ffi::RSMPI_THREAD_MULTIPLE, &mut granted);
    }
    // Again, since hooks run last to first and ours must precede those that MPI has just added.
    finalise_at_exit();
    change(|life| life.stage = Stage::Running);
    wait_for(None, |life| life.stage != Stage::Running);
    let ending = life().stage;
    // SAFETY: this thread initialised MPI, and `exiting` has seen it not yet finalised. Unless it
    // asks for an abort, it has also seen the last operation end with no request open.
    unsafe {
        match ending {
            Stage::Aborting { status } => ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status),
            _ => ffi::MPI_Finalize(),
        }
    };
    change(|life| life.stage = Stage::Ended);
}

/// MPI ends with the process, not with a `Drop`: `MPI_Finalize` waits for every rank, and would hold
/// back a failing rank's error message while the others wait for that rank.
fn exiting(status: c_int) {
    // MPI's own ways to abort may call `exit`, and so come back here.
    if OWNER.load(Ordering::Relaxed) != std::process::id()
        || std::mem::replace(&mut life().exiting, true)
    {
        return;
    }
    let briefly =
        |holds: fn(&Life) -> bool| wait_for(Some(&mut Timer::start(EXIT_PATIENCE)), holds);
    // An MPI that never started can be neither finalised nor aborted.
    if !briefly(|life| life.stage != Stage::Starting) || is_finalized() {
        return;
    }
    let idle = |life: &Life| life.operations == 0;
    if status == 0 && briefly(idle) && !is_abandoned() {
        change(|life| life.stage = Stage::Finalising);
        // Another rank may still be saving the model.
        wait_for(None, |life| life.stage == Stage::Ended);
    } else {
        INTERRUPTED.store(true, Ordering::Relaxed);
        briefly(idle);
        // Were this rank merely to exit, MPICH and srun would leave the others waiting.
        change(|life| life.stage = Stage::Aborting { status: status.max(1) });
        briefly(|life| life.stage == Stage::Ended);
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn finalise_at_exit() {
    unsafe extern "C" {
        fn on_exit(
            hook: extern "C" fn(c_int, *mut std::ffi::c_void),
            argument: *mut std::ffi::c_void,
        ) -> c_int;
    }
    extern "C" fn hook(status: c_int, _: *mut std::ffi::c_void) {
        exiting(status);
    }
    // SAFETY: the declaration is glibc's, and the hook ignores its argument.
    unsafe { on_exit(hook, std::ptr::null_mut()) };
}

/// Other C libraries do not tell a hook the exit status.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn finalise_at_exit() {
    unsafe extern "C" {
        fn atexit(hook: extern "C" fn()) -> c_int;
    }
    extern "C" fn hook() {
        exiting(0);
    }
    // SAFETY: the declaration is the C standard's.
    unsafe { atexit(hook) };
}
