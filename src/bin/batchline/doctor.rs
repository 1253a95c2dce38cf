//! `batchline doctor`: what a trainer in the place of this process would find.

use std::fmt;
use std::io::{self, Write};

use batchline::{BoxError, Launch, Loader};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::gpu::{self, Gpu};

/// What a rank needs beside its workers: the loader's other threads, a node's and a framework's.
const SPARE_THREADS: u64 = 16;
/// The same for descriptors. A node's leader also holds two for each rank of its machine.
const SPARE_FILES: u64 = 64;
/// With less for each rank, there is little room for batches beside a model.
const LITTLE_MEMORY: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    launcher: String,
    rank: u32,
    world_size: u32,
    local_rank: u32,
    local_size: u32,
    node_rank: Option<u32>,
    node_count: Option<u32>,
    cpus: usize,
    workers: usize,
    available_memory_bytes: Option<u64>,
    limits: Limits,
    gpu: Option<Gpu>,
    #[serde(skip)]
    why_no_gpu: String,
    warnings: Vec<String>,
}

/// The soft limits of this process. `None` is no limit.
#[derive(Default, Serialize)]
struct Limits {
    open_files: Option<u64>,
    threads: Option<u64>,
    address_space_bytes: Option<u64>,
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let launch = Launch::from_env()?;
    let topology = launch.topology();
    // One sample for each rank, so that any world has a batch.
    let samples = vec![(); topology.world_size() as usize];
    let loader = Loader::builder(samples).topology(topology).build()?;
    let stats = loader.stats();
    let workers = stats.stages().iter().find(|stage| stage.name() == "load");
    let gpu = gpu::examine(topology.local_rank());
    let mut report = Report {
        launcher: launch.launcher().to_owned(),
        rank: topology.rank(),
        world_size: topology.world_size(),
        local_rank: topology.local_rank(),
        local_size: topology.local_size(),
        node_rank: topology.node_rank(),
        node_count: topology.node_count(),
        cpus: std::thread::available_parallelism().map_or(1, usize::from),
        workers: workers.ok_or("the loader reports no workers")?.actors(),
        available_memory_bytes: launch.available_memory(),
        limits: limits(),
        why_no_gpu: gpu.as_ref().err().map(ToString::to_string).unwrap_or_default(),
        gpu: gpu.ok(),
        warnings: launch.warnings().to_vec(),
    };
    report.warnings.extend(report.shortages());
    let text = if args.json { serde_json::to_string(&report)? + "\n" } else { report.to_string() };
    // One write, so that the ranks' reports do not run into each other.
    io::stdout().write_all(text.as_bytes())?;
    report.gpu.and_then(|gpu| gpu.fault).map_or(Ok(()), Err)
}

#[cfg(unix)]
fn limits() -> Limits {
    use rustix::process::{Resource, getrlimit};
    Limits {
        open_files: getrlimit(Resource::Nofile).current,
        threads: getrlimit(Resource::Nproc).current,
        address_space_bytes: getrlimit(Resource::As).current,
    }
}

#[cfg(not(unix))]
fn limits() -> Limits {
    Limits::default()
}

impl Report {
    fn shortages(&self) -> Vec<String> {
        let (ranks, workers) = (u64::from(self.local_size), self.workers as u64);
        let below = |limit: Option<u64>, need| limit.filter(|&limit| limit < need);
        let mut warnings = Vec::new();
        if self.cpus == 1 {
            warnings.push(
                "the trainer and its loader would share one CPU; ask the launcher for more, as \
                 with srun's --cpus-per-task or mpirun's --bind-to none"
                    .to_owned(),
            );
        }
        if let Some(bytes) = below(self.available_memory_bytes, ranks * LITTLE_MEMORY) {
            warnings.push(format!(
                "only {} of memory is available for each rank; give the loader a `memory_limit`",
                HumanBytes(bytes / ranks)
            ));
        }
        let files = workers + 2 * ranks + SPARE_FILES;
        if let Some(limit) = below(self.limits.open_files, files) {
            warnings.push(format!("only {limit} files may be open; raise `ulimit -n` to {files}"));
        }
        let threads = ranks * (workers + SPARE_THREADS);
        if let Some(limit) = below(self.limits.threads, threads) {
            warnings.push(format!("only {limit} threads may run; raise `ulimit -u` to {threads}"));
        }
        if let Some(bytes) = self.limits.address_space_bytes {
            warnings.push(format!(
                "`ulimit -v` is {}, and a mapped list or token file counts toward it in full",
                HumanBytes(bytes)
            ));
        }
        warnings
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = |number: Option<u32>| number.map_or("unknown".into(), |it| it.to_string());
        let count = |limit: Option<u64>| limit.map_or("unlimited".into(), |it| it.to_string());
        let size = |bytes: Option<u64>| bytes.map(|it| HumanBytes(it).to_string());
        writeln!(f, "rank {} of {}", self.rank, self.world_size)?;
        writeln!(f, "  launcher       {}", self.launcher)?;
        writeln!(f, "  local rank     {} of {}", self.local_rank, self.local_size)?;
        writeln!(f, "  machine        {} of {}", known(self.node_rank), known(self.node_count))?;
        writeln!(f, "  usable CPUs    {}", self.cpus)?;
        writeln!(f, "  workers        {}", self.workers)?;
        let memory = size(self.available_memory_bytes).unwrap_or("unknown".into());
        writeln!(f, "  memory         {memory}")?;
        writeln!(f, "  open files     {}", count(self.limits.open_files))?;
        writeln!(f, "  threads        {}", count(self.limits.threads))?;
        let space = size(self.limits.address_space_bytes).unwrap_or("unlimited".into());
        writeln!(f, "  address space  {space}")?;
        match &self.gpu {
            None => writeln!(f, "  GPU            none: {}", self.why_no_gpu)?,
            Some(Gpu { name, upload_bytes_per_s, decodes, .. }) => {
                let speed = upload_bytes_per_s.map(|speed| format!("{:.1} GB/s", speed / 1e9));
                writeln!(f, "  GPU            {name}")?;
                writeln!(f, "  upload         {}", speed.as_deref().unwrap_or("failed"))?;
                writeln!(
                    f,
                    "  decoding       {}",
                    if *decodes { "the host's bytes" } else { "failed" }
                )?;
            }
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "  warning: {warning}"))
    }
}
