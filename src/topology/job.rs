//! Telling one job on a machine from another.

use std::path::Path;

use super::launch::{Env, Launch, Launcher, process_env};
use crate::sys::ipc::ancestry;

impl Launch {
    /// Text that the ranks of this job on this machine have in common, and no other processes.
    pub(crate) fn job(&self) -> Option<String> {
        identity(self, &process_env)
    }
}

/// A restart may get the same identity, so it can only name what dies with its owner. Sizes stay
/// out of it, so that ranks which disagree on them still meet and can say so.
pub(super) fn identity(launch: &Launch, env: Env) -> Option<String> {
    let values = |names: &[&str]| {
        let values: Vec<_> = names.iter().map(|name| env(name).unwrap_or_default()).collect();
        values.iter().any(|value| !value.is_empty()).then(|| values.join(" "))
    };
    let job = env("BATCHLINE_JOB").or_else(|| {
        match launch.launcher {
            Launcher::None => return None,
            Launcher::Batchline | Launcher::Torchrun | Launcher::Variables => {
                values(&["MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"])
                    .map(|job| format!("{job} {}", torchrun_folder(env).unwrap_or_default()))
            }
            Launcher::OpenMpi => {
                values(&["PMIX_NAMESPACE"]).map(|job| format!("{job} {}", ancestry::host_name()))
            }
            // Hydra names no job, but each machine's ranks talk to one proxy process.
            Launcher::Hydra => env("PMI_FD").and_then(|fd| ancestry::peer_of(fd.parse().ok()?)),
            Launcher::Slurm => values(&["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"]),
        }
        .or_else(ancestry::parent)
    })?;
    let machine = match launch.launcher {
        Launcher::Slurm => env("SLURM_NODEID"),
        _ => env("GROUP_RANK"),
    };
    Some(format!("{job} {}", machine.as_deref().unwrap_or("0")))
}

/// The log folder's name, which has a random part for each torchrun process.
fn torchrun_folder(env: Env) -> Option<String> {
    let file = env("TORCHELASTIC_ERROR_FILE")?;
    Some(Path::new(&file).ancestors().nth(3)?.file_name()?.to_str()?.to_owned())
}
