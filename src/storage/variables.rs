//! The environment variables that services are set up by.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// It has no `Debug`, since it holds keys.
#[derive(Clone)]
pub(super) struct Variables(pub(super) BTreeMap<String, String>);

impl Variables {
    pub(super) fn from_env() -> Self {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self(std::env::vars_os().filter_map(as_text).collect())
    }

    /// An empty value counts as none.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Where programs keep their caches.
    pub(super) fn cache_home(&self) -> PathBuf {
        let in_home = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
        self.get("XDG_CACHE_HOME").map_or_else(in_home, PathBuf::from)
    }
}
