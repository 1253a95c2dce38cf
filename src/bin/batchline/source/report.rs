//! Shows what an import does, on stderr, and keeps what the commands print afterwards.

use std::io::{self, Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{panic, thread};

use batchline::import::{Event, Format, Import};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use signal_hook::{consts, flag};

/// Erases its progress bar when it is dropped.
pub struct Report(Listener);

#[derive(Clone)]
pub struct Listener {
    bar: ProgressBar,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
pub struct Seen {
    /// Of the first input.
    pub format: Option<Format>,
    pub classes: Option<Vec<String>>,
    pub records: u64,
    pub input_bytes: u64,
    pub skipped: u64,
}

impl Report {
    /// The bar shows only where stderr is a terminal.
    pub fn with_progress() -> Self {
        let template = "{wide_bar} {bytes}/{total_bytes}  {bytes_per_sec}  {msg}  {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        Self::new(ProgressBar::new(0).with_style(style))
    }

    pub fn without_progress() -> Self {
        Self::new(ProgressBar::hidden())
    }

    fn new(bar: ProgressBar) -> Self {
        // Some damaged Parquet files make its library panic, which comes back as an error.
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if thread::current().name() != Some("import-reader") {
                usual(info);
            }
        }));
        Self(Listener { bar, seen: Arc::default() })
    }

    pub fn attach(&self, import: Import) -> Import {
        let listener = self.listener();
        import.on_event(move |event| {
            listener.hear(event);
            Ok(())
        })
    }

    /// [`attach`](Self::attach) for a command that writes files.
    pub fn attach_until_interrupted(&self, import: Import) -> Import {
        let (listener, mut interrupted) = (self.listener(), None);
        import.on_event(move |event| {
            listener.hear(event);
            // Before the first event there is nothing to clean up, and a pipe may keep us waiting.
            if interrupted.is_none() {
                interrupted = Some(catch_signals()?);
            }
            match interrupted.as_ref().is_some_and(|flag| flag.load(Relaxed)) {
                true => Err("interrupted; the output is as it was".into()),
                false => Ok(()),
            }
        })
    }

    /// For a command that has an observer of its own.
    pub fn listener(&self) -> Listener {
        self.0.clone()
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.seen()
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.0.bar.finish_and_clear();
    }
}

impl Listener {
    pub fn hear(&self, event: Event) {
        match event {
            Event::Input { format, .. } => drop(self.seen().format.get_or_insert(format)),
            Event::Classes(classes) => self.seen().classes = Some(classes.to_vec()),
            Event::Progress { records, bytes_done, bytes_total, .. } => {
                self.progress(records, bytes_done, bytes_total)
            }
            Event::Note(note) => self.print(&mut stderr(), format_args!("note: {note}")),
            Event::Skipped(error) => {
                self.seen().skipped += 1;
                self.print(&mut stderr(), format_args!("skipped: {error}"));
            }
            _ => {}
        }
    }

    pub fn progress(&self, records: u64, done: u64, total: u64) {
        let mut seen = self.seen();
        (seen.records, seen.input_bytes) = (records, total);
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.set_message(format!("{} records", HumanCount(records)));
    }

    /// Prints a line above the bar. The work goes on if nobody reads it.
    pub fn print(&self, to: &mut dyn Write, line: impl std::fmt::Display) {
        let _ = self.bar.suspend(|| to.write_all(format!("{line}\n").as_bytes()));
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets the import end by itself, and so remove its unfinished file on file systems where that has
/// a name. A second signal ends the process at once.
fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [consts::SIGINT, consts::SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
        flag::register(signal, Arc::clone(&interrupted))?;
    }
    Ok(interrupted)
}

/// Text from data, safe to show on a terminal.
pub fn printable(text: &str) -> String {
    let escape =
        |c: char| if is_unprintable(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// Control codes, and the marks that reorder the text around them.
pub(super) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
