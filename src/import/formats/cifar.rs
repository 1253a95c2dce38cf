//! The binary version of CIFAR-10 and CIFAR-100: one or two labels, then three planes of 32×32.

use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::feed::Feed;
use crate::import::input::{Input, read_up_to};
use crate::import::{Format, encode};
use crate::{Error, Result};

const PLANE: usize = 32 * 32;
/// So many records of a file show which version it is.
const PROBED: usize = 16;

struct Version {
    /// Each label's field, and the number of its classes.
    labels: &'static [(&'static str, u8)],
    /// The file beside the records that names the classes of `label`.
    names: &'static str,
}

const VERSIONS: [Version; 2] = [
    Version { labels: &[("label", 10)], names: "batches.meta.txt" },
    Version { labels: &[("coarse_label", 20), ("label", 100)], names: "fine_label_names.txt" },
];

impl Version {
    fn record_size(&self) -> usize {
        self.labels.len() + 3 * PLANE
    }

    fn has_labels_in_range(&self, record: &[u8]) -> bool {
        self.labels.iter().zip(record).all(|((_, classes), label)| label < classes)
    }

    /// The file has no header, so only its size and its labels tell.
    fn of(input: &Input, feed: &Feed) -> Result<Option<&'static Self>> {
        let mut head = Vec::new();
        read_up_to(&mut feed.stream(input)?, (PROBED * 3 * PLANE) as u64, &mut head)?;
        let fits = |version: &&Self| {
            input.size.is_multiple_of(version.record_size() as u64)
                && head
                    .chunks(version.record_size())
                    .all(|record| version.has_labels_in_range(record))
        };
        Ok(VERSIONS.iter().find(fits).filter(|_| input.size > 0))
    }
}

pub(super) fn is_cifar(input: &Input, feed: &Feed) -> Result<bool> {
    Ok(input.path.extension().is_some_and(|end| end == "bin")
        && Version::of(input, feed)?.is_some())
}

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let by_name = (Format::from_name(&input.path) == Some(Format::Cifar)).then_some(&VERSIONS[0]);
    let version = by_name.or(Version::of(input, feed)?).ok_or_else(|| {
        Error::data("it is truncated, or is not CIFAR, whose records have 3073 or 3074 bytes")
    })?;
    if let Some(Ok(names)) = input.read_sibling(version.names, 1 << 20).map(String::from_utf8) {
        feed.metadata("classes", &Vec::from_iter(names.split_whitespace()))?;
    }
    let (mut stream, size, mut first) = (feed.stream(input)?, version.record_size(), 0);
    loop {
        let mut bytes = Vec::new();
        let length = read_up_to(&mut stream, (JOB_SIZE / size * size) as u64, &mut bytes)?;
        feed.job(move |chunk| {
            for (record, row) in bytes.chunks(size).zip(first..) {
                chunk.record(format_args!("row {row}"), Image::None, |out| {
                    encode_record(version, record, out)
                });
            }
        })?;
        if length == 0 {
            return Ok(());
        }
        first += length / size;
    }
}

fn encode_record(version: &Version, record: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if record.len() < version.record_size() {
        return Err(Error::data("the file is truncated"));
    } else if !version.has_labels_in_range(record) {
        return Err(Error::data("its label is none of CIFAR's"));
    }
    let (labels, planes) = record.split_at(version.labels.len());
    encode::map(out, 2 + labels.len());
    encode::text(out, "data");
    encode::array(out, planes.len());
    for pixel in 0..PLANE {
        (0..3).for_each(|channel| encode::unsigned(out, planes[channel * PLANE + pixel].into()));
    }
    encode::text(out, "shape");
    encode::array(out, 3);
    [32, 32, 3].into_iter().for_each(|length| encode::unsigned(out, length));
    for ((name, _), &label) in version.labels.iter().zip(labels) {
        encode::text(out, name);
        encode::unsigned(out, label.into());
    }
    Ok(())
}
