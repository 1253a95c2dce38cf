//! The program that the real launchers start: this test binary, running `worker::main` alone.

use std::fs;
use std::io::Write;
use std::path::Path;

use batchline::sampler::Global;
use batchline::{BoxError, Cluster, ErrorKind, Loader, Node, State};
use serde::{Deserialize, Serialize};

use crate::collectives::{exercise, exercise_large_values};
use crate::faults::SHORT;
use crate::job::assert_error;

/// A prime, so that no layout divides it.
pub const SAMPLES: u64 = 1009;
pub const FATAL_STEP: u64 = 11;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub node_rank: Option<u32>,
    pub node_count: Option<u32>,
    pub first_step: u64,
    pub samples: Vec<u64>,
}

/// What a trainer saves. `trained_on` stands for the model.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    seed: u64,
    state: Option<State>,
    pub trained_on: Vec<u64>,
}

pub fn read<T: for<'de> Deserialize<'de>>(path: &Path) -> Option<T> {
    fs::read(path).ok().map(|bytes| serde_json::from_slice(&bytes).unwrap())
}

fn write(path: &Path, value: &impl Serialize) {
    fs::write(path.with_extension("new"), serde_json::to_vec(value).unwrap()).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

/// Loads one epoch, and leaves a report and a line for each list that it built.
fn train(node: &Node, cluster: Option<&Cluster>, folder: &Path, victim: Option<u32>) {
    let topology = cluster.map_or(node.topology(), Cluster::topology);
    let mut builds = fs::File::options().create(true).append(true).open(folder.join("builds"));
    let list = node.blocking_share(move || {
        builds.as_mut().unwrap().write_all(b"\n")?;
        Ok::<_, BoxError>(0..SAMPLES)
    });

    let saved = folder.join("checkpoint");
    let mut checkpoint = cluster.map_or_else(Checkpoint::default, |cluster| {
        let fresh = Checkpoint { seed: cluster.blocking_shared_seed().unwrap(), ..<_>::default() };
        cluster.blocking_broadcast(0, Some(&read(&saved).unwrap_or(fresh))).unwrap()
    });
    let first_attempt = checkpoint.state.is_none();
    let mut loader = Loader::builder(list.unwrap())
        .sampler(Global::train().extend(true))
        .batch_size(8)
        .seed(checkpoint.seed)
        .resume(checkpoint.state.take())
        .build()
        .unwrap();
    if let Some(cluster) = cluster {
        cluster.blocking_check_agreement(&loader.summary()).unwrap();
    }

    let (mut first_step, mut samples) = (None, Vec::new());
    for batch in loader.epoch() {
        let batch = batch.unwrap();
        if first_attempt && victim == Some(topology.rank()) && batch.step() == FATAL_STEP {
            let (me, signal) = (rustix::process::getpid(), rustix::process::Signal::KILL);
            rustix::process::kill_process(me, signal).unwrap();
        }
        let rows = batch.data().iter().zip(batch.valid());
        let valid: Vec<u64> = rows.filter_map(|(sample, valid)| valid.then_some(*sample)).collect();
        if let Some(cluster) = cluster {
            checkpoint.trained_on.extend(cluster.blocking_all_gather(&valid).unwrap().concat());
            checkpoint.state = Some(batch.state().clone());
            if topology.rank() == 0 {
                write(&saved, &checkpoint);
            }
            cluster.blocking_barrier().unwrap();
        }
        first_step.get_or_insert(batch.step());
        samples.extend(valid);
    }
    let (node_rank, node_count) = (topology.node_rank(), topology.node_count());
    let report = Report { node_rank, node_count, first_step: first_step.unwrap(), samples };
    write(&folder.join(format!("rank-{}", topology.rank())), &report);
}

/// Machine 1 stays away from a barrier, and machine 0 must time out with these words.
fn time_out(node: &Node, cluster: &Cluster, folder: &Path, words: &str) {
    cluster.blocking_barrier().unwrap();
    let hasty = Cluster::builder(node).timeout(SHORT).blocking_join().unwrap();
    if cluster.topology().node_rank() == Some(0) {
        assert_error(&hasty.blocking_barrier().unwrap_err(), ErrorKind::Timeout, words);
        write(&folder.join(format!("timed-out-{}", node.topology().rank())), &());
    }
    cluster.blocking_barrier().unwrap();
}

/// A trainer that initialises MPI, uses it around and during the cluster's life, and finalises it.
#[cfg(feature = "mpi")]
fn share_mpi(node: &Node, folder: &Path, threading: mpi::Threading) {
    use mpi::traits::{Communicator, CommunicatorCollectives};

    let (universe, granted) = mpi::initialize_with_threading(threading).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    match runtime.block_on(Cluster::join(node)) {
        Ok(cluster) => runtime.block_on(cluster.barrier()).unwrap(),
        Err(error) if granted < mpi::Threading::Serialized => {
            assert_error(&error, ErrorKind::Config, "call the cluster's blocking forms");
        }
        Err(error) => panic!("{error}"),
    }
    let cluster = Cluster::blocking_join(node).unwrap();
    let (world, mut ranks) = (universe.world(), [0; 4]);
    let ours = world.rank();
    mpi::request::scope(|scope| {
        let pending = world.immediate_all_gather_into(scope, &ours, &mut ranks[..]);
        exercise(&cluster);
        pending.wait();
    });
    assert_eq!(ranks, [0, 1, 2, 3]);
    train(node, Some(&cluster), folder, None);
    world.barrier();
    drop(universe);
    assert_error(&cluster.blocking_barrier().unwrap_err(), ErrorKind::Config, "finalised MPI");
}

/// The child inherits the exit hook, and must not wait for a thread that it lacks.
#[allow(unsafe_code, reason = "the trainer forks")]
fn fork_and_exit() {
    let mut status = -1;
    // SAFETY: the child only exits, and `status` outlives the call that writes it.
    unsafe {
        match libc::fork() {
            0 => libc::exit(0),
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!(status, 0);
}

#[test]
#[ignore = "started by the tests in `launchers`"]
fn main() {
    let Ok(task) = std::env::var("WORKER_TASK") else { return };
    let folder = std::env::var("WORKER_FOLDER").unwrap();
    let (node, folder) = (Node::blocking_from_env().unwrap(), Path::new(&folder));
    let join = || Cluster::blocking_join(&node).unwrap();
    match task.as_str() {
        "everything" | "everything, then a timeout" => {
            let cluster = join();
            exercise(&cluster);
            exercise_large_values(&cluster);
            train(&node, Some(&cluster), folder, None);
            if task != "everything" {
                time_out(&node, &cluster, folder, "machine 1 did not arrive within 3s");
            }
        }
        "die once" => train(&node, Some(&join()), folder, Some(3)),
        "no engine" => {
            train(&node, None, folder, None);
            let error = Cluster::blocking_join(&node).unwrap_err();
            assert_error(&error, ErrorKind::Unsupported, "srun --mpi=pmix");
        }
        "time out" => time_out(&node, &join(), folder, "MPI does not say which"),
        "fork" => {
            let cluster = join();
            fork_and_exit();
            train(&node, Some(&cluster), folder, None);
        }
        "fail" => {
            let cluster = join();
            assert_ne!(cluster.topology().rank(), 2, "the leader of machine 1 gives up");
            drop(cluster.blocking_barrier());
        }
        #[cfg(feature = "mpi")]
        "share single" => share_mpi(&node, folder, mpi::Threading::Single),
        #[cfg(feature = "mpi")]
        "share multiple" => share_mpi(&node, folder, mpi::Threading::Multiple),
        _ => panic!("unknown task {task}"),
    }
}
