//! `batchline order`: the indices that a rank would get, with no data.

use std::io::{BufWriter, Write};
use std::num::{NonZeroU32, NonZeroUsize};

use batchline::sampler::{Config, EpochSpec, Registry};
use batchline::{BoxError, Topology};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Args {
    /// The number of samples in the dataset
    #[arg(long, value_name = "N")]
    len: u64,
    /// default_train, default_eval, or JSON such as {"type":"global","args":{"shuffle":false}}
    #[arg(long, value_name = "CONFIG", default_value = "default_train")]
    sampler: String,
    /// Rows in each of the rank's batches
    #[arg(long, value_name = "B", default_value = "1")]
    batch_size: NonZeroUsize,
    /// Drop a short last batch
    #[arg(long)]
    drop_last: bool,
    /// Batches of a rank in one optimizer step; each line then says whether it ends one
    #[arg(long, value_name = "K")]
    accumulate: Option<NonZeroUsize>,
    /// The number of ranks
    #[arg(long, value_name = "W", default_value = "1")]
    world: NonZeroU32,
    /// The rank to show
    #[arg(long, value_name = "R", default_value_t = 0)]
    rank: u32,
    /// Ranks a machine, numbered machine by machine [default: all on one]
    #[arg(long, value_name = "L")]
    local_size: Option<NonZeroU32>,
    /// The loader's seed
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The epoch, from 0
    #[arg(long, value_name = "E", default_value_t = 0)]
    epoch: u64,
    /// The first step to show
    #[arg(long, value_name = "STEP", default_value_t = 0)]
    start: u64,
    /// How many steps to show [default: the rest of the epoch]
    #[arg(long, value_name = "K")]
    steps: Option<u64>,
}

#[derive(Serialize)]
struct Line<'a> {
    indices: &'a [u64],
    valid: &'a [bool],
    #[serde(skip_serializing_if = "Option::is_none")]
    references: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ends_optimizer_step: Option<bool>,
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let sampler = Registry::new().build(&args.sampler.parse::<Config>()?)?;
    let mut spec = EpochSpec::new(args.len)
        .with_batch_size(args.batch_size.get())
        .with_drop_last(args.drop_last)
        .with_topology(topology(&args)?)
        .with_seed(args.seed)
        .with_epoch(args.epoch);
    if let Some(batches) = args.accumulate {
        spec = spec.with_accumulation(batches.get());
    }
    let plan = sampler.plan(&spec)?;
    let (start, steps) = (args.start, plan.steps());
    if steps == 0 {
        let (len, name, world) = (args.len, sampler.describe(), args.world);
        let tail = args.accumulate.map_or(String::new(), |k| format!(" with --accumulate {k}"));
        let message = format!("{len} samples give no batch under {name} on {world} rank(s){tail}");
        return Err(message.into());
    }
    if start > steps {
        return Err(format!("--start {start} is past the epoch's {steps} steps").into());
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    for step in start..steps.min(start.saturating_add(args.steps.unwrap_or(u64::MAX))) {
        let batch = plan.batch(step)?;
        let (indices, valid) = (batch.indices(), batch.valid());
        let references = batch.reference().map(|reference| vec![reference; indices.len()]);
        let ends_optimizer_step = args.accumulate.map(|_| plan.ends_optimizer_step(step));
        let line = Line { indices, valid, references, ends_optimizer_step };
        writeln!(out, "{}", serde_json::to_string(&line)?)?;
    }
    Ok(out.flush()?)
}

fn topology(args: &Args) -> Result<Topology, BoxError> {
    let (rank, world) = (args.rank, args.world.get());
    let topology = Topology::new(rank, world)?;
    let local = args.local_size.map_or(world, NonZeroU32::get);
    if world % local != 0 {
        return Err(format!("--local-size {local} does not divide --world {world} evenly").into());
    }
    Ok(topology.with_local(rank % local, local)?.with_node(rank / local, world / local)?)
}
