//! Which of the processes above this one have divided the CPUs among the ranks.

use std::collections::HashMap;

use super::detect::detect;
use super::reader::{Env, process_env};
use super::slurm::{Role, own_role};
use crate::sys::cpus::{self, Allotment};
use crate::sys::lineage::Process;

/// This rank's fair part of the CPUs that `local_ranks` ranks may use, at least 1.
pub(crate) fn cpu_share(local_ranks: usize) -> usize {
    cpus::share(local_ranks, &allotments(local_ranks, ancestors(), &process_env, own_role))
}

/// The number of CPUs and the variables of each process above this one.
pub(super) fn ancestors() -> impl Iterator<Item = (usize, HashMap<String, String>)> {
    Process::ancestors()
        .map_while(|process| Some((cpus::allowed(process.id)?, process.variables())))
}

/// Each ancestor's own variables say how many like it the machine has. A wrapper script is one of
/// as many as there are ranks, and the launcher is the only one. What is above the launcher does
/// not count, since all ranks may have been confined to a part of its CPUs.
pub(super) fn allotments(
    local_ranks: usize,
    ancestors: impl Iterator<Item = (usize, HashMap<String, String>)>,
    own: Env,
    role: fn() -> Role,
) -> Vec<Allotment> {
    let mut allotments = Vec::new();
    for (cpus, variables) in ancestors {
        let given = |name: &str| variables.get(name).cloned();
        // A wrapper may be what sets a size that the launcher leaves out.
        let completed =
            |name: &str| given(name).or_else(|| own(name).filter(|_| name.ends_with("WORLD_SIZE")));
        let found = detect(&given, role).or_else(|_| detect(&completed, role));
        let peers = found.map_or(1, |found| found.topology.local_size() as usize);
        let peers = if local_ranks.is_multiple_of(peers) { peers } else { 1 };
        allotments.push(Allotment { cpus, ranks: local_ranks / peers });
        if peers == 1 {
            break;
        }
    }
    allotments
}
