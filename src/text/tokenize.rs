//! From anything that can be imported to a corpus, with a Hugging Face tokenizer.

use std::collections::VecDeque;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use tokenizers::{EncodeOptions, Override, Token, Tokenizer};

use super::corpus::Corpus;
use super::corpus_writer::CorpusWriter;
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER, catch};
use crate::import::{Format, Import};
use crate::storage::{Location, Opened, Storage};
use crate::sys::blocking::block_on;
use crate::{BoxError, Error, ErrorKind, Result};

/// About how many bytes of text go to a worker at once.
const JOB_BYTES: usize = 128 << 10;
/// Above any tokenizer's file.
const MOST_FILE_BYTES: u64 = 1 << 30;

/// Tokenizes a field of each record into a [`Corpus`], a document for each, in order and on all
/// cores. The ids are those that `encode` gives in Python, without truncation or padding.
///
/// ```no_run
/// use batchline::import::Import;
/// use batchline::text::Tokenize;
///
/// let import = Import::new("web/*.jsonl.zst");
/// let corpus = Tokenize::new(import, "tokenizer.json").eos(50256).to_corpus("web")?;
/// # Ok::<(), batchline::Error>(())
/// ```
#[must_use]
pub struct Tokenize {
    import: Import,
    tokenizer: PathBuf,
    field: String,
    eos: Option<u32>,
    special_tokens: bool,
    whole_files: bool,
}

impl Tokenize {
    /// `tokenizer` is the path or URL of a `tokenizer.json`. The import's storage and workers are
    /// used too, and its observer hears of the progress.
    pub fn new(import: Import, tokenizer: impl Into<PathBuf>) -> Self {
        Self {
            import,
            tokenizer: tokenizer.into(),
            field: "text".into(),
            eos: None,
            special_tokens: true,
            whole_files: false,
        }
    }

    /// Names the field that holds the text; `text` by default.
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: name.into(), ..self }
    }

    /// Ends each document with this token.
    pub fn eos(self, id: u32) -> Self {
        Self { eos: Some(id), ..self }
    }

    /// Sets whether the tokenizer adds the tokens that it is set up to, such as one at each
    /// document's start. By default it does.
    pub fn special_tokens(self, add: bool) -> Self {
        Self { special_tokens: add, ..self }
    }

    /// Sets whether each file is one document, with a line end after each of its records, as plain
    /// text needs. It is then held in memory whole.
    pub fn whole_files(self, whole: bool) -> Self {
        Self { whole_files: whole, ..self }
    }

    /// Writes `PREFIX.bin` and `PREFIX.idx`, as a [`CorpusWriter`] does.
    pub fn to_corpus(self, prefix: impl AsRef<Path>) -> Result<Corpus> {
        let Self { import, tokenizer, field, eos, special_tokens, whole_files } = self;
        let (storage, workers) = import.resources();
        let (tokenizer, vocabulary) = load(&storage, &tokenizer)?;
        if let Some(eos) = eos.filter(|&id| tokenizer.id_to_token(id).is_none()) {
            return Err(Error::config(format!(
                "--eos {eos} is not in the tokenizer's vocabulary of {vocabulary}"
            )));
        }
        let is_ordinary = |&id: &u32| {
            tokenizer.get_added_vocabulary().get_added_tokens_decoder().all(|it| it.0 != id)
        };
        if let Some((id, text)) =
            eos.filter(is_ordinary).and_then(|id| Some((id, tokenizer.id_to_token(id)?)))
        {
            tracing::warn!("--eos {id} is the ordinary token {text:?}, and no special one");
        }
        let mut writer = CorpusWriter::create(&storage, prefix, vocabulary)?;
        let mut options = EncodeOptions::default();
        options.add_special_tokens = special_tokens;
        (options.truncation, options.padding) = (Override::Off, Override::Off);
        let encode = |text: &str| {
            let mut tokens = Vec::<Token>::with_capacity(text.len() / 3 + 1);
            tokenizer.encode_into(text, &options, &mut tokens)?;
            tokens.extend(eos.map(Token::from));
            Ok(tokens.into_iter().map(u32::from).collect())
        };
        in_order(import, (&field, whole_files), workers, &encode, &mut writer)?;
        writer.finish()
    }
}

/// The tokenizer, and one more than its highest id.
fn load(storage: &Storage, path: &Path) -> Result<(Tokenizer, u32)> {
    let location = storage.locate(path)?;
    let link = Location::new_link(std::slice::from_ref(&location));
    let Opened { location, head, .. } = block_on(Opened::new(location, &link, MOST_FILE_BYTES))?;
    if head.starts_with(GIT_LFS_POINTER) {
        return Err(Error::data(GIT_LFS_ADVICE).context(location));
    }
    let wrong = |cause| {
        Error::config(format!("{location} is no tokenizer.json of Hugging Face's"))
            .with_source(cause)
    };
    let tokenizer = catch(|| tokenizers::from_bytes(&head)).map_err(wrong)?;
    if let Some(truncation) = tokenizer.get_truncation() {
        tracing::warn!(
            "{location} truncates to {} tokens; that is not applied",
            truncation.max_length
        );
    }
    if tokenizer.get_padding().is_some() {
        tracing::warn!("{location} pads its texts; that is not applied");
    }
    let highest = tokenizer.get_vocab(true).map(|(_, id)| id).max();
    Ok((tokenizer, highest.map_or(0, |id| id.saturating_add(1))))
}

type Encode<'a> = dyn Fn(&str) -> Result<Vec<u32>, BoxError> + Sync + 'a;
type Documents = Result<Vec<Vec<u32>>>;

/// Texts, the number of the first, and where their tokens go.
type Job = (Vec<String>, u64, SyncSender<Documents>);

fn in_order(
    import: Import,
    (field, whole_files): (&str, bool),
    workers: usize,
    encode: &Encode<'_>,
    writer: &mut CorpusWriter,
) -> Result<()> {
    let outputs = writer.locations.clone();
    thread::scope(|scope| {
        let (jobs, inbox) = async_channel::unbounded::<Job>();
        let start = || {
            let inbox = inbox.clone();
            thread::Builder::new()
                .name("tokenize".into())
                .spawn_scoped(scope, move || work(&inbox, encode))
        };
        start().map_err(|cause| Error::io("cannot start a thread", cause))?;
        // Under a limit on threads, fewer workers give the same corpus.
        let _ = (1..workers).try_for_each(|_| start().map(drop));

        let (mut replies, mut first) = (VecDeque::<Receiver<Documents>>::new(), 0);
        // Writes until only `left` jobs are under way, which bounds the memory.
        let mut send = |texts: Vec<String>, left: usize| {
            let ((reply, documents), count) = (mpsc::sync_channel(1), texts.len() as u64);
            let _ = jobs.try_send((texts, first, reply));
            first += count;
            replies.push_back(documents);
            let died = |_| Error::new(ErrorKind::Disconnected, "a tokenizer's thread has died");
            let done = replies.len().saturating_sub(left);
            replies.drain(..done).try_for_each(|reply| {
                reply.recv().map_err(died)??.iter().try_for_each(|it| writer.push(it))
            })
        };
        let (mut texts, mut bytes, mut count, mut has_warned) =
            (Vec::<String>::new(), 0, 0u64, false);
        import.for_each_text(field, &outputs, |text, new_file| {
            let is_plain = |file: &&Path| !whole_files && Format::from_name(file) == Some(Format::Text);
            if let Some(file) = new_file.filter(is_plain).filter(|_| !std::mem::replace(&mut has_warned, true)) {
                tracing::warn!(
                    "each line of {file:?} is a document, without its line end; --whole-files makes \
                     one of each file"
                );
            }
            if texts.is_empty() || new_file.is_some() || !whole_files {
                if bytes >= JOB_BYTES {
                    bytes = 0;
                    send(std::mem::take(&mut texts), 4 * workers)?;
                }
                texts.push(String::new());
            }
            (bytes, count) = (bytes + text.len() + 64, count + 1);
            texts.last_mut().into_iter().for_each(|last| last.extend([text, if whole_files { "\n" } else { "" }]));
            Ok(())
        })?;
        match count {
            0 => Err(Error::data("the input has no records")),
            _ => send(texts, 0),
        }
    })
}

fn work(inbox: &async_channel::Receiver<Job>, encode: &Encode<'_>) {
    while let Ok((texts, first, reply)) = inbox.recv_blocking() {
        let failed = |number, cause| {
            Error::wrap(format!("the tokenizer failed on document {number}"), cause)
        };
        let each = (first..)
            .zip(&texts)
            .map(|(number, text)| catch(|| encode(text)).map_err(|cause| failed(number, cause)));
        let _ = reply.send(each.collect());
    }
}

impl fmt::Debug for Tokenize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Tokenize").field("import", &self.import))
            .field("field", &self.field)
            .finish_non_exhaustive()
    }
}
