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
