//! The ranks and all that they start, as one process group that cannot outlive the launcher.
//!
//! The group's leader is a guard: this program again, reading a pipe from the launcher. However
//! the launcher ends, the pipe closes and the guard kills the group.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};

use batchline::BoxError;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

pub const FORWARDED: [Signal; 8] = [
    Signal::INT,
    Signal::TERM,
    Signal::HUP,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::TSTP,
    Signal::CONT,
];

/// Dropping it kills whatever is left.
pub struct Group {
    id: Pid,
    guard: ChildStdin,
    /// The ranks that have not ended.
    ranks: Vec<(u32, Pid)>,
    /// Children that this process was given before it became the launcher, by a shell's `exec`.
    inherited: Vec<Pid>,
}

impl Group {
    pub fn new(itself: &[OsString]) -> io::Result<Self> {
        // Descendants that lose their parent come to this process, whichever group they are in.
        #[cfg(target_os = "linux")]
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let inherited = children();
        let (program, words) = itself.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut guard = Command::new(program)
            .args(words)
            .args(["launch", "--guard", "-n", "1", "guard"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let pipes = guard.stdin.take().zip(guard.stdout.take());
        let (input, mut ready) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        ready.read_exact(&mut [0])?;
        Ok(Self { id: Pid::from_child(&guard), guard: input, ranks: Vec::new(), inherited })
    }

    pub fn start(&mut self, rank: u32, command: &mut Command) -> io::Result<()> {
        let child = command.process_group(self.id.as_raw_pid()).spawn()?;
        self.ranks.push((rank, Pid::from_child(&child)));
        self.tell_guard(Pid::from_child(&child));
        Ok(())
    }

    /// A rank's id goes to the guard twice: when it starts and when it has ended.
    fn tell_guard(&mut self, rank: Pid) {
        let _ = self.guard.write_all(&rank.as_raw_pid().to_ne_bytes());
    }

    pub fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

    /// The ranks that have ended since the last call. `None` is the guard.
    pub fn reap(&mut self) -> Vec<(Option<u32>, WaitStatus)> {
        let mut ended = Vec::new();
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if let Some(index) = self.ranks.iter().position(|rank| rank.1 == pid) {
                ended.push((Some(self.ranks.remove(index).0), status));
                self.tell_guard(pid);
            } else if pid == self.id {
                ended.push((None, status));
            }
        }
        // A rank that was killed is more likely the cause than one that reported an error.
        ended.sort_by_key(|(_, status)| !status.signaled());
        ended
    }

    pub fn signal(&self, signal: Signal) {
        // Some wrappers, such as `timeout`, move to a group of their own.
        for &(_, rank) in &self.ranks {
            if process::getpgid(Some(rank)).is_ok_and(|group| group != self.id)
                && process::kill_process_group(rank, signal).is_err()
            {
                let _ = process::kill_process(rank, signal);
            }
        }
        let _ = process::kill_process_group(self.id, signal);
    }

    /// Sends a signal that ends a process, so that even a suspended rank acts on it.
    pub fn stop(&self, signal: Signal) {
        self.signal(signal);
        self.signal(Signal::CONT);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        loop {
            let mut left = children();
            left.retain(|pid| !self.inherited.contains(pid));
            left.retain(|&pid| process::kill_process(pid, Signal::KILL).is_ok());
            if left.is_empty() {
                return;
            }
            for pid in left {
                let _ = process::waitpid(Some(pid), WaitOptions::empty());
            }
        }
    }
}

/// This process's children, on systems that have Linux's `/proc`.
fn children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        (after_name.split(|&byte| byte == b' ').nth(2)? == own.as_bytes()).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

/// The guard's whole life.
pub fn guard() -> Result<(), BoxError> {
    // Run by hand in a terminal or a script, it would kill processes that are not ranks.
    if process::getpgrp() != process::getpid() || io::IsTerminal::is_terminal(&io::stdin()) {
        return Err("--guard is for the launcher's own use".into());
    }
    let _ignored = signal_hook::iterator::Signals::new(FORWARDED.map(Signal::as_raw))?;
    println!();
    let (mut ranks, mut word) = (std::collections::HashSet::new(), [0; 4]);
    while io::stdin().read_exact(&mut word).is_ok() {
        if !ranks.remove(&word) {
            ranks.insert(word);
        }
    }
    let ids = ranks.into_iter().map(i32::from_ne_bytes).filter(|&id| id > 1);
    // Only a rank that has made a group of its own leads one.
    for rank in ids.filter_map(Pid::from_raw) {
        let _ = process::kill_process_group(rank, Signal::KILL);
    }
    Ok(process::kill_current_process_group(Signal::KILL)?)
}
