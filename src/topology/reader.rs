//! Reading numbers from variables, with errors that name them.

use super::place::Topology;
use crate::{Error, Result};

/// Looks up an environment variable.
pub(super) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The local rank and size of a rank that is told of no neighbours.
pub(super) const ALONE: (u32, u32) = (0, 1);

pub(super) fn process_env(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// Reads variables and remembers them, so that an error can name them.
pub(super) struct Reader<'a> {
    pub(super) env: Env<'a>,
    seen: Vec<String>,
    /// What had to be assumed.
    pub(super) warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(env: Env<'a>) -> Self {
        Self { env, seen: Vec::new(), warnings: Vec::new() }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        (self.env)(name).is_some()
    }

    pub(super) fn text(&mut self, name: &str) -> Option<String> {
        let text = (self.env)(name)?;
        let entry = format!("{name}={text}");
        if !self.seen.contains(&entry) {
            self.seen.push(entry);
        }
        Some(text)
    }

    pub(super) fn optional(&mut self, name: &str) -> Result<Option<u32>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        text.trim().parse().map(Some).map_err(|cause| {
            Error::config(format!("{name}={text} is not a rank or a size")).with_source(cause)
        })
    }

    pub(super) fn required(&mut self, name: &str) -> Result<u32> {
        self.optional(name)?.ok_or_else(|| self.unset(name))
    }

    /// The first of `names` that is set.
    pub(super) fn first(&mut self, names: &[&str]) -> Result<Option<u32>> {
        names.iter().find(|name| self.has(name)).map_or(Ok(None), |name| self.optional(name))
    }

    pub(super) fn one_of(&mut self, names: &[&str]) -> Result<u32> {
        self.first(names)?.ok_or_else(|| self.unset(&names.join(" or ")))
    }

    pub(super) fn pair(&mut self, rank: &str, size: &str) -> Result<(u32, u32)> {
        Ok((self.required(rank)?, self.required(size)?))
    }

    pub(super) fn place(&self, world: (u32, u32), local: (u32, u32)) -> Result<Topology> {
        let topology = Topology::new(world.0, world.1)
            .and_then(|topology| topology.with_local(local.0, local.1))
            .map_err(|cause| self.contradiction(cause))?;
        if local.1 == world.1 && local.0 != world.0 {
            let cause = Error::config("on one machine, a rank and its local rank are the same");
            return Err(self.contradiction(cause));
        }
        Ok(topology)
    }

    pub(super) fn place_node(
        &self,
        topology: Topology,
        node: (Option<u32>, Option<u32>),
    ) -> Result<Topology> {
        match node {
            (None, None) => Ok(topology),
            (None, Some(count)) => topology.with_node_count(count),
            (Some(rank), Some(count)) => topology.with_node(rank, count),
            (Some(rank), None) => topology.with_node_rank(rank),
        }
        .map_err(|cause| self.contradiction(cause))
    }

    /// What has been read, as `NAME=value, NAME=value`.
    pub(super) fn seen(&self) -> String {
        self.seen.join(", ")
    }

    /// `names` is a variable, or several of which the last is the one to set by hand.
    pub(super) fn unset(&self, names: &str) -> Error {
        let last = names.rsplit(' ').next().unwrap_or(names);
        let meaning = match last {
            "RANK" => "this process's number in the job, from 0",
            "WORLD_SIZE" => "the number of processes that the launcher starts in all",
            "LOCAL_RANK" => "this process's number on its machine, from 0",
            "LOCAL_WORLD_SIZE" => {
                "the number of processes that the launcher starts on this machine"
            }
            "PET_NODE_RANK" => "this machine's number, from 0",
            "PET_NNODES" => "the number of machines",
            _ => "what the launcher gave it",
        };
        let lack = match self.seen.is_empty() {
            true => format!("the launcher's environment lacks {names}"),
            false => format!("the environment has {} but lacks {names}", self.seen()),
        };
        Error::config(format!("{lack}: set {last} to {meaning}"))
    }

    pub(super) fn contradiction(&self, cause: Error) -> Error {
        cause.context(format_args!("{} contradict each other", self.seen()))
    }
}
