use super::{Launch, Launcher, Topology, job};
use crate::{ErrorKind, Result};

/// Looks names up in `NAME=value NAME=value`, where the last wins.
fn env(variables: &str) -> impl Fn(&str) -> Option<String> {
    move |name| {
        let mut pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.rfind(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
    }
}

fn detect(variables: &str) -> Result<Launch> {
    Launch::detect(&env(variables))
}

fn found(variables: &str) -> (Launcher, [u32; 4], [Option<u32>; 2]) {
    let Launch { launcher, topology: t } = detect(variables).unwrap();
    let place = [t.rank(), t.world_size(), t.local_rank(), t.local_size()];
    (launcher, place, [t.node_rank(), t.node_count()])
}

fn job(variables: &str) -> Option<String> {
    job::identity(&detect(variables).unwrap(), &env(variables))
}

const TORCHRUN: &str = "RANK=4 WORLD_SIZE=5 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 GROUP_RANK=1 \
    GROUP_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none MASTER_ADDR=a MASTER_PORT=29500";
const SRUN: &str = "SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=7 SLURM_NTASKS=9 SLURM_LOCALID=0 \
    SLURM_NODEID=3 SLURM_STEP_NUM_NODES=4 SLURM_STEP_TASKS_PER_NODE=2(x3),1 SLURM_JOB_ID=8 \
    SLURM_STEP_ID=0";
const OPEN_MPI: &str = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 \
    OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_NODE_RANK=1 \
    PMIX_NAMESPACE=77";
const HYDRA: &str = "PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2";

#[test]
fn each_launcher_is_read_and_nothing_is_guessed() {
    assert_eq!(found(TORCHRUN), (Launcher::Torchrun, [4, 5, 1, 2], [Some(1), Some(2)]));
    assert_eq!(found(SRUN), (Launcher::Slurm, [3, 7, 0, 1], [Some(3), Some(4)]));
    assert_eq!(found(&format!("{SRUN} SLURM_NODEID=2 SLURM_LOCALID=1")).1, [3, 7, 1, 2]);
    assert_eq!(found(OPEN_MPI), (Launcher::OpenMpi, [2, 4, 1, 2], [None, None]));
    assert_eq!(found(&format!("{OPEN_MPI} OMPI_MCA_orte_num_nodes=2")).2, [None, Some(2)]);
    assert_eq!(found(HYDRA), (Launcher::Hydra, [2, 3, 1, 2], [None, None]));
    assert_eq!(
        found("RANK=1 WORLD_SIZE=2 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 BATCHLINE_JOB=x"),
        (Launcher::Batchline, [1, 2, 1, 2], [Some(0), Some(1)])
    );
    assert_eq!(found("RANK=1 WORLD_SIZE=2"), (Launcher::Variables, [1, 2, 0, 1], [None, None]));
}

#[test]
fn no_launcher_and_a_bare_batch_script_are_one_process() {
    let batch_script = "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_NTASKS=4";
    for variables in ["", "WORLD_SIZE=1", "SLURM_NTASKS=4", batch_script] {
        let alone = Launch { launcher: Launcher::None, topology: Topology::single() };
        assert_eq!(detect(variables).unwrap(), alone);
        assert_eq!(job(variables), None);
    }
}

#[test]
fn the_innermost_launcher_wins() {
    for inner in [TORCHRUN, OPEN_MPI, HYDRA] {
        assert_eq!(found(&format!("{SRUN} {inner}")), found(inner));
    }
    // srun's own PMI, and a script that copies Slurm's variables to torchrun's names.
    for extra in ["PMI_RANK=3 PMI_SIZE=7", "WORLD_SIZE=7", "RANK=3 WORLD_SIZE=7 LOCAL_RANK=0"] {
        assert_eq!(found(&format!("{SRUN} {extra}")), found(SRUN));
    }
}

#[test]
fn a_virtual_local_rank_is_seen_through() {
    let file = "TORCHELASTIC_ERROR_FILE=/tmp/none_x/attempt_0/1/error.json";
    assert_eq!(found(&format!("{TORCHRUN} LOCAL_RANK=0 {file}")), found(TORCHRUN));
    let no_file = "RANK=1 WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none";
    assert_eq!(found(no_file).1, [1, 2, 1, 2]);
}

#[test]
fn bad_variables_are_named() {
    for (base, change, named) in [
        (TORCHRUN, "RANK=four", "RANK=four"),
        (TORCHRUN, "RANK=-1", "RANK=-1"),
        (TORCHRUN, "RANK=5", "RANK=5, WORLD_SIZE=5"),
        (TORCHRUN, "WORLD_SIZE=0", "WORLD_SIZE=0"),
        (TORCHRUN, "LOCAL_RANK=2", "LOCAL_RANK=2, LOCAL_WORLD_SIZE=2"),
        (TORCHRUN, "LOCAL_WORLD_SIZE=6", "LOCAL_WORLD_SIZE=6"),
        (TORCHRUN, "LOCAL_WORLD_SIZE=5", "LOCAL_WORLD_SIZE=5"),
        (TORCHRUN, "GROUP_RANK=0 GROUP_WORLD_SIZE=1", "GROUP_WORLD_SIZE=1"),
        (TORCHRUN, "GROUP_WORLD_SIZE=5", "GROUP_WORLD_SIZE=5"),
        (SRUN, "SLURM_STEP_TASKS_PER_NODE=2(x3", "SLURM_STEP_TASKS_PER_NODE=2(x3"),
        (SRUN, "SLURM_STEP_TASKS_PER_NODE=2(x4)", "8 tasks on 4 machines"),
        (SRUN, "SLURM_STEP_TASKS_PER_NODE=9(x4294967295),9", "SLURM_STEP_TASKS_PER_NODE"),
        (SRUN, "SLURM_NODEID=4", "SLURM_NODEID=4"),
        (SRUN, "SLURM_LOCALID=1", "SLURM_LOCALID=1"),
        (SRUN, "RANK=0 WORLD_SIZE=7", "RANK=0, WORLD_SIZE=7, SLURM_PROCID=3"),
        ("", "RANK=0", "lacks WORLD_SIZE"),
        ("", "WORLD_SIZE=2", "lacks RANK"),
        ("", "RANK=0 WORLD_SIZE=2 LOCAL_RANK=0", "lacks LOCAL_WORLD_SIZE"),
        ("", "MPI_LOCALRANKID=0", "lacks PMI_RANK"),
    ] {
        let error = detect(&format!("{base} {change}")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(named), "{change}: {error}");
    }
}

#[test]
fn a_job_is_one_machine_of_one_launch() {
    let with = |base: &str, change: &str| job(&format!("{base} {change}")).unwrap();
    let file = |path: &str| with(TORCHRUN, &format!("TORCHELASTIC_ERROR_FILE={path}/error.json"));
    assert_eq!(with(TORCHRUN, ""), with(TORCHRUN, "RANK=3 LOCAL_RANK=0 LOCAL_WORLD_SIZE=3"));
    assert_eq!(file("/tmp/none_a/attempt_0/0"), file("/tmp/none_a/attempt_1/1"));
    assert_ne!(file("/tmp/none_a/attempt_0/1"), file("/tmp/none_b/attempt_0/1"));
    for (base, change) in [
        (TORCHRUN, "MASTER_PORT=29501"),
        (TORCHRUN, "GROUP_RANK=0"),
        (TORCHRUN, "BATCHLINE_JOB=mine"),
        (SRUN, "SLURM_STEP_ID=1"),
        (SRUN, "SLURM_NODEID=0"),
        (SRUN, "SLURM_RESTART_COUNT=1"),
        (OPEN_MPI, "PMIX_NAMESPACE=78"),
    ] {
        assert_ne!(with(base, ""), with(base, change), "{change}");
    }
}
