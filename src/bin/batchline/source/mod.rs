//! Opens PATH arguments: lists, or anything that `pack` accepts.

mod cache;
mod options;
mod report;
mod value;

pub use cache::{Cache, size};
pub use options::{Options, RecordOptions};
pub use report::{Listener, Report, printable};
pub use value::{Value, write_json};

use std::path::{Path, PathBuf};

use batchline::batch::DType;
use batchline::import::Import;
use batchline::{Error, ErrorKind, Result, SerializedList, ShardedList, Storage};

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

/// The list that `paths` name; `None` leaves them to the importers.
pub fn as_list(storage: &Storage, paths: &[PathBuf]) -> Result<Option<ShardedList<()>>> {
    let holds_other_files = |path: &PathBuf| {
        let mut entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        entries.any(|file| !has_extension(&file, &["bl", "md"]))
    };
    if paths.is_empty() || paths.iter().any(holds_other_files) {
        return Ok(None);
    }
    let error = match storage.lists(paths) {
        Ok(list) => return Ok(Some(list)),
        Err(error) => error,
    };
    let is_final = match (paths, error.kind()) {
        (_, ErrorKind::Mismatch | ErrorKind::Disconnected) => true,
        ([only], _) if only.is_dir() => error.to_string().contains("different lists"),
        ([only], _) => has_extension(only, &["bl"]) && (only.is_file() || is_url(only)),
        _ => false,
    };
    if is_final { Err(error) } else { Ok(None) }
}

/// As JSON spells it.
pub fn dtype_name(dtype: DType) -> String {
    format!("{dtype:?}").to_lowercase()
}

pub fn is_url(path: &Path) -> bool {
    path.to_string_lossy().contains("://")
}

/// A web address may go on with a query.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let text = path.to_string_lossy();
    let name =
        text.split_once('?').filter(|_| text.starts_with("http")).map_or(&*text, |(name, _)| name);
    Path::new(name)
        .extension()
        .is_some_and(|end| extensions.iter().any(|e| end.eq_ignore_ascii_case(e)))
}
