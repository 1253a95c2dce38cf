//! Numbering the ranks within the job around this process, and telling each its place.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use batchline::{BoxError, Launch, Topology};
use rand::TryRng;
use rand::rngs::SysRng;

use super::args::Args;

pub struct Ranks<'a> {
    args: &'a Args,
    /// This process's place among the copies of it that another launcher started.
    outer: Topology,
    job: String,
}

impl<'a> Ranks<'a> {
    pub fn new(args: &'a Args) -> Result<Self, BoxError> {
        let each = args.ranks;
        let launch = (!args.standalone).then(|| Launch::for_starting(each)).transpose();
        let launch = launch.map_err(|error| format!("{error}; or pass --standalone"))?;
        let outer = launch.as_ref().map_or(Topology::single(), Launch::topology);
        let copies = outer.world_size();
        let Some(total) = copies.checked_mul(each) else {
            return Err(format!("{copies} copies of {each} ranks are too many for a job").into());
        };
        // Variables that no launcher owns may be left over from another job.
        let speaks = |launch: &&Launch| outer.rank() == 0 || launch.launcher() == "variables";
        if let Some(launch) = launch.as_ref().filter(|_| copies > 1).filter(speaks) {
            eprintln!(
                "note: this is one of {copies} copies (launcher: {}), which make one job of \
                 {total} ranks; --standalone keeps them apart",
                launch.launcher()
            );
        }
        // The copies on one machine need one name, for their ranks to meet.
        let job = match launch.filter(|_| outer.local_size() > 1) {
            Some(launch) => launch.job().ok_or("no launcher names this job; set BATCHLINE_JOB")?,
            None => format!("launch-{:016x}", SysRng.try_next_u64()?),
        };
        Ok(Self { args, outer, job })
    }

    /// Each rank's number in the whole job, and the command that starts it.
    pub fn commands(&self) -> impl Iterator<Item = (u32, Command)> {
        (0..self.args.ranks).map(|index| {
            let rank = self.outer.rank() * self.args.ranks + index;
            (rank, self.command(rank, index))
        })
    }

    /// The variables are torchrun's, which many programs read.
    fn command(&self, rank: u32, index: u32) -> Command {
        let (outer, each) = (self.outer, self.args.ranks);
        let mut command = Command::new(&self.args.command[0]);
        command.args(&self.args.command[1..]).env("BATCHLINE_JOB", &self.job);
        for (name, value) in [
            ("RANK", Some(rank)),
            ("WORLD_SIZE", Some(outer.world_size() * each)),
            ("LOCAL_RANK", Some(outer.local_rank() * each + index)),
            ("LOCAL_WORLD_SIZE", Some(outer.local_size() * each)),
            ("GROUP_RANK", outer.node_rank()),
            ("GROUP_WORLD_SIZE", outer.node_count()),
        ] {
            match value {
                Some(value) => command.env(name, value.to_string()),
                None => command.env_remove(name),
            };
        }
        // An outer torchrun describes this process, not its ranks.
        command.env_remove("TORCHELASTIC_RUN_ID").env_remove("TORCHELASTIC_ERROR_FILE");
        // So does an outer MPI, which several ranks must not join under one number.
        if each > 1 && outer.world_size() > 1 {
            command.env_remove("PMI_RANK").env_remove("PMIX_RANK").env_remove("PMI_ID");
        }
        // Ranks are in the background, where reading the terminal would stop them all.
        if index != 0 || io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        command
    }
}
