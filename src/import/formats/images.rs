//! Image folders and single images.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use super::webdataset::encode_member;
use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::encode::{self, Open};
use crate::import::feed::Feed;
use crate::import::folder::{CAPTIONS, ImageFile, portable_name};
use crate::import::input::{Input, read_up_to, unreadable};
use crate::import::settings::Settings;
use crate::list::fields;
use crate::{Error, Result};

/// The classes of all the folders, with those of the tar files, so that a name has one number
/// throughout.
pub(super) fn classes(inputs: &[Input], mut of_archives: BTreeSet<String>) -> Vec<String> {
    let scans: Vec<_> = inputs.iter().filter_map(|input| input.scan.as_ref()).collect();
    match scans[..] {
        [only] if of_archives.is_empty() => only.classes.clone(),
        _ => {
            of_archives.extend(scans.iter().flat_map(|scan| scan.classes.clone()));
            Vec::from_iter(of_archives)
        }
    }
}

pub(super) fn read<'a>(input: &'a Input, classes: &[String], feed: &Feed<'a>) -> Result<()> {
    let Some(scan) = &input.scan else { return read_one(input, feed) };
    if !classes.is_empty() {
        feed.metadata("classes", &classes)?;
    }
    let warnings = scan.warnings("--labels FILE reads a file of names and labels");
    warnings.into_iter().try_for_each(|warning| feed.note(warning))?;
    let strays = scan.passed_over - scan.unread_count();
    if strays > 0 {
        feed.note(format!("passed over {strays} entries that are not images"))?;
    }
    let unlabelled = scan.files.iter().filter(|file| file.label.is_none()).count();
    if unlabelled > 0 && !classes.is_empty() && !scan.is_relabelled {
        feed.note(format!("{unlabelled} images are in no class folder, and have no label"))?;
    }
    let labels: Vec<i64> = match scan.classes == classes {
        _ if !scan.numbers.is_empty() => scan.numbers.clone(),
        true => (0..classes.len() as i64).collect(),
        false => {
            (scan.classes.iter().map(|name| classes.partition_point(|c| c < name) as i64)).collect()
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
                    let path = input.path.join(&file.path);
                    let (open, image) = (Open::new(out), read_file(&path, settings)?);
                    let len = encode_image(out, &name, label, &file.columns, &image)
                        + encode_captions(out, &path, scan.captions, file, settings)?;
                    for (field, path) in &file.partners {
                        let partner = read_file(&input.path.join(path), settings);
                        encode::text(out, field);
                        encode::bytes(
                            out,
                            &partner.map_err(|error| error.context(path.display()))?,
                        );
                    }
                    open.close(out, encode::map, len + file.partners.len());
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
            let open = Open::new(out);
            let len = encode_image(out, &name, None, &[], &image);
            open.close(out, encode::map, len);
            Ok(())
        });
    })
}

/// Appends fields, and says how many.
fn encode_image(
    out: &mut Vec<u8>,
    name: &str,
    label: Option<i64>,
    columns: &[u8],
    image: &[u8],
) -> usize {
    encode::text(out, "name");
    encode::text(out, name);
    let needs_label = fields(columns).all(|(column, _)| column != "label");
    if needs_label {
        encode::text(out, "label");
        encode::optional(out, label);
    }
    encode::text(out, "image");
    encode::bytes(out, image);
    for (column, value) in fields(columns) {
        encode::text(out, column);
        out.extend_from_slice(value);
    }
    2 + usize::from(needs_label) + fields(columns).count()
}

/// Appends a field for each kind of caption that the folder has, and says how many.
fn encode_captions(
    out: &mut Vec<u8>,
    path: &Path,
    kinds: [bool; 2],
    file: &ImageFile,
    settings: &Settings,
) -> Result<usize> {
    let mut kinds =
        CAPTIONS.into_iter().zip(file.captions).zip(kinds).filter(|&(_, is_read)| is_read);
    kinds.try_fold(0, |count, ((extension, exists), _)| {
        if exists {
            (read_file(&path.with_extension(extension), settings))
                .and_then(|content| encode_member(extension, &content, settings, out))
                .map_err(|error| error.context(format_args!("its .{extension} file")))?;
        } else {
            encode::text(out, extension);
            encode::null(out);
        }
        Ok(count + 1)
    })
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
