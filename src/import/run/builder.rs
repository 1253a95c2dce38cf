//! The public face of an import.

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::collector::Output;
use super::event::{Event, Observer, tell};
use super::shuffle::Shuffle;
use super::{labels, paths, pipeline, remote};
use crate::import::Format;
use crate::import::input::{Input, Mirror};
use crate::import::settings::Settings;
use crate::list::{
    AbsentFields, Codec, ListWriter, OldShards, SerializedList, ShardWriter, ShardedList,
    manifest_at,
};
use crate::storage::{Location, Storage, shown};
use crate::{BoxError, Error, Result};

/// Reads files of other formats as records that a serde struct can read by field name.
///
/// Each setting is also the flag of that name of `batchline pack`, which is how messages spell it;
/// `check_images(false)` is `--no-check-images`. The same input gives the same list, byte for byte.
///
/// ```
/// use batchline::import::Import;
///
/// #[derive(serde::Deserialize)]
/// struct Penguin {
///     species: String,
///     mass: Option<f32>,
/// }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("penguins.csv");
/// std::fs::write(&path, "species;island;mass\nAdelie;Dream;3,75\nGentoo;Biscoe;NA\n")?;
/// let list = Import::new(&path).to_list::<Penguin>()?;
/// assert_eq!(list.get(0)?.mass, Some(3.75));
/// assert_eq!(list.get(1)?.mass, None);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[must_use]
pub struct Import {
    paths: Vec<PathBuf>,
    settings: Settings,
    observer: Box<Observer>,
    storage: Storage,
    shuffle: Option<u64>,
    /// Local copies of what the settings name by URL.
    mirrors: Vec<Mirror>,
}

impl Import {
    /// Reads a file, a folder, or shards named with braces or a glob, such as
    /// `train-{000..127}.tar`. Each may be a URL.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::from_paths(&[path.into()])
    }

    /// Reads several inputs, one after another. A bare path, which would iterate over its
    /// components, is refused:
    ///
    /// ```compile_fail,E0308
    /// batchline::import::Import::from_paths(std::path::Path::new("data/train.csv"));
    /// ```
    pub fn from_paths(paths: &[impl AsRef<Path>]) -> Self {
        let paths = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        let (settings, storage) = (Settings::default(), Storage::new());
        Self {
            paths,
            settings,
            observer: Box::new(trace),
            storage,
            shuffle: None,
            mirrors: Vec::new(),
        }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// The format of the inputs. By default each file's content and name decide.
    pub fn format(self, format: Format) -> Self {
        self.set(|settings| settings.format = Some(format))
    }

    /// Leaves out bad records, and the rest of a file that breaks off, instead of failing. Each is
    /// reported as [`Event::Skipped`].
    pub fn skip_bad(self, skip: bool) -> Self {
        self.set(|settings| settings.skip_bad = skip)
    }

    /// The number of threads that encode records. The default is one for each core. Fewer are
    /// used if the system allows no more.
    pub fn workers(self, count: usize) -> Self {
        self.set(|settings| settings.workers = Some(count))
    }

    /// The encoding of text without a byte-order mark, such as `utf-8` or `shift_jis`.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        self.set(|settings| settings.encoding = Some(label.into()))
    }

    /// JSON: the member of the file's one object that holds the array of records. `.npz`: the
    /// arrays to take, by their names or a word in them, with commas between.
    pub fn records_in(self, key: impl Into<String>) -> Self {
        self.set(|settings| settings.records_in = Some(key.into()))
    }

    /// CSV: the character between cells.
    pub fn delimiter(self, delimiter: char) -> Self {
        self.set(|settings| settings.table.delimiter = Some(delimiter))
    }

    /// CSV: the decimal mark, `.` or `,`.
    pub fn decimal(self, mark: char) -> Self {
        self.set(|settings| settings.table.decimal = Some(mark))
    }

    /// CSV: the line of the header, from 1. With 0 there is none, and the fields are `column_1`,
    /// `column_2` and so on.
    pub fn header_line(self, line: u64) -> Self {
        self.set(|settings| settings.table.header_line = Some(line))
    }

    /// CSV: passes over the row at this line, such as one of units or of totals. Call it once for
    /// each line.
    pub fn skip_line(self, line: u64) -> Self {
        self.set(|settings| settings.table.skipped_lines.push(line))
    }

    /// CSV: whether `"` encloses cells, or is a character like any other.
    pub fn quotes(self, enclose: bool) -> Self {
        self.set(|settings| settings.table.quotes = Some(enclose))
    }

    /// CSV: whether a quote within a quoted cell is written `\"`, as Spark and MySQL do.
    pub fn backslash_quotes(self, escaped: bool) -> Self {
        self.set(|settings| settings.table.backslash_quotes = escaped)
    }

    /// CSV: fills up short rows with empty cells, instead of calling them bad.
    pub fn pad_rows(self, pad: bool) -> Self {
        self.set(|settings| settings.table.pad_rows = pad)
    }

    /// CSV: keeps this column as text, whatever it looks like. Call it once for each column.
    pub fn text_column(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.table.text_columns.push(name.into()))
    }

    /// COCO: the folder of the image files, which are then embedded in the records.
    pub fn images(self, folder: impl Into<PathBuf>) -> Self {
        self.set(|settings| settings.images = Some(folder.into()))
    }

    /// Image folders: takes the labels from this file of names and labels, and not from the
    /// names of the folders.
    pub fn labels(self, file: impl Into<PathBuf>) -> Self {
        self.set(|settings| settings.labels = Some(file.into()))
    }

    /// The field that holds the image, in records that have several. The list remembers it.
    pub fn image_field(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.image_field = Some(name.into()))
    }

    /// Whether images are checked, and JPEGs indexed so that a crop decodes only its own blocks.
    /// On by default. It needs the feature `image`, which another crate may turn on; without
    /// that, images are stored unchecked.
    pub fn check_images(self, check: bool) -> Self {
        self.set(|settings| settings.check_images = check)
    }

    /// Shrinks images whose longer side is above this many pixels, which loses detail.
    #[cfg(feature = "image")]
    pub fn max_side(self, pixels: u32) -> Self {
        self.set(|settings| settings.max_side = Some(pixels))
    }

    /// The most pixels in an image.
    #[cfg(feature = "image")]
    pub fn max_pixels(self, pixels: u64) -> Self {
        self.set(|settings| settings.decoder = settings.decoder.clone().max_pixels(pixels))
    }

    /// The most bytes in a record, as read and as stored. The default is 256 MiB.
    pub fn max_record_size(self, bytes: u64) -> Self {
        self.set(|settings| settings.max_record_size = bytes)
    }

    /// The deepest nesting within a record. The default is 128.
    pub fn max_depth(self, levels: usize) -> Self {
        self.set(|settings| settings.max_depth = levels)
    }

    /// The most bytes that one file may decompress to. The default is 200 times its size, and at
    /// least 4 GiB.
    pub fn max_decompressed_size(self, bytes: u64) -> Self {
        self.set(|settings| settings.max_decompressed_size = Some(bytes))
    }

    /// How URLs are read and written; by default as [`Storage::new`] would.
    pub fn storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Gives the records in a random order that follows from `seed`. They wait in temporary files,
    /// beside a local output or else in the system's folder for them.
    pub fn shuffle(self, seed: u64) -> Self {
        Self { shuffle: Some(seed), ..self }
    }

    /// Hears of progress, guesses and skipped records, on the calling thread. An `Err` ends the
    /// import. By default guesses and skipped records are `tracing` warnings.
    pub fn on_event(
        mut self,
        observer: impl FnMut(Event<'_>) -> Result<(), BoxError> + Send + 'static,
    ) -> Self {
        self.observer = Box::new(observer);
        self
    }

    /// Imports into a list in memory.
    pub fn to_list<T>(self) -> Result<SerializedList<T>> {
        self.fill(None)
    }

    /// Imports into the list file at `path`. A failure leaves an older file of that name as it was.
    pub fn to_file<T>(self, path: impl AsRef<Path>) -> Result<SerializedList<T>> {
        self.fill(Some(path.as_ref()))
    }

    /// Imports into shards of at most `shard_size` bytes, with their manifest at `path`, as a
    /// [`ShardWriter`] writes them.
    pub fn to_shards<T>(
        mut self,
        path: impl AsRef<Path>,
        shard_size: u64,
    ) -> Result<ShardedList<T>> {
        let (inputs, target) = (self.inputs()?, manifest_at(&self.storage, path.as_ref())?);
        paths::refuse_overwrite(&inputs, &self.settings, &target)?;
        paths::refuse_overwrite_by_shards(&inputs, &target)?;
        let mut writer = ShardWriter::create(&self.storage, path, Codec::MessagePack, shard_size)?;
        let is_sorted = |input: &Input| {
            input.scan.as_ref().is_some_and(|scan| scan.classes.len() > 1 && !scan.is_relabelled)
        };
        if self.shuffle.is_none() && inputs.iter().any(is_sorted) {
            let note = "the pictures are sorted by class, and a batch of a sharded list comes from only \
                        16 to 64 places; for training, pack them with --shuffle";
            tell(&mut *self.observer, Event::Note(note))?;
        }
        self.run(&inputs, Some(&target), |output| {
            match output {
                Output::Record { bytes, side, .. } => writer.push_with_side(bytes, side)?,
                Output::Metadata { key, value } => writer.set_encoded_metadata(key, value.to_vec()),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        writer.finish()
    }

    /// Hands each record to `visit`, in order, until it breaks. Nothing is stored.
    pub fn for_each<T: DeserializeOwned>(
        mut self,
        mut visit: impl FnMut(T) -> ControlFlow<()>,
    ) -> Result<()> {
        let inputs = self.inputs()?;
        let (mut indices, mut absent) = (0u64.., None);
        self.run(&inputs, None, |output| match output {
            Output::Record { bytes, .. } => {
                let index = indices.next().unwrap_or_default();
                let record = Codec::MessagePack.decode(bytes).map_err(|cause| {
                    Error::wrap(format!("record {index} cannot be read"), cause).with_sample(index)
                })?;
                absent.get_or_insert_with(|| AbsentFields::of::<T>(bytes)).observe(bytes);
                Ok(visit(record))
            }
            Output::Metadata { .. } => Ok(ControlFlow::Continue(())),
        })?;
        absent.into_iter().for_each(AbsentFields::warn);
        Ok(())
    }

    /// Its storage and its number of workers.
    #[cfg(feature = "tokenize")]
    pub(crate) fn resources(&self) -> (Storage, usize) {
        (self.storage.clone(), self.settings.workers())
    }

    /// Hands the text in each record's `field` to `visit`, with its file if it is the first there.
    #[cfg(feature = "tokenize")]
    pub(crate) fn for_each_text(
        mut self,
        field: &str,
        outputs: &[Location],
        mut visit: impl FnMut(&str, Option<&Path>) -> Result<()>,
    ) -> Result<()> {
        self.settings.text_field = Some(field.to_owned());
        let (inputs, mut last) = (self.inputs()?, None);
        outputs.iter().try_for_each(|it| paths::refuse_overwrite(&inputs, &self.settings, it))?;
        self.run(&inputs, None, |output| {
            if let Output::Record { bytes, input, .. } = output {
                let text = Codec::MessagePack.decode(crate::list::field(bytes, field)?);
                let is_first = std::mem::replace(&mut last, input.map(std::ptr::from_ref)) != last;
                let name = input.filter(|_| is_first).map(Input::name);
                visit(text.map_err(|cause| Error::wrap(field, cause))?, name.as_deref())?;
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Its files, to be read as a stream's shards.
    pub(in crate::import) fn into_stream(
        mut self,
        is_own_format: bool,
    ) -> Result<(Vec<Input>, Settings, Box<Observer>)> {
        let Settings { skip_bad, workers, images, labels, max_side, .. } = &self.settings;
        let unused = [
            ("skip_bad", *skip_bad, "the loader's `skip_bad_samples` does that"),
            ("workers", workers.is_some(), "the loader has its own"),
            ("shuffle", self.shuffle.is_some(), "the loader shuffles it"),
            ("images", images.is_some(), "pack the files first"),
            ("labels", labels.is_some(), "pack the files first"),
            ("max_side", max_side.is_some(), "pack the files first"),
        ];
        if let Some((name, _, advice)) = unused.iter().find(|setting| setting.1) {
            return Err(Error::config(format!("a stream takes no `{name}`; {advice}")));
        }
        // A picture is checked when it is decoded.
        (self.settings.is_stream, self.settings.check_images) = (true, false);
        self.settings.is_own_format = is_own_format;
        Ok((self.inputs()?, self.settings, self.observer))
    }

    fn inputs(&mut self) -> Result<Vec<Input>> {
        self.settings.validate()?;
        for path in [&mut self.settings.images, &mut self.settings.labels].into_iter().flatten() {
            if let Location::Remote(address) = self.storage.locate(path)? {
                *path = self.mirrors.push_mut(remote::mirror(&address)?).path.clone();
            }
        }
        let mut inputs = paths::expand(&self.paths, &self.storage, &self.settings)?;
        labels::annotate(&mut inputs, &self.settings).map(|()| inputs)
    }

    fn fill<T>(mut self, target: Option<&Path>) -> Result<SerializedList<T>> {
        let inputs = self.inputs()?;
        let target = target.map(|path| self.storage.locate(path)).transpose()?;
        let mut writer = match &target {
            Some(target) => {
                paths::refuse_overwrite(&inputs, &self.settings, target)?;
                ListWriter::create_at(target, Codec::MessagePack)?
            }
            None => ListWriter::in_memory(Codec::MessagePack)?,
        };
        self.run(&inputs, target.as_ref(), |output| {
            match output {
                Output::Record { bytes, side, .. } => writer.push_with_side(bytes, side)?,
                Output::Metadata { key, value } => writer.set_encoded_metadata(key, value.to_vec()),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let old = target.as_ref().map(OldShards::of);
        writer.finish().inspect(|_| old.into_iter().for_each(OldShards::remove))
    }

    fn run(
        &mut self,
        inputs: &[Input],
        target: Option<&Location>,
        mut sink: impl FnMut(Output) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Self { settings, observer, .. } = self;
        let Some(seed) = self.shuffle else {
            return pipeline::run(inputs, settings, observer, sink);
        };
        let beside = target
            .filter(|target| target.address().is_none())
            .and_then(|target| Some(std::path::absolute(target.path()).ok()?.parent()?.to_owned()));
        let (mut shuffle, mut bytes_total) =
            (Shuffle::new(seed, beside.unwrap_or_else(std::env::temp_dir)), 0);
        pipeline::run(inputs, settings, observer, |output| match output {
            Output::Record { bytes, side, .. } => {
                bytes_total += bytes.len() as u64;
                shuffle.push(bytes, side).map(ControlFlow::Continue)
            }
            metadata => sink(metadata),
        })?;
        let (mut records, mut bytes_done) = (0, 0);
        shuffle.drain(&mut |bytes, side| {
            let before = bytes_done;
            (records, bytes_done) = (records + 1, before + bytes.len() as u64);
            if before >> 20 != bytes_done >> 20 || bytes_done == bytes_total {
                tell(observer, Event::Progress { records, bytes_done, bytes_total })?;
            }
            sink(Output::Record { bytes, side, input: None })
        })
    }
}

fn trace(event: Event<'_>) -> Result<(), BoxError> {
    match event {
        Event::Note(note) => tracing::warn!("{note}"),
        Event::Skipped(error) => tracing::warn!("skipped {error}"),
        _ => {}
    }
    Ok(())
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The settings are left out, since their paths may be signed URLs.
        let paths = Vec::from_iter(self.paths.iter().map(|path| shown(path)));
        f.debug_struct("Import").field("paths", &paths).finish_non_exhaustive()
    }
}
