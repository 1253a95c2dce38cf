//! `batchline launch`, with shell scripts as ranks.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use batchline::list::{Codec, ListWriter};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::watchdog;

const BATCHLINE: &str = env!("CARGO_BIN_EXE_batchline");

fn launch(flags: &str, script: &str) -> Command {
    let mut command = Command::new(BATCHLINE);
    command.arg("launch").args(flags.split(' ')).args(["--", "sh", "-c", script]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn sorted_lines(text: &[u8]) -> Vec<&str> {
    let mut lines: Vec<_> = str::from_utf8(text).unwrap().lines().collect();
    lines.sort_unstable();
    lines
}

/// A launcher whose ranks have each printed one line.
struct Running(Child, BufReader<ChildStdout>);

impl Running {
    fn new(mut command: Command, ranks: usize) -> Self {
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut running = Self(child, output);
        assert_eq!(running.lines(ranks), vec!["ready"; ranks]);
        running
    }

    fn lines(&mut self, count: usize) -> Vec<String> {
        (&mut self.1).lines().take(count).map(Result::unwrap).collect()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Every descendant holds stdout, so its end shows that none is left.
    fn finish(mut self) -> Output {
        let mut stdout = Vec::new();
        self.1.read_to_end(&mut stdout).unwrap();
        Output { stdout, ..self.0.wait_with_output().unwrap() }
    }
}

#[track_caller]
fn assert_fails(output: &Output, cause: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && stderr.contains(cause), "{output:?}");
}

#[test]
fn each_rank_is_told_its_place_and_each_launch_is_a_new_job() {
    let _watchdog = watchdog();
    let script = "echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $GROUP_RANK";
    let output = launch("-n 3", script).env("RANK", "9").output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert_eq!(sorted_lines(&output.stdout), ["0 3 0 3 0", "1 3 1 3 0", "2 3 2 3 0"]);

    let [one, other] = [(); 2].map(|()| launch("-n 2", "echo $BATCHLINE_JOB").output().unwrap());
    let (one, other) = (sorted_lines(&one.stdout), sorted_lines(&other.stdout));
    assert!(one[0] == one[1] && one[0] != other[0]);
}

#[test]
fn one_failure_stops_the_rest_even_if_they_resist() {
    let _watchdog = watchdog();
    for (failure, cause) in
        [("exit 7", "exited with code 7"), ("kill -9 $$", "was killed by SIGKILL")]
    {
        let script = format!(
            "case $RANK in
               0) echo ready; read go; {failure};;
               1) trap 'echo asked; exit' TERM; sleep 500 & echo ready; wait;;
               2) trap '' TERM; sleep 500 & echo ready; wait;;
             esac"
        );
        let mut running = Running::new(launch("-n 3 --grace 1", &script), 3);
        drop(running.0.stdin.take());
        let output = running.finish();
        assert_fails(&output, &format!("rank 0 {cause}"));
        assert_eq!(output.stdout, b"asked\n");
    }
}

#[test]
fn signals_reach_every_rank() {
    let _watchdog = watchdog();
    let script = "trap 'echo poked' USR1; trap 'echo saved; exit 0' TERM
        (trap '' USR1; echo ready; exec sleep 500) &
        while :; do wait; done";
    let mut running = Running::new(launch("-n 2", script), 2);
    running.signal(Signal::USR1);
    assert_eq!(running.lines(2), ["poked", "poked"]);
    running.signal(Signal::TERM);
    let output = running.finish();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(output.stdout, b"saved\nsaved\n");

    let running = Running::new(launch("-n 2", "echo ready; exec sleep 500"), 2);
    running.signal(Signal::INT);
    assert_fails(&running.finish(), "stopped by SIGINT");
}

#[test]
fn a_killed_launcher_takes_every_descendant_with_it() {
    let _watchdog = watchdog();
    let script = "trap '' TERM HUP; sleep 500 & echo ready; wait";
    let running = Running::new(launch("-n 2", script), 2);
    running.signal(Signal::KILL);
    assert_eq!(running.finish().status.code(), None);
}

#[test]
fn what_a_rank_leaves_running_ends_with_the_job() {
    let _watchdog = watchdog();
    let output = launch("-n 2", "sleep 500 & setsid sh -c 'sleep 500 &'").output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_bad_command_line_says_why() {
    let _watchdog = watchdog();
    let run = |line: &str| Command::new(BATCHLINE).args(line.split(' ')).output().unwrap();
    assert_fails(&run("launch -n 2 -- ./no-such-program"), "cannot start ./no-such-program");
    for usage in ["launch -n 0 -- true", "launch -n 2", "launch -- true"] {
        assert_eq!(run(usage).status.code(), Some(2));
    }
}

/// Each rank's JSON report, in rank order.
fn bench(ranks: &str, flags: &str) -> Vec<serde_json::Value> {
    let mut command = Command::new(BATCHLINE);
    command.args(["launch", "-n", ranks, "--", BATCHLINE, "bench", "--json"]);
    let output = command.args(flags.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let reports = sorted_lines(&output.stdout).into_iter().map(|line| line.parse().unwrap());
    let reports: Vec<serde_json::Value> = reports.collect();
    assert!(reports.iter().map(|report| &report["rank"]).eq(0..ranks.parse::<u32>().unwrap()));
    reports
}

#[test]
fn every_rank_of_the_sync_workload_passes_the_same_barriers() {
    let _watchdog = watchdog();
    for report in bench("3", "--workload sync --samples 500") {
        assert_eq!(report["samples"], 500);
        assert!(report["barrier_ns"].as_f64().unwrap() > 0.0);
        assert!(report["async_barrier_ns"].as_f64().unwrap() > 0.0);
    }
    let timed = bench("2", "--workload sync --seconds 0.05 --warm-up 0.01 --step-ms 1");
    assert_eq!(timed[0]["samples"], timed[1]["samples"]);
}

#[test]
fn ranks_of_a_bench_each_stream_their_own_part_of_one_list() {
    let _watchdog = watchdog();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("numbers.bl");
    let mut list = ListWriter::create(&path, Codec::default()).unwrap();
    (0..1000).for_each(|id| list.push(&BTreeMap::from([("id", id)])).unwrap());
    list.finish().unwrap();
    let flags = format!("{} --samples 400 --batch-size 10 --checksum", path.display());
    let [one, again] = [(); 2].map(|()| {
        bench("2", &flags).iter().map(|report| report["checksum"].to_string()).collect::<Vec<_>>()
    });
    assert!(one == again && one[0] != one[1], "{one:?} {again:?}");
}

/// Sets `NAME=value NAME=value`.
fn under(variables: &str, mut command: Command) -> Command {
    command.envs(variables.split_whitespace().filter_map(|pair| pair.split_once('=')));
    command
}

const SECOND_OF_TWO_MACHINES: &str = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_LOCALID=0 \
    SLURM_NODEID=1 SLURM_STEP_TASKS_PER_NODE=1(x2)";

#[test]
fn ranks_are_numbered_within_the_job_around_the_launcher() {
    let _watchdog = watchdog();
    let script = "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE \
                  $GROUP_RANK/$GROUP_WORLD_SIZE $PMIX_RANK";
    let places = |variables: &str, flags| {
        let output = under(variables, launch(flags, script)).output().unwrap();
        assert!(output.status.success(), "{variables}: {output:?}");
        sorted_lines(&output.stdout).join(", ")
    };
    for variables in [
        SECOND_OF_TWO_MACHINES,
        &format!("{SECOND_OF_TWO_MACHINES} WORLD_SIZE=6 PMIX_RANK=1"),
        "RANK=1 WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 GROUP_RANK=1 GROUP_WORLD_SIZE=2",
        "PET_NODE_RANK=1 PET_NNODES=2 PET_NPROC_PER_NODE=3",
        "PET_NODE_RANK=1 PET_NNODES=2 PET_NPROC_PER_NODE=3 RANK=1 WORLD_SIZE=6",
        r#"SM_HOSTS=["a","b"] SM_CURRENT_HOST=b"#,
    ] {
        assert_eq!(places(variables, "-n 3"), "3/6 0/3 1/2, 4/6 1/3 1/2, 5/6 2/3 1/2");
    }
    let last_of_two_by_two =
        "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2 GROUP_RANK=0";
    assert_eq!(places(last_of_two_by_two, "-n 2"), "6/8 2/4 /, 7/8 3/4 /");

    let alone = "0/2 0/2 0/1, 1/2 1/2 0/1";
    assert_eq!(places(SECOND_OF_TWO_MACHINES, "-n 2 --standalone"), alone);
    assert_eq!(places("WORLD_SIZE=2", "-n 2"), alone);
    assert_eq!(places("WORLD_SIZE=4", "-n 2 --standalone"), alone);
}

#[test]
fn a_job_around_the_launcher_that_it_cannot_join_is_an_error() {
    let _watchdog = watchdog();
    for (variables, cause) in [
        ("WORLD_SIZE=4", "set RANK"),
        ("PALS_RANKID=1", "--standalone"),
        ("PET_NODE_RANK=1 PET_NNODES=2 PET_NPROC_PER_NODE=3 RANK=1 WORLD_SIZE=6", "launch -n 3"),
        ("RANK=1 WORLD_SIZE=4000000000", "too many"),
    ] {
        assert_fails(&under(variables, launch("-n 2", "true")).output().unwrap(), cause);
    }
}

#[test]
fn the_ranks_of_two_launchers_on_one_machine_meet() {
    let _watchdog = watchdog();
    let script = format!(
        "exec {BATCHLINE} launch -n 2 -- {BATCHLINE} bench --workload sync --samples 10 --json"
    );
    let output = launch("-n 2", &script).output().unwrap();
    let reports = sorted_lines(&output.stdout).into_iter().map(|line| line.parse().unwrap());
    let sizes = reports.map(|report: serde_json::Value| report["local_size"].clone());
    assert!(sizes.eq([4; 4]), "{output:?}");
}

/// MVAPICH names no job, and the ranks have a parent each.
#[test]
fn ranks_behind_wrappers_meet_by_the_process_that_started_them() {
    let _watchdog = watchdog();
    let ranks = ["0", "1"].map(|rank| {
        let mut wrapper = Command::new("sh");
        wrapper.args([
            "-c",
            r#""$0" bench --workload sync --samples 10 --json; exit $?"#,
            BATCHLINE,
        ]);
        wrapper.envs(["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK"].map(|name| (name, rank)));
        wrapper.envs(["MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"].map(|name| (name, "2")));
        wrapper.stdout(Stdio::piped()).spawn().unwrap()
    });
    for rank in ranks {
        let output = rank.wait_with_output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["local_size"], 2);
    }
}

/// Runs `doctor` after a line of shell.
fn doctor(variables: &str, first: &str, flags: &str) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{first}\nexec {BATCHLINE} doctor {flags}")]);
    under(variables, shell).output().unwrap()
}

#[test]
fn the_doctor_says_what_a_loader_would_do() {
    let _watchdog = watchdog();
    let report = |variables, first| -> serde_json::Value {
        serde_json::from_slice(&doctor(variables, first, "--json").stdout).unwrap()
    };
    let (alone, task) = (report("", ""), report(SECOND_OF_TWO_MACHINES, ""));
    let keys = ["launcher", "rank", "world_size", "local_rank", "local_size", "node_count"];
    let values = |report: &serde_json::Value| keys.map(|key| report[key].to_string()).join(" ");
    assert_eq!([values(&alone), values(&task)], [r#""none" 0 1 0 1 1"#, r#""slurm" 1 2 0 1 2"#]);
    assert_eq!(alone["workers"], bench("1", "--workload items --samples 10")[0]["workers"]);
    assert!(alone["available_memory_bytes"].as_u64().unwrap() > 0);

    let cramped = report("SLURM_NTASKS=4", "ulimit -n 32; ulimit -v 1000000000");
    assert_eq!(cramped["limits"]["open_files"], 32);
    for words in ["SLURM_NTASKS=4", "ulimit -n", "ulimit -v"] {
        assert!(cramped["warnings"].to_string().contains(words), "{cramped}");
    }
    let text = String::from_utf8(doctor("SLURM_NTASKS=4", "", "").stdout).unwrap();
    assert!(text.starts_with("rank 0 of 1\n") && text.contains("warning: this is one"), "{text}");
    assert_fails(&doctor("PALS_RANKID=1", "", "--json"), "set WORLD_SIZE");
}
