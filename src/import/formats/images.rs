//! Image folders and single images.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::encode;
use crate::import::feed::Feed;
use crate::import::folder::portable_name;
use crate::import::input::{Input, read_up_to, unreadable};
use crate::import::settings::Settings;
use crate::{Error, Result};

/// The classes of all the folders, so that a name has one number throughout.
pub(super) fn classes(inputs: &[Input]) -> Vec<String> {
    let scans: Vec<_> = inputs.iter().filter_map(|input| input.scan.as_ref()).collect();
    match scans[..] {
        [only] => only.classes.clone(),
        _ => Vec::from_iter(BTreeSet::from_iter(scans.iter().flat_map(|s| s.classes.clone()))),
    }
}

pub(super) fn read<'a>(input: &'a Input, classes: &[String], feed: &Feed<'a>) -> Result<()> {
    let Some(scan) = &input.scan else { return read_one(input, feed) };
    if !classes.is_empty() {
        feed.metadata("classes", &classes)?;
    }
    scan.warnings().into_iter().try_for_each(|warning| feed.note(warning))?;
    let strays = scan.passed_over - scan.unread_count();
    if strays > 0 {
        feed.note(format!("passed over {strays} entries that are not images"))?;
    }
    let unlabelled = scan.files.iter().filter(|file| file.label.is_none()).count();
    if unlabelled > 0 && !classes.is_empty() {
        feed.note(format!("{unlabelled} images are in no class folder, and have no label"))?;
    }
    let labels: Vec<u32> = match scan.classes == classes {
        true => (0..classes.len() as u32).collect(),
        false => {
            (scan.classes.iter().map(|name| classes.partition_point(|c| c < name) as u32)).collect()
        }
    };
    let (mut rest, mut position) = (&scan.files[..], 0);
    while !rest.is_empty() {
        let start = position;
        let within_job = rest.iter().take(256).take_while(|file| {
            let fits = position - start < JOB_SIZE as u64;
            position += if fits { file.stamp.size } else { 0 };
            fits
        });
        let files;
        (files, rest) = rest.split_at(within_job.count());
        let labels: Vec<_> = files.iter().map(|f| f.label.map(|l| labels[l as usize])).collect();
        feed.advance_to(position);
        feed.job(move |chunk| {
            let settings = chunk.settings;
            for (file, label) in files.iter().zip(labels) {
                let name = portable_name(&file.path);
                chunk.record(&name, Image::Required, |out| {
                    encode_image(
                        out,
                        &name,
                        label,
                        &read_file(&input.path.join(&file.path), settings)?,
                    );
                    Ok(())
                });
            }
        })?;
    }
    Ok(())
}

fn read_one(input: &Input, feed: &Feed) -> Result<()> {
    let mut image = Vec::new();
    read_up_to(&mut feed.stream(input)?, feed.settings.max_record_size + 1, &mut image)?;
    let name = portable_name(Path::new(input.path.file_name().unwrap_or_default()));
    feed.job(move |chunk| {
        chunk.record("the image", Image::Required, |out| {
            encode_image(out, &name, None, &image);
            Ok(())
        });
    })
}

fn encode_image(out: &mut Vec<u8>, name: &str, label: Option<u32>, image: &[u8]) {
    encode::map(out, 3);
    encode::text(out, "name");
    encode::text(out, name);
    encode::text(out, "label");
    match label {
        Some(label) => encode::unsigned(out, label.into()),
        None => encode::null(out),
    }
    encode::text(out, "image");
    encode::bytes(out, image);
}

pub(super) fn read_file(path: &Path, settings: &Settings) -> Result<Vec<u8>> {
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::data("it is not a regular file"));
    }
    settings.check_size(metadata.len())?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    read_up_to(&mut File::open(path).map_err(unreadable)?, metadata.len(), &mut bytes)?;
    Ok(bytes)
}
