//! Slurm's layouts, and telling a step's tasks from what only inherits their variables.

use super::place::Topology;
use super::reader::{Reader, process_env};
use crate::sys::lineage::Process;
use crate::{Error, Result};

/// What a process with the variables of a step's task 0 really is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Task,
    /// Typed in the shell of `srun --pty`, whose other tasks have no terminal and have exited.
    Interactive,
    /// In a batch script that was submitted from a step, whose variables sbatch passed on.
    Batch,
}

/// This process's role. No variable tells it, since all of them are inherited.
pub(super) fn own_role() -> Role {
    let Some(own) = Process::own() else { return Role::Task };
    let mut titles = Process::ancestors().map(|process| process.title());
    let in_batch = match titles.find(|title| title.starts_with("slurmstepd: [")) {
        Some(daemon) => daemon.contains(".batch"),
        None => own.control_groups().contains("/step_batch"),
    };
    // In `$(...)` or the background a command is no foreground job, but still has the shell above.
    let in_step = |process: &Process| {
        let variables = process.variables();
        let same = |name: &&str| variables.get(*name).cloned() == process_env(name);
        ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PTY_PORT"].iter().all(same)
    };
    let under_shell = || Process::ancestors().take_while(in_step).any(|it| it.controls_jobs);
    if in_batch {
        Role::Batch
    } else if process_env("SLURM_PTY_PORT").is_some() && (own.is_foreground_job || under_shell()) {
        Role::Interactive
    } else {
        Role::Task
    }
}

/// `None` for a process that is no task of the step.
pub(super) fn read(reader: &mut Reader, role: fn() -> Role) -> Result<Option<Topology>> {
    let (rank, tasks) = reader.pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")?;
    // Newer releases give a batch script a negative step id.
    let negative_step = (reader.env)("SLURM_STEP_ID").is_some_and(|id| id.starts_with('-'));
    let role = match (rank, tasks) {
        (0, 2..) if negative_step => Role::Batch,
        (0, 2..) => role(),
        _ => Role::Task,
    };
    let place = match role {
        Role::Task => return task(reader, (rank, tasks)).map(Some),
        Role::Interactive => "the shell of `srun --pty`",
        Role::Batch => "a batch script that was submitted from a step",
    };
    reader.warnings.push(format!(
        "this is one process, though SLURM_STEP_NUM_TASKS={tasks}, because it runs in {place}; \
         start it with srun for several ranks"
    ));
    Ok(None)
}

fn task(reader: &mut Reader, world: (u32, u32)) -> Result<Topology> {
    const LAYOUT: &str = "SLURM_STEP_TASKS_PER_NODE";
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
