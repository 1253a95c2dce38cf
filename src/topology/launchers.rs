//! The launchers, and the variables of those that start a job's processes across machines.

use super::reader::Env;

/// What started this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launcher {
    None,
    Batchline,
    Torchrun,
    DeepSpeed,
    /// Something unknown that set torchrun's or PMI's variables.
    Variables,
    OpenMpi,
    Hydra,
    Mvapich,
    Jsrun,
    Flux,
    Slurm,
    Pals,
    /// Something unknown that gives MPI a rank, and tells the size only when MPI asks.
    Pmix,
    SageMaker,
    Kubeflow,
}

impl Launcher {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Batchline => "batchline",
            Self::Torchrun => "torchrun",
            Self::DeepSpeed => "deepspeed",
            Self::Variables => "variables",
            Self::OpenMpi => "openmpi",
            Self::Hydra => "hydra",
            Self::Mvapich => "mvapich",
            Self::Jsrun => "jsrun",
            Self::Flux => "flux",
            Self::Slurm => "slurm",
            Self::Pals => "pals",
            Self::Pmix => "pmix",
            Self::SageMaker => "sagemaker",
            Self::Kubeflow => "kubeflow",
        }
    }

    /// Whether it always prepares its processes for MPI.
    pub(crate) fn starts_mpi(self) -> bool {
        use Launcher::*;
        matches!(self, OpenMpi | Hydra | Mvapich | Jsrun | Pals | Pmix)
    }
}

/// Names of variables, of which the first that is set counts.
type Names = &'static [&'static str];

/// Where one launcher puts each number. `WORLD_SIZE` and `LOCAL_WORLD_SIZE` stand where it may
/// leave one out, for the user to fill in.
pub(super) struct Row {
    pub(super) launcher: Launcher,
    /// Any of these shows that the launcher started this process.
    pub(super) signs: Names,
    pub(super) rank: Names,
    pub(super) size: Names,
    pub(super) local_rank: Names,
    pub(super) local_size: Names,
    pub(super) node_rank: Names,
    pub(super) node_count: Names,
    /// Together these name the job.
    pub(super) job: Names,
}

const BLANK: Row = Row {
    launcher: Launcher::Variables,
    signs: &[],
    rank: &[],
    size: &[],
    local_rank: &[],
    local_size: &[],
    node_rank: &[],
    node_count: &[],
    job: &[],
};

/// Launchers nest, and the outer one's variables then describe the inner launcher rather than the
/// rank. So the ones that run inside others come first. Last are the variables that several set:
/// on Cray systems Slurm and Flux imitate PALS, and nearly all speak PMI.
const TABLE: &[Row] = &[
    Row {
        launcher: Launcher::OpenMpi,
        signs: &["OMPI_COMM_WORLD_RANK"],
        rank: &["OMPI_COMM_WORLD_RANK"],
        size: &["OMPI_COMM_WORLD_SIZE"],
        local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        local_size: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
        // `OMPI_COMM_WORLD_NODE_RANK` is not the machine's number. Only version 4 has the count.
        node_rank: &[],
        node_count: &["OMPI_MCA_orte_num_nodes"],
        job: &["PMIX_NAMESPACE"],
    },
    Row {
        launcher: Launcher::Hydra,
        signs: &["MPI_LOCALRANKID"],
        // With `-pmi-port` there is `PMI_ID`, no size, and a port for each machine's proxy.
        rank: &["PMI_RANK", "PMI_ID"],
        size: &["PMI_SIZE", "WORLD_SIZE"],
        local_rank: &["MPI_LOCALRANKID"],
        local_size: &["MPI_LOCALNRANKS"],
        job: &["PMI_PORT"],
        ..BLANK
    },
    Row {
        launcher: Launcher::Mvapich,
        signs: &["MV2_COMM_WORLD_RANK"],
        rank: &["MV2_COMM_WORLD_RANK"],
        size: &["MV2_COMM_WORLD_SIZE"],
        local_rank: &["MV2_COMM_WORLD_LOCAL_RANK"],
        local_size: &["MV2_COMM_WORLD_LOCAL_SIZE"],
        ..BLANK
    },
    Row {
        launcher: Launcher::Jsrun,
        signs: &["JSM_NAMESPACE_RANK"],
        rank: &["JSM_NAMESPACE_RANK"],
        size: &["JSM_NAMESPACE_SIZE"],
        local_rank: &["JSM_NAMESPACE_LOCAL_RANK"],
        local_size: &["JSM_NAMESPACE_LOCAL_SIZE"],
        job: &["PMIX_NAMESPACE"],
        ..BLANK
    },
    Row {
        launcher: Launcher::Flux,
        signs: &["FLUX_TASK_RANK"],
        rank: &["FLUX_TASK_RANK"],
        size: &["FLUX_JOB_SIZE"],
        local_rank: &["FLUX_TASK_LOCAL_ID"],
        local_size: &["LOCAL_WORLD_SIZE"],
        node_rank: &[],
        node_count: &["FLUX_JOB_NNODES"],
        // An id is unique only within one instance of Flux.
        job: &["FLUX_JOB_ID", "FLUX_URI"],
    },
    Row {
        launcher: Launcher::Slurm,
        // A batch script has the other variables too, but is one process.
        signs: &["SLURM_STEP_NUM_TASKS"],
        rank: &["SLURM_PROCID"],
        size: &["SLURM_STEP_NUM_TASKS"],
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"],
        // The rest is in a layout.
        ..BLANK
    },
    Row {
        launcher: Launcher::Pals,
        signs: &["PALS_RANKID"],
        rank: &["PALS_RANKID"],
        size: &["PMI_SIZE", "WORLD_SIZE"],
        local_rank: &["PALS_LOCAL_RANKID", "PMI_LOCAL_RANK"],
        local_size: &["PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE", "LOCAL_WORLD_SIZE"],
        node_rank: &["PALS_NODEID"],
        node_count: &[],
        job: &["PALS_APID"],
    },
    Row {
        signs: &["PMI_RANK"],
        rank: &["PMI_RANK"],
        size: &["PMI_SIZE"],
        local_rank: &["PMI_LOCAL_RANK"],
        local_size: &["PMI_LOCAL_SIZE", "LOCAL_WORLD_SIZE"],
        job: &["PALS_APID"],
        ..BLANK
    },
    Row {
        launcher: Launcher::Pmix,
        signs: &["PMIX_RANK", "PMI_ID"],
        rank: &["PMIX_RANK", "PMI_ID"],
        size: &["PMI_SIZE", "WORLD_SIZE"],
        local_rank: &["LOCAL_RANK"],
        local_size: &["LOCAL_WORLD_SIZE"],
        job: &["PMIX_NAMESPACE"],
        ..BLANK
    },
];

/// The innermost launcher of the table that has left a sign.
pub(super) fn find(env: Env) -> Option<&'static Row> {
    TABLE.iter().find(|row| row.signs.iter().any(|name| env(name).is_some()))
}
