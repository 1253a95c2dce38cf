//! Tar files that are no WebDataset shards: folders of pictures, and tar files of tar files.

use std::collections::BTreeSet;
use std::path::Path;

use super::members::{self, Member, split_name};
use crate::Result;
use crate::import::feed::Feed;
use crate::import::folder::is_picture;
use crate::import::input::{Input, stopped};

/// So many members may be something else, such as a licence.
const MOST_OTHERS: usize = 16;
/// So many members of an inner tar file speak for it.
const PROBED: usize = 8;

/// What an archive of nothing but pictures and inner archives holds.
#[derive(Default)]
pub(crate) struct Layout {
    /// Those of its pictures. An inner archive counts as a folder.
    folders: BTreeSet<String>,
    pub(super) has_inner_archives: bool,
    /// Whether a picture comes with other members, which are then what labels it.
    has_samples: bool,
    others: usize,
    /// Which folder in a member's path is its class.
    pub(super) class_depth: Option<usize>,
}

impl Layout {
    /// Looks only as far as it takes to recognize an ordinary shard.
    pub fn of(input: &Input, feed: &Feed) -> Self {
        let (mut layout, mut last_key) = (Self::default(), String::new());
        let mut visit = |member: Member| layout.add(member, &mut last_key);
        // The real reading reports a failure after the records before it.
        let _ = match input.uncompressed(&feed.gauge) {
            Ok(Some(file)) => members::each_by_seeking(file, &mut visit),
            _ => feed.stream(input).and_then(|mut stream| members::each(&mut stream, &mut visit)),
        };
        if layout.others > MOST_OTHERS { Self::default() } else { layout }
    }

    fn add(&mut self, member: Member, last_key: &mut String) -> Result<()> {
        let Some((key, _)) = split_name(member.name) else { return Ok(()) };
        let is_same_sample = key == last_key;
        key.clone_into(last_key);
        match (member.name.strip_suffix(".tar"), member.name.rsplit_once('/')) {
            _ if is_same_sample => self.others = usize::MAX,
            (Some(folder), _) => self.add_archive(folder, member),
            (None, Some((folder, file))) if is_picture(Path::new(file)) => {
                self.folders.insert(folder.to_owned());
            }
            _ => self.others += 1,
        }
        if self.others > MOST_OTHERS { Err(stopped()) } else { Ok(()) }
    }

    fn add_archive(&mut self, folder: &str, archive: Member) {
        let (mut keys, mut count, mut pictures) = (BTreeSet::new(), 0, 0);
        let _ = members::each(archive.content, &mut |member| {
            if let Some((key, _)) = split_name(member.name) {
                keys.insert(key.to_owned());
                count += 1;
                pictures += usize::from(is_picture(Path::new(member.name)));
            }
            if count < PROBED { Ok(()) } else { Err(stopped()) }
        });
        if pictures == 0 {
            // It is a sample's own content.
            self.others = usize::MAX;
        }
        self.has_inner_archives = true;
        self.has_samples |= keys.len() < count;
        self.folders.insert(folder.to_owned());
    }

    fn names_at(&self, depth: usize) -> impl Iterator<Item = &str> {
        self.folders.iter().filter_map(move |folder| folder.split('/').nth(depth))
    }

    /// The outermost level at which its folders differ.
    fn branching_depth(&self) -> Option<usize> {
        let mut counts = (0..).map(|depth| BTreeSet::from_iter(self.names_at(depth)).len());
        counts.by_ref().take_while(|&count| count > 0).position(|count| count > 1)
    }
}

/// Marks the archives whose folders are classes, and gives their names. An archive with a single
/// folder, such as the last of a sorted set, follows the others.
pub(crate) fn find_classes(layouts: &mut [Layout]) -> BTreeSet<String> {
    let is_folders = |layout: &Layout| !layout.has_samples && !layout.folders.is_empty();
    let depths =
        layouts.iter().filter(|layout| is_folders(layout)).filter_map(Layout::branching_depth);
    let (Some(depth), mut classes) = (depths.min(), BTreeSet::new()) else {
        return BTreeSet::new();
    };
    for layout in layouts.iter_mut().filter(|layout| is_folders(layout)) {
        layout.class_depth = Some(depth);
        classes.extend(layout.names_at(depth).map(str::to_owned));
    }
    classes
}
