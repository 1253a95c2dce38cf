//! The flags that say how to read other formats.

use std::path::PathBuf;
use std::sync::OnceLock;

use batchline::import::{Format, Import};
use batchline::text::Corpus;
use batchline::{ErrorKind, Result, ShardedList, Storage};

use super::cache::{Cache, size};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct RecordOptions {
    /// images, jsonl, json, json-columns, json-entries, csv, tsv, coco, webdataset, parquet, arrow,
    /// npy, npz, idx, cifar, text or list [default: detected]
    #[arg(long, value_name = "F")]
    format: Option<Format>,
    /// Threads that encode records [default: one for each core]
    #[arg(long, value_name = "W")]
    workers: Option<usize>,
    /// The encoding of text, such as utf-8, windows-1252 or shift_jis [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// JSON: the member of the file's one object that holds the records; .npz: the arrays to take
    #[arg(long, value_name = "KEY")]
    records_in: Option<String>,
    /// CSV: the character between cells, or `tab` [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    delimiter: Option<char>,
    /// CSV: the decimal mark, `.` or `,` [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    decimal: Option<char>,
    /// CSV: the line of the header, from 1, or 0 if there is none [default: detected]
    #[arg(long, value_name = "LINE")]
    header_line: Option<u64>,
    /// CSV: pass over the row at this line, such as one of units or totals; may be repeated
    #[arg(long, value_name = "LINE")]
    skip_line: Vec<u64>,
    /// CSV: whether quotes enclose cells [default: true, but detected in TSV]
    #[arg(long, value_name = "BOOL")]
    quotes: Option<bool>,
    /// CSV: a quote within a quoted cell has a backslash before it
    #[arg(long)]
    backslash_quotes: bool,
    /// CSV: fill up short rows with empty cells
    #[arg(long)]
    pad_rows: bool,
    /// CSV: keep this column as text; may be repeated
    #[arg(long, value_name = "NAME")]
    text_column: Vec<String>,
    /// The largest record, such as 1G [default: 256M]
    #[arg(long, value_name = "BYTES", value_parser = size, help_heading = "Limits")]
    max_record_size: Option<u64>,
    /// The deepest nesting in a record [default: 128]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_depth: Option<usize>,
    /// The most that one file decompresses to [default: 200 times its size, and at least 4G]
    #[arg(long, value_name = "BYTES", value_parser = size, help_heading = "Limits")]
    max_decompressed_size: Option<u64>,
    #[command(flatten)]
    cache: Cache,
    /// One for the whole command, so that all of it sees one commit of a hub repository.
    #[arg(skip)]
    storage: OnceLock<Storage>,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    records: RecordOptions,
    /// COCO: embed the image files from this folder
    #[arg(long, value_name = "FOLDER", help_heading = "Pictures")]
    images: Option<PathBuf>,
    /// Image folders: take the labels from this file of names and labels
    #[arg(long, value_name = "FILE", help_heading = "Pictures")]
    labels: Option<PathBuf>,
    /// The field that holds the image, in records that have several
    #[arg(long, value_name = "NAME", help_heading = "Pictures")]
    image_field: Option<String>,
    /// The most pixels in an image [default: 268435456]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_pixels: Option<u64>,
}

fn with<T>(import: Import, value: Option<T>, set: fn(Import, T) -> Import) -> Import {
    value.into_iter().fold(import, set)
}

impl RecordOptions {
    fn storage(&self) -> &Storage {
        self.storage.get_or_init(|| self.cache.storage())
    }

    pub fn import(&self, paths: &[PathBuf]) -> Import {
        let import = Import::from_paths(paths)
            .storage(self.storage().clone())
            .pad_rows(self.pad_rows)
            .backslash_quotes(self.backslash_quotes);
        let import = with(import, self.format, Import::format);
        let import = with(import, self.workers, Import::workers);
        let import = with(import, self.encoding.clone(), Import::encoding);
        let import = with(import, self.records_in.clone(), Import::records_in);
        let import = with(import, self.delimiter, Import::delimiter);
        let import = with(import, self.decimal, Import::decimal);
        let import = with(import, self.header_line, Import::header_line);
        let import = with(import, self.quotes, Import::quotes);
        let import = with(import, self.max_record_size, Import::max_record_size);
        let import = with(import, self.max_depth, Import::max_depth);
        let import = with(import, self.max_decompressed_size, Import::max_decompressed_size);
        let import = self.skip_line.iter().copied().fold(import, Import::skip_line);
        self.text_column.iter().fold(import, Import::text_column)
    }
}

impl Options {
    pub fn import(&self, paths: &[PathBuf]) -> Import {
        let import = self.records.import(paths);
        let import = with(import, self.images.clone(), Import::images);
        let import = with(import, self.labels.clone(), Import::labels);
        let import = with(import, self.image_field.clone(), Import::image_field);
        with(import, self.max_pixels, Import::max_pixels)
    }

    /// The list that `paths` name, unless another format is asked for.
    pub fn list(&self, paths: &[PathBuf]) -> Result<Option<ShardedList<super::Value>>> {
        let may_be_list = match self.records.format {
            Some(format) => format == Format::List && !paths.iter().any(|path| path.is_dir()),
            None => true,
        };
        let list = (may_be_list && self.labels.is_none())
            .then(|| super::as_list(self.records.storage(), paths));
        Ok(list.transpose()?.flatten().map(|list| list.cast()))
    }

    /// The corpus that `paths` name, unless a format is asked for.
    pub fn corpus(&self, paths: &[PathBuf]) -> Result<Option<Corpus>> {
        let may_be_one = |path: &PathBuf| {
            let is_prefix = !path.is_file() && (path.extension().is_none() || !super::is_url(path));
            path.as_os_str() != "-" && (is_prefix || super::has_extension(path, &["bin", "idx"]))
        };
        if self.records.format.is_some() || !paths.iter().all(may_be_one) {
            return Ok(None);
        }
        match self.records.storage().corpus(paths) {
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Unsupported) => {
                Err(error)
            }
            // The importers say what else is wrong.
            corpus => Ok(corpus.ok()),
        }
    }
}

fn character(text: &str) -> Result<char, String> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "give one character".to_owned()),
    }
}
