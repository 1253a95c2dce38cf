use super::detect::{self, Found};
use super::slurm::Role;
use super::{Launcher, Topology, cpus, job};
use crate::{ErrorKind, Result};

/// Looks names up in `NAME=value NAME=value`, where the last wins.
fn env(variables: &str) -> impl Fn(&str) -> Option<String> {
    move |name| {
        let mut pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.rfind(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
    }
}

fn detect(variables: &str) -> Result<Found> {
    detect::detect(&env(variables), || Role::Task)
}

fn found(variables: &str) -> (Launcher, [u32; 4], [Option<u32>; 2]) {
    let Found { launcher, topology: t, .. } = detect(variables).unwrap();
    let place = [t.rank(), t.world_size(), t.local_rank(), t.local_size()];
    (launcher, place, [t.node_rank(), t.node_count()])
}

fn job(variables: &str) -> Option<String> {
    job::identity(&detect(variables).unwrap(), &env(variables), || Role::Task)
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
const HYDRA_PORT: &str = "PMI_ID=2 PMI_PORT=a:1 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2";
const DEEPSPEED: &str = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_SIZE=4 CROSS_RANK=1 CROSS_SIZE=2 \
    MASTER_ADDR=a MASTER_PORT=29500";
const PALS: &str = "PALS_RANKID=5 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=4 PALS_NODEID=1 PALS_APID=a \
    PMIX_RANK=5";
const CRAY_PMI: &str = "PMI_RANK=5 PMI_SIZE=8 PMI_LOCAL_RANK=1 PMI_LOCAL_SIZE=4 PALS_APID=a";
const MVAPICH: &str = "MV2_COMM_WORLD_RANK=5 MV2_COMM_WORLD_SIZE=8 MV2_COMM_WORLD_LOCAL_RANK=1 \
    MV2_COMM_WORLD_LOCAL_SIZE=4 PMI_ID=5";
const JSRUN: &str = "JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_SIZE=8 JSM_NAMESPACE_LOCAL_RANK=1 \
    JSM_NAMESPACE_LOCAL_SIZE=4 PMIX_NAMESPACE=1 PMIX_RANK=5";
const FLUX: &str =
    "FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8 FLUX_TASK_LOCAL_ID=1 FLUX_JOB_NNODES=2 FLUX_JOB_ID=f1";
const SAGEMAKER: &str = r#"SM_HOSTS=["algo-1","algo-2","algo-3"] SM_CURRENT_HOST=algo-2"#;
const KUBEFLOW: &str = "PET_NODE_RANK=1 PET_NNODES=3 PET_NPROC_PER_NODE=1";
const PYTORCH_JOB: &str = "RANK=1 WORLD_SIZE=12 PET_NODE_RANK=1 PET_NNODES=3 PET_NPROC_PER_NODE=4";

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
        let Found { launcher, topology, .. } = detect(variables).unwrap();
        assert_eq!((launcher, topology), (Launcher::None, Topology::single()));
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
        (PALS, "", "set WORLD_SIZE to the number"),
        (PALS, "PALS_RANKID=0 PALS_LOCAL_RANKID=0", "set WORLD_SIZE"),
        (HYDRA_PORT, "", "set WORLD_SIZE"),
        ("", "PMIX_RANK=1", "set WORLD_SIZE"),
        ("", "PMI_ID=1", "set WORLD_SIZE"),
        ("", "JSM_NAMESPACE_RANK=1", "lacks JSM_NAMESPACE_SIZE"),
        (FLUX, "FLUX_JOB_NNODES=3", "set LOCAL_WORLD_SIZE"),
        (FLUX, "FLUX_JOB_NNODES=0", "set LOCAL_WORLD_SIZE"),
        (FLUX, "FLUX_TASK_LOCAL_ID=4", "set LOCAL_WORLD_SIZE"),
        (CRAY_PMI, "RANK=0 WORLD_SIZE=8", "two places"),
        (DEEPSPEED, "LOCAL_SIZE=1", "LOCAL_RANK=1, LOCAL_SIZE=1"),
        (SAGEMAKER, "SM_CURRENT_HOST=algo-4", "not in the list"),
        (SAGEMAKER, "SM_HOSTS=algo-1", "not a JSON list"),
        (SAGEMAKER, "WORLD_SIZE=24", "set RANK"),
        (KUBEFLOW, "PET_NODE_RANK=3", "PET_NODE_RANK=3"),
        ("", "PET_NNODES=2", "set PET_NODE_RANK"),
        ("", "PET_NODE_RANK=1", "set PET_NNODES"),
        ("", "PET_NNODES=1:4", "set RANK and WORLD_SIZE"),
        (PYTORCH_JOB, "", "`batchline launch -n 4`"),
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
        (DEEPSPEED, "MASTER_PORT=29501"),
        (DEEPSPEED, "CROSS_RANK=0"),
        (CRAY_PMI, "PALS_APID=b"),
        (JSRUN, "PMIX_NAMESPACE=2"),
        (FLUX, "FLUX_JOB_ID=f2"),
        (&format!("{HYDRA_PORT} WORLD_SIZE=3"), "PMI_PORT=a:2"),
    ] {
        assert_ne!(with(base, ""), with(base, change), "{change}");
    }
}

#[test]
fn the_launchers_of_other_clusters_are_read() {
    use Launcher::*;
    let (fifth, unknown) = ([5, 8, 1, 4], [Option::None; 2]);
    let second_of_three = [Some(1), Some(3)];
    for (base, extra, expected) in [
        (DEEPSPEED, "", (DeepSpeed, fifth, [Some(1), Some(2)])),
        ("RANK=5 WORLD_SIZE=8", "LOCAL_RANK=1 LOCAL_SIZE=4", (DeepSpeed, fifth, unknown)),
        (PALS, "WORLD_SIZE=8", (Pals, fifth, [Some(1), Option::None])),
        (PALS, "RANK=5 WORLD_SIZE=8", (Pals, fifth, [Some(1), Option::None])),
        (CRAY_PMI, "PALS_RANKID=5", (Pals, fifth, unknown)),
        (CRAY_PMI, "", (Variables, fifth, unknown)),
        (MVAPICH, "", (Mvapich, fifth, unknown)),
        (JSRUN, "", (Jsrun, fifth, unknown)),
        (FLUX, "", (Flux, fifth, [Option::None, Some(2)])),
        (FLUX, "LOCAL_WORLD_SIZE=3", (Flux, [5, 8, 1, 3], [Option::None, Some(2)])),
        (HYDRA_PORT, "WORLD_SIZE=3", (Hydra, [2, 3, 1, 2], unknown)),
        ("PMIX_RANK=5", "WORLD_SIZE=8", (Pmix, [5, 8, 0, 1], unknown)),
        ("PMI_RANK=5", "PMI_SIZE=8", (Variables, [5, 8, 0, 1], unknown)),
        (SAGEMAKER, "", (SageMaker, [1, 3, 0, 1], second_of_three)),
        (KUBEFLOW, "", (Kubeflow, [1, 3, 0, 1], second_of_three)),
        (
            KUBEFLOW,
            "PET_NNODES=3:3 PET_NPROC_PER_NODE=auto",
            (Kubeflow, [1, 3, 0, 1], second_of_three),
        ),
        (KUBEFLOW, "RANK=1 WORLD_SIZE=3", (Variables, [1, 3, 0, 1], unknown)),
        (PYTORCH_JOB, "WORLD_SIZE=3", (Variables, [1, 3, 0, 1], unknown)),
    ] {
        assert_eq!(found(&format!("{base} {extra}")), expected, "{base} {extra}");
    }
}

#[test]
fn variables_that_another_launcher_leaves_or_imitates_change_nothing() {
    let cray = "PALS_RANKID=3 PALS_LOCAL_RANKID=0 PALS_APID=a PMI_RANK=3 PMI_SIZE=7 PMIX_RANK=3";
    for (outer, inner) in [
        (cray, SRUN),
        (CRAY_PMI, FLUX),
        (SRUN, FLUX),
        (SRUN, MVAPICH),
        (SRUN, DEEPSPEED),
        (JSRUN, OPEN_MPI),
        (PALS, TORCHRUN),
        (SAGEMAKER, OPEN_MPI),
        (SAGEMAKER, TORCHRUN),
        (PYTORCH_JOB, TORCHRUN),
        (SAGEMAKER, "RANK=5 WORLD_SIZE=8"),
        (PALS, "RANK=0 WORLD_SIZE=1"),
        (JSRUN, "RANK=0 WORLD_SIZE=1"),
    ] {
        assert_eq!(found(&format!("{outer} {inner}")), found(inner), "{inner} in {outer}");
    }
}

#[test]
fn an_assumption_is_a_warning() {
    for (base, change, world_size, words) in [
        (FLUX, "", 8, "taken to have 4 ranks"),
        (KUBEFLOW, "PET_NPROC_PER_NODE=8", 3, "each pod is one rank"),
        (JSRUN, "RANK=0 WORLD_SIZE=1", 1, "in place of the variables of jsrun"),
        ("", "PMIX_RANK=0", 1, "PMIX_RANK=0 and no WORLD_SIZE"),
        ("", "PALS_RANKID=0 PALS_LOCAL_SIZE=1", 1, "no WORLD_SIZE"),
        ("", "LOCAL_RANK=1", 1, "though LOCAL_RANK=1"),
        ("", "SLURM_NTASKS=4", 1, "start it with srun"),
    ] {
        let found = detect(&format!("{base} {change}")).unwrap();
        assert_eq!(found.topology.world_size(), world_size, "{found:?}");
        assert!(found.warnings.concat().contains(words), "{found:?}");
    }
    for variables in ["", TORCHRUN, SRUN, OPEN_MPI, HYDRA, DEEPSPEED, CRAY_PMI, KUBEFLOW] {
        assert_eq!(detect(variables).unwrap().warnings, [""; 0]);
    }
}

#[test]
fn what_only_inherits_a_step_s_variables_is_one_process() {
    let first = format!("{SRUN} SLURM_PROCID=0 SLURM_NODEID=0 PMI_RANK=0 PMI_SIZE=7 PMIX_RANK=0");
    let size = |variables: &str, role: fn() -> Role| {
        detect::detect(&env(variables), role).unwrap().topology.world_size()
    };
    assert_eq!(size(&first, || Role::Task), 7);
    assert_eq!(size(&first, || Role::Interactive), 1);
    assert_eq!(size(&first, || Role::Batch), 1);
    assert_eq!(size(&format!("{first} SLURM_STEP_ID=-5"), || Role::Task), 1);
    assert_eq!(size(&format!("{first} RANK=1 WORLD_SIZE=2"), || Role::Interactive), 2);
    assert_eq!(size(SRUN, || Role::Interactive), 7, "only task 0 has the terminal");
}

#[test]
fn a_wrapper_that_renames_the_numbers_keeps_its_launcher_s_job() {
    let wrapped = |change: &str| {
        job(&format!("{SRUN} RANK=3 WORLD_SIZE=7 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 {change}"))
    };
    assert_ne!(wrapped(""), wrapped("SLURM_STEP_ID=1"));
    assert_ne!(wrapped("MASTER_PORT=1"), wrapped("MASTER_PORT=2"));
    // These ranks are some other starter's, of which one step may run several.
    assert_eq!(wrapped("WORLD_SIZE=9"), wrapped("WORLD_SIZE=9 SLURM_STEP_ID=1"));
}

#[test]
fn cpus_are_counted_up_to_the_launcher_and_no_further() {
    // For each ancestor that counts, how many of the machine's ranks are beneath it.
    let beneath = |local_ranks, own: &str, ancestors: &[&str]| {
        let ancestors = ancestors.iter().map(|variables| {
            let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
            (16, pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
        });
        let allotments = cpus::allotments(local_ranks, ancestors, &env(own), || Role::Task);
        Vec::from_iter(allotments.iter().map(|allotment| allotment.ranks))
    };
    let one_of_two = &format!("{SRUN} SLURM_NODEID=2");
    assert_eq!(beneath(2, "", &["", ""]), [2]);
    assert_eq!(beneath(2, "", &[OPEN_MPI, OPEN_MPI, "", ""]), [1, 1, 2], "two wrappers");
    assert_eq!(beneath(2, "", &[TORCHRUN, SRUN, ""]), [1, 2], "torchrun is a machine's one task");
    assert_eq!(beneath(6, "", &[one_of_two, "", ""]), [3, 6], "two launchers on a machine");
    assert_eq!(beneath(3, "", &[one_of_two, "", ""]), [3], "a job of its own");
    assert_eq!(beneath(4, "WORLD_SIZE=8", &[PALS, "", ""]), [1, 4], "the wrapper sets the size");
}

/// Runs itself again as a rank that is bound to one CPU, behind a wrapper that does not `exec`.
#[test]
#[cfg(target_os = "linux")]
fn the_launcher_s_cpus_are_found_behind_a_real_wrapper() {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    use crate::sys::cpus::Allotment;

    if let Ok(all) = std::env::var("LAUNCHER_CPUS") {
        let found = cpus::allotments(2, cpus::ancestors(), &|_| None, || Role::Task);
        let launcher = Allotment { cpus: all.parse().unwrap(), ranks: 2 };
        return assert_eq!(found, [Allotment { cpus: 1, ranks: 1 }, launcher]);
    }
    let mut wrapper = std::process::Command::new("sh");
    wrapper.args(["-c", r#""$@"; exit $?"#, "-"]).arg(std::env::current_exe().unwrap());
    wrapper.arg("found_behind_a_real_wrapper");
    wrapper.envs(OPEN_MPI.split_whitespace().filter_map(|pair| pair.split_once('=')));
    wrapper.env("LAUNCHER_CPUS", sched_getaffinity(None).unwrap().count().to_string());
    let bound = std::thread::spawn(move || {
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).unwrap();
        wrapper.output().unwrap()
    });
    let output = bound.join().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed; 0 failed"), "{output:?}");
}
