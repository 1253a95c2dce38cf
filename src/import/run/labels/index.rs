//! Which image a name in a file of labels stands for.

use std::collections::HashMap;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::import::folder::{ImageFile, portable_name};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Match {
    None,
    One(u32),
    Several,
}

pub(super) type Find<'a> = dyn Fn(&str) -> Match + 'a;

/// Keyed by the hashes of names, with and without their extension.
pub(super) struct Index {
    /// With a `/` at each end.
    root: String,
    paths: HashMap<u64, Match>,
    /// Paths without some of their leading folders.
    endings: HashMap<u64, Match>,
}

impl Index {
    pub fn new(root: &Path, files: &[ImageFile]) -> Self {
        let root = format!("/{}/", portable_name(root).trim_matches('/'));
        let mut index = Self { root, paths: HashMap::new(), endings: HashMap::new() };
        let enter = |names: &mut HashMap<_, _>, name: &str, file| {
            for name in [name, name.rsplit_once('.').map_or("", |(stem, _)| stem)] {
                let entry = names.entry(xxh3_64(name.as_bytes()));
                entry.and_modify(|found| *found = Match::Several).or_insert(Match::One(file));
            }
        };
        for (file, number) in files.iter().zip(0..) {
            let path = portable_name(&file.path);
            enter(&mut index.paths, &path, number);
            for (slash, _) in path.match_indices('/') {
                enter(&mut index.endings, &path[slash + 1..], number);
            }
        }
        index
    }

    /// `base` is the folder, below the root, of the file that has the name.
    pub fn find(&self, base: &Path, name: &str) -> Match {
        let name = name.replace('\\', "/");
        let name = name.trim().trim_start_matches("./").trim_start_matches('/');
        let get = |names: &HashMap<_, _>, name: &str| names.get(&xxh3_64(name.as_bytes())).copied();
        // The name may start with the root's own name, or with more of its path.
        let below_root = || {
            let mut ends = name.match_indices('/').map(|(slash, _)| slash + 1);
            ends.find_map(|end| {
                get(&self.paths, &name[end..])
                    .filter(|_| self.root.ends_with(&format!("/{}", &name[..end])))
            })
        };
        (get(&self.paths, &portable_name(&base.join(name))).or_else(|| get(&self.paths, name)))
            .or_else(|| get(&self.endings, name))
            .or_else(below_root)
            .unwrap_or(Match::None)
    }
}
