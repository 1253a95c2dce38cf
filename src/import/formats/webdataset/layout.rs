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
    /// How many of those are pictures outside any folder.
    bare_pictures: usize,
    /// Its own name, if it is one of ImageNet's archives of a class each.
    pub(super) own_class: Option<String>,
    /// Which folder in a member's path is its class.
    pub(super) class_depth: Option<usize>,
}

impl Layout {
    /// Under `--format webdataset`, a tar file is read as webdataset reads it.
    pub fn for_settings(input: &Input, feed: &Feed) -> Self {
        if feed.settings.format.is_none() { Self::of(input, feed) } else { Self::default() }
    }

    /// Looks only as far as it takes to recognize an ordinary shard.
    fn of(input: &Input, feed: &Feed) -> Self {
        let (mut layout, mut last) = (Self::default(), String::new());
        let mut visit = |member: Member| layout.add(member, &mut last);
        // The real reading reports a failure after the records before it.
        let _ = match input.uncompressed(&feed.gauge) {
            Ok(Some(file)) => members::each_by_seeking(file, &mut visit),
            _ => feed.stream(input).and_then(|mut stream| members::each(&mut stream, &mut visit)),
        };
        if layout.others > 0 && layout.others == layout.bare_pictures && layout.folders.is_empty() {
            let name = input.path.file_name().unwrap_or_default().to_string_lossy();
            let is_synset = |stem: &&str| {
                stem.strip_prefix('n').is_some_and(|id| id.len() == 8 && id.parse::<u32>().is_ok())
            };
            let own_class = name.split('.').next().filter(is_synset).map(str::to_owned);
            return Self { own_class, bare_pictures: layout.bare_pictures, ..Self::default() };
        }
        if layout.others > MOST_OTHERS {
            Self::default()
        } else {
            Self { bare_pictures: 0, ..layout }
        }
    }

    pub fn has_classes(&self) -> bool {
        self.class_depth.is_some() || self.own_class.is_some()
    }

    /// Whether it starts with pictures that nothing labels.
    pub fn is_unlabelled(&self) -> bool {
        self.bare_pictures > 0 && self.own_class.is_none()
    }

    /// `last` is the name of the member before.
    fn add(&mut self, member: Member, last: &mut String) -> Result<()> {
        let Some((key, extension)) = split_name(member.name) else { return Ok(()) };
        let pictures = [member.name, last].map(|name| is_picture(Path::new(name)));
        // `cat.0.jpg` and `cat.1.jpg` are two pictures, and `a.left.jpg` and `a.right.jpg` a sample.
        let is_numbered = pictures == [true; 2]
            && key.contains('/')
            && extension.contains(|c: char| c.is_ascii_digit());
        let is_same_sample = split_name(last).is_some_and(|(last, _)| last == key)
            && !is_numbered
            && (pictures.contains(&true) || member.name.ends_with(".tar"));
        member.name.clone_into(last);
        match (member.name.strip_suffix(".tar"), member.name.rsplit_once('/')) {
            _ if is_same_sample => self.others = usize::MAX,
            (Some(folder), _) => self.add_archive(folder, member),
            (None, Some((folder, file))) if is_picture(Path::new(file)) => {
                self.folders.insert(folder.to_owned());
            }
            _ => {
                self.others += 1;
                self.bare_pictures += usize::from(pictures[0]);
            }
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
    let mut classes =
        BTreeSet::from_iter(layouts.iter().filter_map(|layout| layout.own_class.clone()));
    let Some(depth) = depths.min() else { return classes };
    for layout in layouts.iter_mut().filter(|layout| is_folders(layout)) {
        layout.class_depth = Some(depth);
        classes.extend(layout.names_at(depth).map(str::to_owned));
    }
    classes
}
