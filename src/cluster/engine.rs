//! Choosing the engine from the launcher.

use std::time::Duration;

use super::store::TorchStore;
use super::transport::Transport;
use crate::topology::{Launch, Launcher};
use crate::{Error, ErrorKind, Result, Topology};

/// The transport of a job on several machines. Every rank calls this; leaders get `Some`.
pub(super) fn detect(topology: Topology, timeout: Duration) -> Result<Option<Box<dyn Transport>>> {
    let launcher = Launch::from_env()?.kind();
    let is_set = |name| std::env::var_os(name).is_some();
    let inside_torchrun = launcher == Launcher::Batchline && is_set("TORCHELASTIC_USE_AGENT_STORE");
    if launcher == Launcher::Torchrun || inside_torchrun {
        return Ok(Some(Box::new(TorchStore::from_env()?)));
    }
    // `srun --mpi=...` is plain Slurm but for the variables of MPI's start-up protocol.
    let started_for_mpi =
        launcher.starts_mpi() || ["PMI_RANK", "PMIX_RANK", "PMI_ID"].into_iter().any(is_set);

    #[cfg(feature = "mpi")]
    if started_for_mpi || crate::sys::mpi::Communicator::is_available() {
        return super::mpi::among_leaders(topology, timeout);
    }
    #[cfg(not(feature = "mpi"))]
    let _ = timeout;

    let advice = match launcher {
        _ if started_for_mpi => "build batchline with its `mpi` feature",
        Launcher::Slurm if cfg!(feature = "mpi") => {
            "run `srun --mpi=pmix` (or pmi2), or have srun start `torchrun --no-python`"
        }
        Launcher::Slurm => {
            "have srun start `torchrun --no-python`, or build batchline with its `mpi` feature and \
             run `srun --mpi=pmix` (or pmi2)"
        }
        Launcher::Batchline => {
            "put `torchrun --no-python` in the place of `batchline launch`, or start every rank \
             with mpirun or `srun --mpi=pmix` and batchline's `mpi` feature"
        }
        _ => "start it with `torchrun --no-python`, or with mpirun and batchline's `mpi` feature",
    };
    let message = format!(
        "this job has {} ranks, {} of them on this machine, and no engine to reach the rest: \
         {advice}, or give the cluster a transport of your own",
        topology.world_size(),
        topology.local_size(),
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}
