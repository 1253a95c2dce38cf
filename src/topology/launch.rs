//! Reading a topology from a launcher's environment.

use std::path::Path;

use super::place::Topology;
use crate::{Error, Result};

/// Looks up an environment variable.
pub(super) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What started this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launcher {
    None,
    Batchline,
    Torchrun,
    /// Something unknown that set torchrun's or PMI's variables.
    Variables,
    OpenMpi,
    Hydra,
    Slurm,
}

/// A launcher, and the place that it gave this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    pub(crate) launcher: Launcher,
    pub(crate) topology: Topology,
}

impl Topology {
    /// What the launcher's environment says, or [`single`](Self::single) without one.
    ///
    /// It knows `batchline launch`, torchrun, Open MPI, MPICH and Slurm's `srun`, and `RANK` and
    /// `WORLD_SIZE` set by hand. Variables that do not parse, or that contradict each other, give
    /// an error that names them.
    pub fn from_env() -> Result<Self> {
        Launch::from_env().map(|launch| launch.topology)
    }
}

impl Launch {
    pub(crate) fn from_env() -> Result<Self> {
        Self::detect(&process_env)
    }

    /// Launchers nest, and the outer one's variables then describe the inner launcher rather than
    /// the rank. So the ones that run inside others come first.
    pub(super) fn detect(env: Env) -> Result<Self> {
        if env("RANK").is_some() && env("LOCAL_WORLD_SIZE").is_some() {
            return torchrun(&mut Reader::new(env));
        }
        let outer = cluster_launcher(env)?;
        if env("RANK").is_some() {
            return by_hand(env, outer);
        }
        if let Some(launch) = outer {
            return Ok(launch);
        }
        // Running as one process would have every rank train on the same batches.
        let mut reader = Reader::new(env);
        if reader.optional("WORLD_SIZE")?.is_some_and(|size| size != 1) {
            reader.required("RANK")?;
        }
        Ok(Self { launcher: Launcher::None, topology: Topology::single() })
    }
}

pub(super) fn process_env(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn cluster_launcher(env: Env) -> Result<Option<Launch>> {
    let reader = &mut Reader::new(env);
    let (launcher, topology) = if env("OMPI_COMM_WORLD_RANK").is_some() {
        (Launcher::OpenMpi, open_mpi(reader)?)
    } else if env("MPI_LOCALRANKID").is_some() {
        let world = reader.pair("PMI_RANK", "PMI_SIZE")?;
        let local = reader.pair("MPI_LOCALRANKID", "MPI_LOCALNRANKS")?;
        (Launcher::Hydra, reader.place(world, local)?)
    } else if env("SLURM_STEP_NUM_TASKS").is_some() {
        // A batch script has the other variables too, but is one process.
        (Launcher::Slurm, slurm(reader)?)
    } else if env("PMI_RANK").is_some() {
        let world = reader.pair("PMI_RANK", "PMI_SIZE")?;
        (Launcher::Variables, reader.place(world, ALONE)?)
    } else {
        return Ok(None);
    };
    Ok(Some(Launch { launcher, topology }))
}

/// The local rank and size of a rank that is told of no neighbours.
const ALONE: (u32, u32) = (0, 1);

fn torchrun(reader: &mut Reader) -> Result<Launch> {
    let env = reader.env;
    let launcher = match (env("TORCHELASTIC_RUN_ID"), env("BATCHLINE_JOB")) {
        (Some(_), _) => Launcher::Torchrun,
        (None, Some(_)) => Launcher::Batchline,
        (None, None) => Launcher::Variables,
    };
    let world = reader.pair("RANK", "WORLD_SIZE")?;
    let mut local = reader.pair("LOCAL_RANK", "LOCAL_WORLD_SIZE")?;
    // `--virtual-local-rank` tells every worker that it is local rank 0.
    if launcher == Launcher::Torchrun && local.0 == 0 {
        let on_one_machine = (local.1 == world.1).then_some(world.0);
        local.0 = local_rank_in_error_file(env).or(on_one_machine).unwrap_or(0);
    }
    let topology = reader.place(world, local)?;
    let node = (reader.optional("GROUP_RANK")?, reader.optional("GROUP_WORLD_SIZE")?);
    Ok(Launch { launcher, topology: reader.place_node(topology, node)? })
}

/// The path ends in `<run>/attempt_<count>/<local rank>/error.json`.
fn local_rank_in_error_file(env: Env) -> Option<u32> {
    let file = env("TORCHELASTIC_ERROR_FILE")?;
    Path::new(&file).parent()?.file_name()?.to_str()?.parse().ok()
}

/// `RANK` without `LOCAL_WORLD_SIZE`: a wrapper script under another launcher, which knows the
/// rest, or one process to a container.
fn by_hand(env: Env, outer: Option<Launch>) -> Result<Launch> {
    let reader = &mut Reader::new(env);
    let world = reader.pair("RANK", "WORLD_SIZE")?;
    if let Some(outer) = outer.filter(|outer| outer.topology.world_size() > 1) {
        if world == (outer.topology.rank(), outer.topology.world_size()) {
            return Ok(outer);
        }
        let (rank_name, size_name) = match outer.launcher {
            Launcher::OpenMpi => ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
            Launcher::Slurm => ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
            _ => ("PMI_RANK", "PMI_SIZE"),
        };
        reader.pair(rank_name, size_name)?;
        return Err(reader.contradiction(Error::config("they give this process two places")));
    }
    if reader.optional("LOCAL_RANK")?.is_some_and(|rank| rank > 0 || world.1 > 1) {
        reader.required("LOCAL_WORLD_SIZE")?;
    }
    Ok(Launch { launcher: Launcher::Variables, topology: reader.place(world, ALONE)? })
}

fn open_mpi(reader: &mut Reader) -> Result<Topology> {
    let world = reader.pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")?;
    let local = reader.pair("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE")?;
    let topology = reader.place(world, local)?;
    // `OMPI_COMM_WORLD_NODE_RANK` is not the machine's number. The count is a hint that only
    // version 4 gives, so one that cannot be right leaves it unknown.
    let count = reader.optional("OMPI_MCA_orte_num_nodes")?;
    Ok(count.and_then(|count| topology.with_node_count(count).ok()).unwrap_or(topology))
}

fn slurm(reader: &mut Reader) -> Result<Topology> {
    const LAYOUT: &str = "SLURM_STEP_TASKS_PER_NODE";
    let world = reader.pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")?;
    let local_rank = reader.required("SLURM_LOCALID")?;
    let node_rank = reader.required("SLURM_NODEID")?;
    let stated_count = reader.optional("SLURM_STEP_NUM_NODES")?;
    let text = reader.text(LAYOUT).ok_or_else(|| reader.unset(LAYOUT))?;
    let runs: Vec<_> = (text.split(',').map(parse_run).collect::<Option<_>>())
        .ok_or_else(|| Error::config(format!("{LAYOUT}={text} is not a list such as 2(x3),1")))?;

    let (mut nodes, mut tasks, mut local_size) = (0u32, 0u32, None);
    for (each, repeats) in runs {
        nodes = nodes.saturating_add(repeats);
        tasks = tasks.saturating_add(each.saturating_mul(repeats));
        local_size = local_size.or((node_rank < nodes).then_some(each));
    }
    let adds_up = tasks == world.1 && stated_count.is_none_or(|count| count == nodes);
    let Some(local_size) = local_size.filter(|_| adds_up) else {
        let layout = format!("the layout has {tasks} tasks on {nodes} machines");
        return Err(reader.contradiction(Error::config(layout)));
    };
    let topology = reader.place(world, (local_rank, local_size))?;
    reader.place_node(topology, (Some(node_rank), Some(nodes)))
}

/// `N` or `N(xM)`: N tasks on each of M machines.
fn parse_run(run: &str) -> Option<(u32, u32)> {
    match run.split_once("(x") {
        Some((each, rest)) => Some((each.parse().ok()?, rest.strip_suffix(')')?.parse().ok()?)),
        None => Some((run.parse().ok()?, 1)),
    }
}

/// Reads variables and remembers them, so that an error can name them.
struct Reader<'a> {
    env: Env<'a>,
    seen: Vec<String>,
}

impl<'a> Reader<'a> {
    fn new(env: Env<'a>) -> Self {
        Self { env, seen: Vec::new() }
    }

    fn text(&mut self, name: &str) -> Option<String> {
        (self.env)(name).inspect(|text| self.seen.push(format!("{name}={text}")))
    }

    fn optional(&mut self, name: &str) -> Result<Option<u32>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        text.trim().parse().map(Some).map_err(|cause| {
            Error::config(format!("{name}={text} is not a rank or a size")).with_source(cause)
        })
    }

    fn required(&mut self, name: &str) -> Result<u32> {
        self.optional(name)?.ok_or_else(|| self.unset(name))
    }

    fn pair(&mut self, rank: &str, size: &str) -> Result<(u32, u32)> {
        Ok((self.required(rank)?, self.required(size)?))
    }

    fn place(&self, world: (u32, u32), local: (u32, u32)) -> Result<Topology> {
        let topology = Topology::new(world.0, world.1)
            .and_then(|topology| topology.with_local(local.0, local.1))
            .map_err(|cause| self.contradiction(cause))?;
        if local.1 == world.1 && local.0 != world.0 {
            let cause = Error::config("on one machine, a rank and its local rank are the same");
            return Err(self.contradiction(cause));
        }
        Ok(topology)
    }

    fn place_node(&self, topology: Topology, node: (Option<u32>, Option<u32>)) -> Result<Topology> {
        match node {
            (None, None) => Ok(topology),
            (None, Some(count)) => topology.with_node_count(count),
            (Some(rank), Some(count)) => topology.with_node(rank, count),
            (Some(rank), None) => topology.with_node_rank(rank),
        }
        .map_err(|cause| self.contradiction(cause))
    }

    fn unset(&self, name: &str) -> Error {
        Error::config(match self.seen.is_empty() {
            true => format!("the launcher's environment lacks {name}"),
            false => format!("the environment has {} but lacks {name}", self.seen.join(", ")),
        })
    }

    fn contradiction(&self, cause: Error) -> Error {
        cause.context(format_args!("{} contradict each other", self.seen.join(", ")))
    }
}
