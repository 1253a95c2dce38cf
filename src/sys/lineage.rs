//! This process and its ancestors, as Linux's `/proc` shows them. Elsewhere there are none.

use std::collections::HashMap;
use std::fs;

/// SIGTSTP in a mask of signals.
const TERMINAL_STOP: u64 = 1 << 19;

#[derive(Default)]
pub(crate) struct Process {
    pub(crate) id: u32,
    /// Ticks since boot. Ids are reused, but not with the same start.
    pub(crate) started: u64,
    parent: u32,
    /// It has a terminal, and ignores Ctrl-Z as a shell with job control does.
    pub(crate) controls_jobs: bool,
    /// Its group holds the terminal without leading the session, so a shell has handed it over.
    pub(crate) is_foreground_job: bool,
}

impl Process {
    pub(crate) fn own() -> Option<Self> {
        Self::read(std::process::id())
    }

    /// The parent first. One that `/proc` hides, as it may another user's, has only its id, and is
    /// the last.
    pub(crate) fn ancestors() -> impl Iterator<Item = Self> {
        let parent = |&Self { parent: id, .. }: &Self| {
            (id != 0).then(|| Self::read(id).unwrap_or(Self { id, ..Self::default() }))
        };
        std::iter::successors(Self::own(), parent).skip(1)
    }

    fn read(id: u32) -> Option<Self> {
        let stat = file(id, "stat");
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        // The numbers are those of proc(5). The name, which may hold anything, is the second.
        let field = |number: usize| fields.get(number - 3).copied();
        let (group, session, has_terminal) = (field(5)?, field(6)?, field(7)? != "0");
        let ignored: u64 = field(33)?.parse().ok()?;
        Some(Self {
            id,
            started: field(22)?.parse().ok()?,
            parent: field(4)?.parse().ok()?,
            controls_jobs: has_terminal && ignored & TERMINAL_STOP != 0,
            is_foreground_job: has_terminal && group == field(8)? && group != session,
        })
    }

    /// The variables that it was started with, less the empty ones. Another user's has none.
    pub(crate) fn variables(&self) -> HashMap<String, String> {
        let text = file(self.id, "environ");
        let pairs = text.split('\0').filter_map(|pair| pair.split_once('='));
        pairs.filter(|pair| !pair.1.is_empty()).map(|(k, v)| (k.into(), v.into())).collect()
    }

    /// The first word of its command line, where a daemon may say what it is doing.
    pub(crate) fn title(&self) -> String {
        file(self.id, "cmdline").split('\0').next().unwrap_or_default().trim_end().to_owned()
    }

    pub(crate) fn control_groups(&self) -> String {
        file(self.id, "cgroup")
    }
}

fn file(id: u32, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{name}")).unwrap_or_default()).into()
}
