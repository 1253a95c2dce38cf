//! How this process was started.

use super::detect::{Found, detect, detect_around};
use super::job;
use super::launchers::Launcher;
use super::place::Topology;
use super::reader::process_env;
use super::slurm::own_role;
use crate::Result;

/// What started this process, the place that it got, and what had to be assumed.
///
/// A trainer needs only [`Topology::from_env`]. This is for tools that report on a job, as
/// `batchline doctor` does, or that start ranks of their own.
///
/// ```
/// let launch = batchline::Launch::from_env()?;
/// println!("rank {} under {}", launch.topology().rank(), launch.launcher());
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Launch(Found);

impl Launch {
    /// Reads the environment. It fails where [`Topology::from_env`] does.
    pub fn from_env() -> Result<Self> {
        detect(&process_env, own_role).map(Self)
    }

    /// [`from_env`](Self::from_env), for a process that is about to start `ranks` ranks: its place
    /// among the processes that do the same. It also accepts a `WORLD_SIZE` that cannot be theirs
    /// but is that of all their ranks, as under Kubeflow.
    pub fn for_starting(ranks: u32) -> Result<Self> {
        detect_around(&process_env, own_role, ranks).map(Self)
    }

    /// The launcher's name in lower case, such as `"torchrun"` or `"slurm"`, or `"none"`.
    pub fn launcher(&self) -> &str {
        self.0.launcher.name()
    }

    pub(crate) fn kind(&self) -> Launcher {
        self.0.launcher
    }

    /// This process's place.
    pub fn topology(&self) -> Topology {
        self.0.topology
    }

    /// Text that the ranks of this job on this machine have in common, and no other processes that
    /// run at the same time. Its form may change between releases.
    pub fn job(&self) -> Option<String> {
        job::identity(&self.0, &process_env, own_role)
    }

    /// A sentence for each thing that had to be assumed, or that the user may not expect.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// The bytes of memory that the machine has available now, or the limit of this process's
    /// control group if that is less. Only Linux tells.
    pub fn available_memory(&self) -> Option<u64> {
        crate::sys::memory::available_memory()
    }
}

impl Topology {
    /// What the launcher's environment says, or [`single`](Self::single) without one.
    ///
    /// It knows `batchline launch`, torchrun, DeepSpeed, Slurm's `srun`, Open MPI, MPICH, MVAPICH,
    /// PALS, jsrun, Flux, SageMaker and Kubeflow, and `RANK` and `WORLD_SIZE` set by hand.
    /// Variables that do not parse, that contradict each other, or that show several ranks but not
    /// which one this is, give an error that names them.
    pub fn from_env() -> Result<Self> {
        let launch = Launch::from_env()?;
        launch.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(launch.topology())
    }
}
