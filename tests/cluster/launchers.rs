//! Real launchers, each in a private network namespace. `.ci/steps/50-cluster.sh` installs them and
//! runs these tests; those of an MPI need a build against that MPI.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::worker::{Checkpoint, FATAL_STEP, Report, SAMPLES, read};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/scripts");

struct Run {
    folder: TempDir,
    succeeded: bool,
    output: String,
}

/// Runs a line of shell, in which `"$@"` is the program, where only loopback exists.
fn launch(line: &str, program: &[&str], task: &str) -> Run {
    let folder = TempDir::new().unwrap();
    let output = Command::new("timeout")
        .args(["--signal=KILL", "100", &format!("{SCRIPTS}/isolated.sh"), "bash", "-ec", line, "-"])
        .args(program)
        .env("PATH", format!("{SCRIPTS}:{}", std::env::var("PATH").unwrap()))
        .envs([("WORKER_FOLDER", folder.path()), ("TMPDIR", folder.path())])
        .env("WORKER_TASK", task)
        .envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")])
        // The machines are pretended, so they must not find each other's shared memory.
        .envs([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,tcp")])
        .envs([("OMPI_MCA_btl_tcp_if_include", "lo"), ("OMPI_MCA_oob_tcp_if_include", "lo")])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.code().is_some_and(|code| code != 137), "{line} hangs:\n{text}");
    Run { folder, succeeded: output.status.success(), output: text }
}

fn work(line: &str, task: &str) -> Run {
    let this = std::env::current_exe().unwrap();
    let program = [this.to_str().unwrap(), "--exact", "worker::main", "--ignored", "--nocapture"];
    launch(line, &program, task)
}

fn assert_one_epoch(mut samples: Vec<u64>) {
    samples.sort_unstable();
    assert_eq!(samples, (0..SAMPLES).collect::<Vec<_>>());
}

impl Run {
    fn reports(&self) -> Vec<Report> {
        assert!(self.succeeded, "{}", self.output);
        (0..).map_while(|rank| read(&self.folder.path().join(format!("rank-{rank}")))).collect()
    }

    fn assert_machine_0_timed_out(&self) {
        let marks = ["timed-out-0", "timed-out-1"].map(|name| self.folder.path().join(name));
        assert!(marks.iter().all(|mark| mark.exists()), "{}", self.output);
    }

    fn builds(&self) -> u64 {
        self.folder.path().join("builds").metadata().unwrap().len()
    }

    /// The ranks' samples are one epoch, and each machine built its list once. Returns the machine
    /// of each rank.
    fn assert_sound(&self, machines: u32) -> Vec<u32> {
        let reports = self.reports();
        assert_one_epoch(reports.iter().flat_map(|report| report.samples.clone()).collect());
        assert_eq!(self.builds(), u64::from(machines));
        assert!(reports.iter().all(|report| report.node_count == Some(machines)));
        reports.iter().map(|report| report.node_rank.unwrap()).collect()
    }
}

/// The example prints the same score under this launch line as it does alone.
fn assert_same_score(line: &str) {
    let binaries: PathBuf = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().into();
    let example = binaries.join(Path::new("examples/evaluate"));
    assert!(example.exists(), "build the `evaluate` example first, with the same features");
    let score = |line| {
        let run = launch(line, &[example.to_str().unwrap()], "");
        let scores: Vec<_> = run.output.lines().filter(|line| line.contains("accuracy")).collect();
        assert!(run.succeeded && scores.len() == 1, "{}", run.output);
        scores[0].to_owned()
    };
    assert_eq!(score(line), score(r#""$@""#));
}

mod torchrun {
    use super::*;

    #[test]
    #[ignore = "needs torchrun"]
    fn static_and_c10d_rendezvous_give_one_epoch() {
        for rendezvous in ["static", "c10d"] {
            let line = format!(r#"torchrun.sh {rendezvous} --no-python "$@""#);
            let run = work(&line, "everything, then a timeout");
            assert_eq!(run.assert_sound(2), [0, 0, 1, 1]);
            run.assert_machine_0_timed_out();
        }
    }

    #[test]
    #[ignore = "needs torchrun"]
    fn a_killed_worker_is_restarted_and_every_sample_is_seen_once() {
        for rendezvous in ["static", "c10d"] {
            let line = format!(r#"torchrun.sh {rendezvous} --max-restarts 3 --no-python "$@""#);
            let run = work(&line, "die once");
            let first_steps: Vec<_> = run.reports().iter().map(|rank| rank.first_step).collect();
            assert_eq!(first_steps, [FATAL_STEP; 4], "{}", run.output);
            let saved: Checkpoint = read(&run.folder.path().join("checkpoint")).unwrap();
            assert_one_epoch(saved.trained_on);
            assert_eq!(run.builds(), 4, "once a machine and attempt:\n{}", run.output);
        }
    }

    #[test]
    #[ignore = "needs torchrun"]
    fn the_example_scores_as_it_does_alone() {
        assert_same_score(r#"torchrun.sh static --no-python "$@""#);
    }
}

mod slurm {
    use super::*;

    #[test]
    #[ignore = "needs Slurm"]
    fn plain_srun_loads_and_says_how_to_get_an_engine() {
        let uneven = work(r#"slurm.sh srun -N3 -n7 -m block "$@""#, "no engine");
        assert_eq!(uneven.assert_sound(3), [0, 0, 0, 1, 1, 1, 2]);
        let cyclic = work(r#"slurm.sh srun -N2 -n5 -m cyclic "$@""#, "no engine");
        assert_eq!(cyclic.assert_sound(2), [0, 1, 0, 1, 0]);
    }

    #[test]
    #[ignore = "needs Slurm and torchrun"]
    fn a_batch_script_can_start_torchrun() {
        let line = r#"cat > "$TMPDIR/job" <<END
#!/bin/bash
#SBATCH --nodes 2 --ntasks-per-node 1 --output $TMPDIR/log
srun ${TORCHRUN:-torchrun} --nnodes \$SLURM_NNODES --nproc-per-node 2 --rdzv-backend c10d \
    --rdzv-endpoint \$(hostname):29400 --rdzv-id \$SLURM_JOB_ID --no-python $*
END
            trap 'cat "$TMPDIR/log"' EXIT
            slurm.sh sbatch --wait "$TMPDIR/job""#;
        assert_eq!(work(line, "everything").assert_sound(2), [0, 0, 1, 1]);
    }
}

/// `batchline launch` and `batchline doctor` under the other launchers.
#[cfg(feature = "cli")]
mod command_line {
    use super::*;

    const BATCHLINE: &str = env!("CARGO_BIN_EXE_batchline");

    /// What each `$DOCTOR NAME` of a script reported, as `NAME rank/world_size`, sorted.
    fn diagnose(script: &str) -> Vec<String> {
        let line = format!(
            r#"export DOCTOR=$TMPDIR/doctor
            echo '#!/bin/sh
            {BATCHLINE} doctor --json > "$(mktemp "$TMPDIR/report-$1.XXXXXX")"' > "$DOCTOR"
            chmod +x "$DOCTOR"
            slurm.sh bash -ec "$1""#
        );
        let run = launch(&line, &[script], "");
        assert!(run.succeeded, "{}", run.output);
        let files = run.folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
        let mut places = Vec::from_iter(files.filter_map(|file| {
            let name = file.file_stem()?.to_str()?.strip_prefix("report-")?;
            let report: serde_json::Value = read(&file)?;
            Some(format!("{name} {}/{}", report["rank"], report["world_size"]))
        }));
        places.sort_unstable();
        places
    }

    #[test]
    #[ignore = "needs Slurm"]
    fn what_is_typed_in_the_shell_of_srun_is_one_process() {
        let script = format!(
            r#"script -qec 'srun -n4 --mpi=pmi2 --pty bash --norc' /dev/null <<'END'
            $DOCTOR typed
            $DOCTOR background & wait
            x=$($DOCTOR substituted)
            {BATCHLINE} launch -n 2 -- $DOCTOR launched
            srun --overlap -n2 $DOCTOR step < /dev/null
            exit
END"#
        );
        let expected = "background 0/1, launched 0/2, launched 1/2, step 0/2, step 1/2, \
                        substituted 0/1, typed 0/1";
        assert_eq!(diagnose(&script).join(", "), expected);
    }

    #[test]
    #[ignore = "needs Slurm"]
    fn a_program_that_srun_gives_a_terminal_is_a_job() {
        // The last has a process group of its own, as a typed command has.
        for program in [
            &format!(
                r#"sh -c 'exec {BATCHLINE} doctor --json > $TMPDIR/report-job.$SLURM_PROCID'"#
            ),
            "$DOCTOR job",
            "sh -c 'timeout 50 $DOCTOR job; true'",
        ] {
            let script = format!(
                "cat > $TMPDIR/line <<'END'\nsrun -n4 --pty {program}\nEND\n\
                 script -qec \"sh $TMPDIR/line\" /dev/null"
            );
            assert_eq!(diagnose(&script), ["job 0/4", "job 1/4", "job 2/4", "job 3/4"]);
        }
    }

    #[test]
    #[ignore = "needs Slurm"]
    fn a_batch_script_that_a_step_submits_is_one_process() {
        let script = r#"srun -n2 sh -c '[ $SLURM_PROCID = 1 ] ||
            sbatch --wait -N1 -n3 -o /dev/null --wrap "$DOCTOR script; srun -n3 $DOCTOR step"'"#;
        assert_eq!(diagnose(script), ["script 0/1", "step 0/3", "step 1/3", "step 2/3"]);
    }

    #[test]
    #[ignore = "needs Slurm"]
    fn launch_under_srun_makes_one_job() {
        let under = |srun, ranks| {
            let line = format!(r#"slurm.sh srun {srun} {BATCHLINE} launch -n {ranks} -- "$@""#);
            work(&line, "no engine").assert_sound(2)
        };
        assert_eq!(under("-N2 -n2", 3), [0, 0, 0, 1, 1, 1]);
        assert_eq!(under("-N2 -n3 -m cyclic --mpi=pmi2", 2), [0, 0, 1, 1, 0, 0]);
    }

    #[test]
    #[ignore = "needs torchrun"]
    fn launch_under_torchrun_makes_one_cluster() {
        let line = format!(r#"torchrun.sh static --no-python {BATCHLINE} launch -n 2 -- "$@""#);
        assert_eq!(work(&line, "everything").assert_sound(2), [0, 0, 0, 0, 1, 1, 1, 1]);
    }

    /// Two machines, of which the first has two ranks that pass barriers together.
    fn assert_ranks_meet(launcher: &str, wrapper: &str) {
        let line = format!(r#"{launcher} sh -c '{wrapper}; "$@"; exit $?' - "$@""#);
        let run =
            launch(&line, &[BATCHLINE, "bench", "--workload=sync", "--samples=9", "--json"], "");
        assert!(run.succeeded, "{}", run.output);
        assert_eq!(run.output.matches(r#""local_size":2"#).count(), 2, "{}", run.output);
    }

    #[test]
    #[ignore = "needs Slurm"]
    fn ranks_meet_behind_a_wrapper_that_sets_torchrun_s_variables() {
        let wrapper = "export RANK=$SLURM_PROCID WORLD_SIZE=3 LOCAL_RANK=$SLURM_LOCALID \
                       LOCAL_WORLD_SIZE=$((2 - SLURM_NODEID))";
        assert_ranks_meet("slurm.sh srun -N2 -n3 -m cyclic", wrapper);
    }

    #[test]
    #[ignore = "needs MPICH"]
    fn hydra_s_port_mode_works_once_it_is_told_the_size() {
        let mpirun = "mpirun.mpich -pmi-port -launcher fork -hosts localhost:2,127.0.0.1:1 -n 3";
        let run = launch(&format!(r#"{mpirun} "$@""#), &[BATCHLINE, "doctor"], "");
        assert!(!run.succeeded && run.output.contains("set WORLD_SIZE"), "{}", run.output);
        assert_ranks_meet(mpirun, "export WORLD_SIZE=3");
    }
}

#[cfg(feature = "mpi")]
fn mpi_suite(two_by_two: &str) {
    for task in ["everything", "fork", "share single", "share multiple"] {
        assert_eq!(work(two_by_two, task).assert_sound(2), [0, 0, 1, 1], "{task}");
    }
    work(two_by_two, "time out").assert_machine_0_timed_out();
    let run = work(two_by_two, "fail");
    assert!(!run.succeeded && run.output.contains("machine 1 gives up"), "{}", run.output);
    assert_same_score(two_by_two);
}

#[cfg(feature = "mpi")]
mod open_mpi {
    use super::*;

    const MPIRUN: &str = "mpirun.openmpi --bind-to none --mca mpi_yield_when_idle 1 \
                          --mca plm_rsh_agent pretend-ssh.sh --mca plm_rsh_no_tree_spawn 1";

    #[test]
    #[ignore = "needs Open MPI"]
    fn two_machines() {
        mpi_suite(&format!(r#"{MPIRUN} --host m0:2,m1:2 "$@""#));
    }

    #[test]
    #[ignore = "needs Open MPI"]
    fn one_machine() {
        let run = work(&format!(r#"{MPIRUN} --oversubscribe -n 3 "$@""#), "everything");
        assert_eq!(run.assert_sound(1), [0, 0, 0]);
    }

    #[test]
    #[ignore = "needs Open MPI and Slurm"]
    fn under_srun() {
        let run = work(r#"slurm.sh srun --mpi=pmix -N2 -n5 -m cyclic "$@""#, "everything");
        assert_eq!(run.assert_sound(2), [0, 1, 0, 1, 0]);
    }
}

#[cfg(feature = "mpi")]
mod mpich {
    use super::*;

    #[test]
    #[ignore = "needs MPICH"]
    fn two_machines() {
        let mpirun = "mpirun.mpich -launcher fork -hosts";
        mpi_suite(&format!(r#"{mpirun} localhost:2,127.0.0.1:2 -n 4 "$@""#));
        let cyclic = work(&format!(r#"{mpirun} localhost:1,127.0.0.1:1 -n 3 "$@""#), "everything");
        assert_eq!(cyclic.assert_sound(2), [0, 1, 0]);
    }

    #[test]
    #[ignore = "needs MPICH and Slurm"]
    fn under_srun() {
        let run = work(r#"slurm.sh srun --mpi=pmi2 -N3 -n7 -m block "$@""#, "everything");
        assert_eq!(run.assert_sound(3), [0, 0, 0, 1, 1, 1, 2]);
    }
}
