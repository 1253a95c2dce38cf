//! Finding the launcher in an environment, and reading this process's place from it.

use std::path::Path;

use super::launchers::{self, Launcher, Row};
use super::place::Topology;
use super::reader::{ALONE, Env, Reader};
use super::slurm::{self, Role};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Found {
    pub(super) launcher: Launcher,
    pub(super) topology: Topology,
    pub(super) warnings: Vec<String>,
}

impl Found {
    fn new(launcher: Launcher, topology: Topology, reader: Reader) -> Self {
        Self { launcher, topology, warnings: reader.warnings }
    }

    fn single(reader: Reader) -> Self {
        Self::new(Launcher::None, Topology::single(), reader)
    }
}

/// From the inside out: what sets `RANK` runs inside the table's launchers, and those run inside
/// the platforms that start one process on each machine.
pub(super) fn detect(env: Env, role: fn() -> Role) -> Result<Found> {
    let reader = Reader::new(env);
    if reader.has("RANK") && reader.has("LOCAL_WORLD_SIZE") {
        torchrun(reader)
    } else if reader.has("RANK") {
        by_hand(reader, role)
    } else if let Some(row) = launchers::find(env) {
        from_table(row, env, role)
    } else {
        platform(reader)
    }
}

/// The place of a process that will start `ranks` ranks. A `RANK` or `WORLD_SIZE` that does not
/// fit that process may have been meant for the ranks, as Kubeflow's is.
pub(super) fn detect_around(env: Env, role: fn() -> Role, ranks: u32) -> Result<Found> {
    detect(env, role).or_else(|error| {
        let others = |name: &str| env(name).filter(|_| !matches!(name, "RANK" | "WORLD_SIZE"));
        let stated = Reader::new(env).optional("WORLD_SIZE")?;
        let adds_up = |found: &Found| {
            stated.is_none_or(|size| Some(size) == found.topology.world_size().checked_mul(ranks))
        };
        detect(&others, role).ok().filter(adds_up).ok_or(error)
    })
}

fn torchrun(mut reader: Reader) -> Result<Found> {
    let launcher = match (reader.has("TORCHELASTIC_RUN_ID"), reader.has("BATCHLINE_JOB")) {
        (true, _) => Launcher::Torchrun,
        (false, true) => Launcher::Batchline,
        (false, false) => Launcher::Variables,
    };
    let world = reader.pair("RANK", "WORLD_SIZE")?;
    let mut local = reader.pair("LOCAL_RANK", "LOCAL_WORLD_SIZE")?;
    // `--virtual-local-rank` tells every worker that it is local rank 0.
    if launcher == Launcher::Torchrun && local.0 == 0 {
        let on_one_machine = (local.1 == world.1).then_some(world.0);
        local.0 = local_rank_in_error_file(reader.env).or(on_one_machine).unwrap_or(0);
    }
    let topology = reader.place(world, local)?;
    let node = (reader.optional("GROUP_RANK")?, reader.optional("GROUP_WORLD_SIZE")?);
    Ok(Found::new(launcher, reader.place_node(topology, node)?, reader))
}

/// The path ends in `<run>/attempt_<count>/<local rank>/error.json`.
fn local_rank_in_error_file(env: Env) -> Option<u32> {
    let file = env("TORCHELASTIC_ERROR_FILE")?;
    Path::new(&file).parent()?.file_name()?.to_str()?.parse().ok()
}

/// `RANK` without `LOCAL_WORLD_SIZE`: a wrapper script under another launcher, which knows the
/// rest, or DeepSpeed, or one process to a container.
fn by_hand(mut reader: Reader, role: fn() -> Role) -> Result<Found> {
    let world = reader.pair("RANK", "WORLD_SIZE")?;
    let is_deepspeed = reader.has("LOCAL_RANK") && reader.has("LOCAL_SIZE");
    if let Some(row) = launchers::find(reader.env) {
        // Under the others, setting `RANK` is the way to place a process differently.
        let binding = reader.has("PMI_RANK")
            || matches!(row.launcher, Launcher::OpenMpi | Launcher::Hydra | Launcher::Slurm);
        match from_table(row, reader.env, role) {
            Ok(outer) if outer.topology.world_size() == 1 => {}
            Ok(outer) if world == (outer.topology.rank(), outer.topology.world_size()) => {
                return Ok(outer);
            }
            _ if is_deepspeed => {}
            Err(error) if binding => return Err(error),
            Ok(_) if binding => {
                reader.one_of(row.rank)?;
                reader.one_of(row.size)?;
                let cause = Error::config("they give this process two places");
                return Err(reader.contradiction(cause));
            }
            _ => {
                let (ours, theirs) = (reader.seen(), row.launcher.name());
                reader.warnings.push(format!("{ours} count in place of the variables of {theirs}"));
            }
        }
    }
    if is_deepspeed {
        let local = reader.pair("LOCAL_RANK", "LOCAL_SIZE")?;
        let topology = reader.place(world, local)?;
        let node = (reader.optional("CROSS_RANK")?, reader.optional("CROSS_SIZE")?);
        return Ok(Found::new(Launcher::DeepSpeed, reader.place_node(topology, node)?, reader));
    }
    if reader.optional("LOCAL_RANK")?.is_some_and(|rank| rank > 0 || world.1 > 1) {
        return Err(reader.unset("LOCAL_WORLD_SIZE"));
    }
    refuse_pod_as_rank(&mut reader, world)?;
    Ok(Found::new(Launcher::Variables, reader.place(world, ALONE)?, reader))
}

/// Kubeflow's PyTorchJob numbers the pods in `RANK`, but counts in `WORLD_SIZE` the processes that
/// torchrun would start in them. Taken together, they would leave most of the data unread.
fn refuse_pod_as_rank(reader: &mut Reader, (rank, size): (u32, u32)) -> Result<()> {
    let Some(each) = processes_per_pod(reader).filter(|&each| size.is_multiple_of(each)) else {
        return Ok(());
    };
    let mut fits = |name, value| reader.text(name).is_none_or(|text| text.parse() == Ok(value));
    if rank < size / each && fits("PET_NODE_RANK", rank) && fits("PET_NNODES", size / each) {
        return Err(reader.contradiction(Error::config(format!(
            "RANK numbers pods, and WORLD_SIZE counts {each} processes in each: start those with \
             torchrun or `batchline launch -n {each}`, or set nprocPerNode to 1"
        ))));
    }
    Ok(())
}

/// If it is a number above 1. It may also be a word, such as `auto`.
fn processes_per_pod(reader: &mut Reader) -> Option<u32> {
    reader.text("PET_NPROC_PER_NODE")?.parse().ok().filter(|&each| each > 1)
}

pub(super) fn from_table(row: &Row, env: Env, role: fn() -> Role) -> Result<Found> {
    let mut reader = Reader::new(env);
    let topology = match row.launcher {
        Launcher::Slurm => slurm::read(&mut reader, role)?,
        _ => read_row(row, &mut reader)?,
    };
    Ok(match topology {
        Some(topology) => Found::new(row.launcher, topology, reader),
        None => Found::single(reader),
    })
}

/// `None` if nothing shows that there is a second rank.
fn read_row(row: &Row, reader: &mut Reader) -> Result<Option<Topology>> {
    // Only these may rightly leave out the size, or the rank's place on its machine.
    let sparse = matches!(row.launcher, Launcher::Pals | Launcher::Pmix);
    let rank = reader.one_of(row.rank)?;
    let local_size = reader.first(row.local_size)?;
    // If there are other ranks, they fail.
    if sparse && rank == 0 && local_size.unwrap_or(1) == 1 && reader.first(row.size)?.is_none() {
        let seen = reader.seen();
        reader.warnings.push(format!("with {seen} and no WORLD_SIZE, this is one process"));
        return Ok(None);
    }
    let world = (rank, reader.one_of(row.size)?);
    let node = (reader.first(row.node_rank)?, reader.first(row.node_count)?);
    let local = match (reader.first(row.local_rank)?, local_size) {
        (Some(local_rank), Some(local_size)) => (local_rank, local_size),
        (Some(local_rank), None) => {
            (local_rank, work_out_local_size(row, reader, local_rank, world.1, node.1)?)
        }
        (None, _) if sparse || row.launcher == Launcher::Variables => ALONE,
        (None, _) => return Err(reader.unset(&row.local_rank.join(" or "))),
    };
    let topology = reader.place(world, local)?;
    // Machine numbers are hints, so ones that cannot be right leave them unknown.
    Ok(Some(reader.place_node(topology, node).unwrap_or(topology)))
}

/// Flux tells how many machines there are, but not how many ranks each has.
fn work_out_local_size(
    row: &Row,
    reader: &mut Reader,
    local_rank: u32,
    size: u32,
    machines: Option<u32>,
) -> Result<u32> {
    let machines = machines.filter(|_| row.launcher == Launcher::Flux).or((size == 1).then_some(1));
    let each =
        machines.and_then(|count| size.checked_div(count).filter(|each| each * count == size));
    let Some(each) = each.filter(|&each| local_rank < each) else {
        return Err(reader.unset(&row.local_size.join(" or ")));
    };
    if each != 1 && each != size {
        reader.warnings.push(format!(
            "every machine is taken to have {each} ranks; if they differ, set LOCAL_WORLD_SIZE"
        ));
    }
    Ok(each)
}

/// SageMaker and Kubeflow, which start one process on each machine, or no launcher at all.
fn platform(mut reader: Reader) -> Result<Found> {
    let (launcher, machine) = if reader.has("SM_HOSTS") {
        (Launcher::SageMaker, sagemaker(&mut reader)?)
    } else if reader.has("PET_NNODES") || reader.has("PET_NODE_RANK") {
        (Launcher::Kubeflow, kubeflow(&mut reader)?)
    } else {
        (Launcher::None, ALONE)
    };
    // Reading on would have several ranks train on the same batches.
    if reader.optional("WORLD_SIZE")?.is_some_and(|size| size != machine.1) {
        return Err(reader.unset("RANK"));
    }
    if let Some(local) = (reader.env)("LOCAL_RANK").filter(|local| !["0", "-1"].contains(&&**local))
    {
        reader.warnings.push(format!(
            "this is the only rank here, though LOCAL_RANK={local}; set RANK, WORLD_SIZE and LOCAL_WORLD_SIZE too"
        ));
    }
    if let Some(tasks) = (reader.env)("SLURM_NTASKS").filter(|tasks| tasks != "1") {
        reader.warnings.push(format!(
            "this is one process, though SLURM_NTASKS={tasks}; start it with srun for several ranks"
        ));
    }
    let topology = reader.place(machine, ALONE)?;
    let topology = reader.place_node(topology, (Some(machine.0), Some(machine.1)))?;
    Ok(Found::new(launcher, topology, reader))
}

fn sagemaker(reader: &mut Reader) -> Result<(u32, u32)> {
    let text = reader.text("SM_HOSTS").unwrap_or_default();
    let hosts: Vec<String> = serde_json::from_str(&text).map_err(|cause| {
        Error::config(format!("SM_HOSTS={text} is not a JSON list of names")).with_source(cause)
    })?;
    if hosts.len() == 1 {
        return Ok(ALONE);
    }
    let own = reader.text("SM_CURRENT_HOST").ok_or_else(|| reader.unset("SM_CURRENT_HOST"))?;
    match hosts.iter().position(|host| *host == own) {
        Some(index) => Ok((index as u32, hosts.len() as u32)),
        None => Err(reader.contradiction(Error::config("this host is not in the list"))),
    }
}

/// The variables are meant for a torchrun in each pod.
fn kubeflow(reader: &mut Reader) -> Result<(u32, u32)> {
    let pods = match reader.text("PET_NNODES").as_deref() {
        Some(range) if let Some((least, most)) = range.split_once(':') => {
            least.parse().ok().filter(|_| least == most).ok_or_else(|| {
                Error::config(format!(
                    "PET_NNODES={range} leaves the number of pods open: start the program with \
                     torchrun, or set RANK and WORLD_SIZE"
                ))
            })?
        }
        Some(_) => reader.required("PET_NNODES")?,
        None if reader.required("PET_NODE_RANK")? == 0 => 1,
        None => return Err(reader.unset("PET_NNODES")),
    };
    let pod = if pods == 1 { 0 } else { reader.required("PET_NODE_RANK")? };
    if let Some(each) = processes_per_pod(reader) {
        reader.warnings.push(format!(
            "each pod is one rank, though PET_NPROC_PER_NODE={each}; start the program with \
             torchrun or `batchline launch -n {each}` for more"
        ));
    }
    Ok((pod, pods))
}
