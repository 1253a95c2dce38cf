//! Two ranks under a real MPI, which exit or are suspended while an operation is under way.
//!
//! MPI lets a program replace any of its functions, and reach the original under a `P`. The ones
//! here say when a request is open, and when MPI is finalised or aborted.

#![allow(unsafe_code, reason = "MPI's profiling interface")]

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use batchline::{Cluster, Node, Topology};

/// Whether the request that was last tested is unfinished.
static OPEN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn PMPI_Test(request: *mut c_void, done: *mut c_int, status: *mut c_void) -> c_int;
    fn PMPI_Finalize() -> c_int;
    fn PMPI_Abort(communicator: usize, status: c_int) -> c_int;
}

/// Events go to a file, since a launcher can lose what is printed as its job is aborted.
fn events() -> String {
    std::env::var("EXIT_EVENTS").unwrap_or_default()
}

fn note(event: &str) {
    if let Ok(mut file) = std::fs::File::options().append(true).open(events()) {
        let _ = file.write_all(format!("{event}\n").as_bytes());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Test(
    request: *mut c_void,
    done: *mut c_int,
    status: *mut c_void,
) -> c_int {
    // SAFETY: the caller's promises are passed on, and the call writes `done`.
    unsafe {
        let code = PMPI_Test(request, done, status);
        OPEN.store(*done == 0, SeqCst);
        code
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Finalize() -> c_int {
    note(if OPEN.load(SeqCst) { "finalised in a call" } else { "finalised at rest" });
    // SAFETY: the caller's promises are passed on.
    unsafe { PMPI_Finalize() }
}

/// A communicator is an integer in MPICH and a pointer in Open MPI; either fits one register.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Abort(communicator: usize, status: c_int) -> c_int {
    note("aborted by the library");
    // SAFETY: the caller's promises are passed on.
    unsafe { PMPI_Abort(communicator, status) }
}

#[test]
#[ignore = "started by the other tests of this file"]
fn rank() {
    let Ok(task) = std::env::var("EXIT_TASK") else { return };
    let rank = Topology::from_env().unwrap().rank();
    let alone = Topology::new(rank, 2).unwrap().with_local(0, 1).unwrap();
    let node = Node::builder().topology(alone).blocking_join().unwrap();
    let timeout = Duration::from_secs(if task == "suspended" { 3 } else { 60 });
    let cluster = Cluster::builder(&node).timeout(timeout).blocking_join().unwrap();
    let pids = cluster.blocking_all_gather(&std::process::id()).unwrap();
    match (task.as_str(), rank) {
        ("late" | "absent", 0) => {
            OPEN.store(false, SeqCst);
            drop(cluster.barrier());
            while !OPEN.load(SeqCst) {
                std::thread::yield_now();
            }
            note("exiting");
            std::process::exit(0);
        }
        ("absent", _) => return,
        ("late", _) => {
            while !std::fs::read_to_string(events()).unwrap().contains("exiting") {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        ("suspended", 1) => {
            let script = "sleep 0.5; kill -STOP $0; sleep 3; kill -CONT $0; sleep 0.2";
            Command::new("sh").args(["-c", script, &pids[0].to_string()]).status().unwrap();
        }
        _ => {}
    }
    cluster.blocking_barrier().unwrap();
}

/// Whether the job succeeded, and its events with what it printed.
fn run(mpirun: &str, task: &str) -> (bool, String) {
    let events = tempfile::NamedTempFile::new().unwrap();
    let isolated = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/scripts/isolated.sh");
    let output = Command::new("timeout")
        .args(["--signal=KILL", "60", isolated])
        .args(mpirun.split(' '))
        .args(["-n", "2"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "exit::rank", "--ignored", "--nocapture"])
        .env("EXIT_TASK", task)
        .env("EXIT_EVENTS", events.path())
        .envs([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,tcp")])
        .envs([("OMPI_MCA_btl_tcp_if_include", "lo"), ("OMPI_MCA_oob_tcp_if_include", "lo")])
        .output()
        .unwrap();
    let text = [std::fs::read(events).unwrap(), output.stdout, output.stderr].concat();
    let text = String::from_utf8_lossy(&text).into_owned();
    assert!(output.status.code().is_some_and(|code| code != 137), "{task} hangs:\n{text}");
    assert!(!text.contains("finalised in a call"), "{task}:\n{text}");
    (output.status.success(), text)
}

fn suite(mpirun: &str) {
    for task in ["late", "suspended"] {
        let (succeeded, text) = run(mpirun, task);
        assert!(succeeded && text.matches("finalised at rest").count() == 2, "{task}:\n{text}");
    }
    let (succeeded, text) = run(mpirun, "absent");
    assert!(!succeeded && text.contains("aborted by the library"), "{text}");
}

#[test]
#[ignore = "needs Open MPI"]
fn open_mpi() {
    suite("mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none");
}

#[test]
#[ignore = "needs MPICH"]
fn mpich() {
    suite("mpirun.mpich -launcher fork");
}
