//! Telling one job on a machine from another.

use std::path::Path;

use super::detect::{Found, from_table};
use super::launchers::{self, Launcher, Row};
use super::reader::Env;
use super::slurm::Role;
use crate::sys::ipc::ancestry;
use crate::sys::lineage::Process;

/// A restart may get the same identity, so it can only name what dies with its owner. Sizes stay
/// out of it, so that ranks which disagree on them still meet and can say so.
pub(super) fn identity(found: &Found, env: Env, role: fn() -> Role) -> Option<String> {
    let row = launchers::find(env);
    let job = env("BATCHLINE_JOB").or_else(|| match found.launcher {
        Launcher::None => of_row(row?, env),
        Launcher::Batchline | Launcher::Torchrun | Launcher::DeepSpeed | Launcher::Variables => {
            let wrapped = || {
                // A wrapper script has only renamed the numbers of the launcher around it.
                let outer = from_table(row?, env, role).ok()?.topology;
                let ours = found.topology;
                let same = outer.world_size() == ours.world_size()
                    && outer.local_size() == ours.local_size();
                let machine = outer.node_rank().unwrap_or(0);
                Some(format!("{} {machine}", of_row(row.filter(|_| same)?, env)?))
            };
            values(env, &["MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"])
                .map(|job| format!("{job} {}", torchrun_folder(env).unwrap_or_default()))
                .or_else(wrapped)
                .or_else(ancestry::parent)
        }
        _ => row.and_then(|row| of_row(row, env)).or_else(ancestry::parent),
    })?;
    Some(format!("{job} {}", found.topology.node_rank().unwrap_or(0)))
}

fn values(env: Env, names: &[&str]) -> Option<String> {
    let values: Vec<_> = names.iter().map(|name| env(name).unwrap_or_default()).collect();
    values.iter().any(|value| !value.is_empty()).then(|| values.join(" "))
}

fn of_row(row: &Row, env: Env) -> Option<String> {
    let named = values(env, row.job);
    match row.launcher {
        Launcher::OpenMpi => named.map(|job| format!("{job} {}", ancestry::host_name())),
        // Hydra names no job, but each machine's ranks talk to one proxy process.
        Launcher::Hydra => {
            env("PMI_FD").and_then(|fd| ancestry::peer_of(fd.parse().ok()?)).or(named)
        }
        _ => named,
    }
    .or_else(|| starter(row, env))
}

/// The process that started this machine's ranks: the nearest that is no wrapper of this one.
fn starter(row: &Row, env: Env) -> Option<String> {
    let (name, rank) = row.rank.iter().find_map(|&name| Some((name, env(name)?)))?;
    let starter = Process::ancestors().find(|it| it.variables().get(name) != Some(&rank))?;
    Some(format!("process {} {}", starter.id, starter.started))
}

/// The log folder's name, which has a random part for each torchrun process.
fn torchrun_folder(env: Env) -> Option<String> {
    let file = env("TORCHELASTIC_ERROR_FILE")?;
    Some(Path::new(&file).ancestors().nth(3)?.file_name()?.to_str()?.to_owned())
}
