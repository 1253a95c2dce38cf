//! Starting and steering puppet ranks.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::puppet::MARK;

/// A job's identity. Its ranks start one by one.
pub struct Job(String);

impl Job {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(format!("test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn rank(&self, rank: u32, size: u32) -> Rank {
        self.rank_under(&[], rank, size)
    }

    /// `wrapper` is a command that ends by executing its last arguments.
    pub fn rank_under(&self, wrapper: &[&str], rank: u32, size: u32) -> Rank {
        let mut command = Command::new("env");
        command.args(wrapper).arg(std::env::current_exe().unwrap());
        command.args(["puppet::rank", "--exact", "--ignored", "--nocapture"]);
        command.env("BATCHLINE_PUPPET", "1").env("BATCHLINE_JOB", &self.0);
        command.envs(["RANK", "LOCAL_RANK"].map(|name| (name, rank.to_string())));
        command.envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, size.to_string())));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        Rank { child, input, output: BufReader::new(output) }
    }

    pub fn ranks(&self, size: u32) -> Vec<Rank> {
        (0..size).map(|rank| self.rank(rank, size)).collect()
    }

    pub fn joined(&self, size: u32) -> Vec<Rank> {
        let mut ranks = self.ranks(size);
        all(&mut ranks, "join");
        ranks
    }
}

pub fn begin(ranks: &mut [Rank], command: &str) {
    ranks.iter_mut().for_each(|rank| rank.begin(command));
}

/// Has every rank carry out `command`, and gives their replies.
#[track_caller]
pub fn all(ranks: &mut [Rank], command: &str) -> Vec<String> {
    begin(ranks, command);
    ranks.iter_mut().map(Rank::reply).collect::<Result<_, _>>().unwrap()
}

/// Every rank's command fails with all of `words`, as soon as the documentation promises.
#[track_caller]
pub fn all_fail(ranks: &mut [Rank], words: &[&str]) {
    let start = Instant::now();
    for rank in ranks {
        let error = rank.reply().unwrap_err();
        assert!(words.iter().all(|word| error.contains(word)), "{words:?} in: {error}");
    }
    assert!(start.elapsed() < Duration::from_secs(2), "told after {:?}", start.elapsed());
}

/// Whether a test that needs `privilege` can run. With `BATCHLINE_REQUIRE_ROOT` it must.
pub fn privileged(privilege: &str, held: bool) -> bool {
    let required = std::env::var_os("BATCHLINE_REQUIRE_ROOT").is_some();
    assert!(held || !required, "this test needs {privilege}");
    if !held {
        eprintln!("skipped: this test needs {privilege}");
    }
    held
}

pub const BECOME_NOBODY: &str = "become 65534";

pub fn can_change_user() -> bool {
    use std::os::unix::process::CommandExt;
    let root = rustix::process::geteuid().is_root();
    root && Command::new("true").uid(65534).status().is_ok()
}

/// A child process, which is killed on drop.
pub struct Rank {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Rank {
    pub fn begin(&mut self, command: &str) {
        writeln!(self.input, "{command}").unwrap();
        assert_eq!(self.line(), "started");
    }

    /// Returns once the rank is asleep inside the command.
    pub fn enter(&mut self, command: &str) {
        self.begin(command);
        self.until_every_thread_is('S');
    }

    pub fn reply(&mut self) -> Result<String, String> {
        let line = self.line();
        line.strip_prefix("ok").map(|reply| reply.trim().to_owned()).ok_or(line)
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        self.begin(command);
        self.reply().unwrap()
    }

    fn line(&mut self) -> String {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.strip_prefix(MARK)?.to_owned())).expect("the rank ended")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(&self) {
        self.signal(Signal::STOP);
        self.until_every_thread_is('T');
    }

    pub fn wait(&mut self) -> bool {
        self.child.wait().unwrap().success()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn proc(&self, file: &str) -> std::path::PathBuf {
        format!("/proc/{}/{file}", self.id()).into()
    }

    pub fn until_every_thread_is(&self, state: char) {
        let settled = || {
            std::fs::read_dir(self.proc("task")).unwrap().all(|task| {
                let stat = std::fs::read_to_string(task.unwrap().path().join("stat"));
                stat.is_ok_and(|stat| stat.contains(&format!(") {state} ")))
            })
        };
        // Twice, since one thread may wake another that has been looked at already.
        while !(settled() && settled()) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The name on which this rank's job meets, found among the rank's own sockets.
    pub fn socket_name(&self) -> String {
        let links = std::fs::read_dir(self.proc("fd")).unwrap().flatten();
        let own: HashSet<_> = links.filter_map(|link| link.path().read_link().ok()).collect();
        let table = std::fs::read_to_string(self.proc("net/unix")).unwrap();
        let mut names = table.lines().filter_map(|row| {
            let (row, name) = row.split_once(" @")?;
            let inode = row.rsplit(' ').next()?;
            own.contains(&std::path::PathBuf::from(format!("socket:[{inode}]"))).then_some(name)
        });
        names.next().unwrap().split('.').next().unwrap().to_owned()
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
