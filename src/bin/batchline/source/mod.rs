//! Opens a PATH argument: a list file, or anything that `pack` accepts.

mod options;
mod report;
mod value;

pub use options::{Options, size};
pub use report::{Listener, Report, printable};
pub use value::{Value, write_json};

use std::path::Path;

use batchline::import::Import;
use batchline::{Error, Result, SerializedList};

/// Maps a list file, or imports anything else into memory.
pub fn open<T>(path: &Path) -> Result<SerializedList<T>> {
    match as_list(path) {
        Some(list) => list,
        None => {
            let report = Report::with_progress();
            import_as_is(report.attach(Import::new(path)))
        }
    }
}

/// Imports for a command that lacks the flags for reading, which the importers' errors name.
pub fn import_as_is<T>(import: Import) -> Result<SerializedList<T>> {
    import.to_list().map_err(|error| match error.to_string().contains(" --") {
        true => Error::new(
            error.kind(),
            format!("{error} (give such flags to `batchline pack`, and its list to this command)"),
        ),
        false => error,
    })
}

/// The list at `path`, if it is one or is named like one.
pub fn as_list<T>(path: &Path) -> Option<Result<SerializedList<T>>> {
    let opened = SerializedList::open(path);
    let is_named = path.is_file() && path.extension().is_some_and(|extension| extension == "bl");
    (opened.is_ok() || is_named).then_some(opened)
}
