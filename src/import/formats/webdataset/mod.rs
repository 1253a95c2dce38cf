//! WebDataset: a tar file whose neighbouring members share a key.

mod census;
mod layout;
mod members;
mod sample;

pub(super) use layout::{Layout, find_classes};
pub(super) use sample::encode_member;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::import::chunk::JOB_SIZE;
use crate::import::feed::{Feed, SeekPoint};
use crate::import::folder::{describe_classes, is_picture};
use crate::import::format::PICKLED_CIFAR;
use crate::import::input::{Input, read_up_to};
use crate::import::notes::{SHOWN, listed};
use crate::{Error, Result};
use census::Census;
use members::{Member, split_name};
use sample::Sample;

/// `classes` are sorted.
pub(super) fn read(input: &Input, layout: &Layout, classes: &[String], feed: &Feed) -> Result<()> {
    if layout.has_classes() {
        feed.metadata("classes", &classes)?;
    }
    let other = "--format webdataset reads it without labels";
    if layout.class_depth.is_some() {
        feed.note(format!("its folders {} are taken as classes; {other}", listed(classes)))?;
        describe_classes(classes).map_or(Ok(()), |note| {
            feed.note(note.replace("instead", "instead, after unpacking it"))
        })?;
    } else if layout.own_class.is_some() && layout.own_class.as_ref() == classes.first() {
        feed.note(format!("each tar file is taken as a class, as ImageNet's are; {other}"))?;
    }
    let mut shard = Shard { layout, classes, feed, progress: Progress::default() };
    let mut stream = feed.stream_from(input, feed.from.offset)?;
    let outcome = members::each(&mut stream, &mut |member| shard.take_outer(member))
        .and_then(|zeros| check_padding(zeros, feed));
    // A sample that was open at a failure may lack members.
    if outcome.is_ok() {
        shard.close()?;
    }
    shard.send()?;
    let Progress { passed_over, first_passed_over, census, .. } = shard.progress;
    if passed_over > 0 {
        let names = listed(first_passed_over);
        feed.note(format!(
            "passed over {passed_over} members that belong to no sample, such as {names}"
        ))?;
    }
    census.report(feed).and(outcome)
}

/// A download that stopped in a file of the full size leaves zeros, which read as the archive's end.
fn check_padding(zeros: Range<u64>, feed: &Feed) -> Result<()> {
    // Writers fill up a record of 10 KiB, or else of a power of two.
    let record = 1 << feed.from.offset.wrapping_add(zeros.end).trailing_zeros().min(20);
    let count = zeros.end - zeros.start;
    if count <= 1536 + u64::max(record, 10 << 10) {
        return Ok(());
    }
    let fault = format!("it ends in {count} bytes of zeros, as an unfinished download does");
    if feed.settings.is_stream { Err(Error::data(fault)) } else { feed.flaw(fault) }
}

struct Shard<'s, 'a> {
    layout: &'s Layout,
    classes: &'s [String],
    feed: &'s Feed<'a>,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    open: Option<Sample>,
    whole: Vec<Sample>,
    whole_size: u64,
    /// Where the first sample that is not yet sent starts.
    start: Option<u64>,
    /// Hashes of the keys so far, and of their members.
    seen: HashSet<u64>,
    has_repeated_key: bool,
    census: Census,
    passed_over: u64,
    first_passed_over: Vec<String>,
}

impl Shard<'_, '_> {
    fn take_outer(&mut self, member: Member) -> Result<()> {
        let Layout { has_inner_archives, class_depth, .. } = *self.layout;
        match member.name.strip_suffix(".tar") {
            Some(folder) if has_inner_archives && split_name(member.name).is_some() => {
                members::each(member.content, &mut |inner| {
                    let (Member { name, size, is_file, content, .. }, start) = (inner, None);
                    let name = &format!("{folder}/{name}");
                    self.take(Member { name, size, is_file, start, content })
                })
                .map(drop)
            }
            _ if has_inner_archives
                && class_depth.is_none()
                && !is_picture(Path::new(member.name)) =>
            {
                self.pass_over(member.name)
            }
            _ => self.take(member),
        }
    }

    fn pass_over(&mut self, name: &str) -> Result<()> {
        let Progress { passed_over, first_passed_over: names, .. } = &mut self.progress;
        *passed_over += 1;
        names.extend((names.len() < SHOWN).then(|| name.to_owned()));
        Ok(())
    }

    fn take(&mut self, Member { name, size, is_file, start, content }: Member) -> Result<()> {
        refuse_cifar(name)?;
        let parts = match self.layout.has_classes() {
            // A picture's name may have dots of its own.
            true => {
                split_name(name).and(name.rsplit_once('.')).filter(|_| is_picture(Path::new(name)))
            }
            false => split_name(name),
        };
        let Some((key, extension)) = parts else {
            return self.pass_over(name);
        };
        let (extension, key_hash) = (extension.to_lowercase(), xxh3_64(key.as_bytes()));
        let is_new_member =
            self.progress.seen.insert(xxh3_64_with_seed(extension.as_bytes(), key_hash));
        if self.progress.open.as_ref().is_none_or(|sample| sample.key != key) {
            self.close()?;
            if self.progress.whole.is_empty() {
                self.progress.start = start;
            }
            if !self.progress.seen.insert(key_hash) {
                self.repeat(key, is_new_member)?;
            }
        }
        let label = self.layout.has_classes().then(|| {
            let folder = || key.rsplit_once('/')?.0.split('/').nth(self.layout.class_depth?);
            let class = self.layout.own_class.as_deref().or_else(folder)?;
            self.classes.binary_search_by(|known| known.as_str().cmp(class)).ok()
        });
        let new = || Sample { key: key.to_owned(), members: Vec::new(), size: 0, label };
        let (sample, settings) = (self.progress.open.get_or_insert_with(new), self.feed.settings);
        // Past the limit one more member is listed, to carry the error.
        if settings.check_size(sample.size).is_err() {
            return Ok(());
        }
        sample.size = sample.size.saturating_add(size).saturating_add(extension.len() as u64);
        let content = if !is_file {
            Err(Error::data(
                "it is not a file; `tar --dereference --hard-dereference` stores links as files",
            ))
        } else if let Err(error) = settings.check_size(sample.size) {
            // Failing here saves reading through the member.
            Err(if settings.skip_bad { error } else { return Err(error) })
        } else {
            let mut bytes = Vec::with_capacity(size.min(16 << 20) as usize);
            if read_up_to(content, size, &mut bytes)? as u64 != size {
                return Err(Error::data("the file is truncated"));
            }
            Ok(bytes)
        };
        sample.members.push((extension, content));
        Ok(())
    }

    /// A key comes again: as another sample, or with a member that its sample lacked.
    fn repeat(&mut self, key: &str, is_new_member: bool) -> Result<()> {
        if is_new_member {
            return Err(Error::config(
                "it is apart from the other members of its key; \
                 make the archive again with `tar --sort=name`",
            ));
        }
        match std::mem::replace(&mut self.progress.has_repeated_key, true) {
            false => self.feed.note(format!("the key {key:?} comes again, and is another sample")),
            true => Ok(()),
        }
    }

    fn close(&mut self) -> Result<()> {
        let Progress { open, whole, whole_size, census, .. } = &mut self.progress;
        if let Some(sample) = open.take() {
            // A compressed member counts for more, since it grows.
            let packed = sample.members.iter().any(|member| member.0.ends_with("gz"));
            let weight = sample.size.saturating_add(if packed { JOB_SIZE as u64 / 8 } else { 256 });
            *whole_size = whole_size.saturating_add(weight);
            census.add(&sample);
            whole.push(sample);
        }
        if *whole_size >= JOB_SIZE as u64 { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        self.progress.whole_size = 0;
        let samples = std::mem::take(&mut self.progress.whole);
        if let Some(start) = self.progress.start.take() {
            self.feed.seek_point(SeekPoint { offset: self.feed.from.offset + start, number: 0 });
        }
        self.feed.job(|chunk| samples.into_iter().for_each(|sample| sample.encode(chunk)))
    }
}

/// CIFAR is downloaded as a tar file, whose members would be a few records of opaque bytes.
fn refuse_cifar(name: &str) -> Result<()> {
    match name.split_once('/').map(|(folder, _)| folder) {
        Some("cifar-10-batches-py" | "cifar-100-python") => Err(Error::config(PICKLED_CIFAR)),
        Some("cifar-10-batches-bin" | "cifar-100-binary") => Err(Error::config(
            "it holds all of CIFAR's splits; unpack it, and name the .bin files of one",
        )),
        _ => Ok(()),
    }
}
