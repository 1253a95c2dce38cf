//! Output files, which are replaced whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Writes beside `path` and renames. A link is followed, and a pipe or a device is written to.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = match fs::metadata(path) {
        Ok(old) if old.is_file() => Some(old),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => None,
        // There is no older file to lose.
        _ => return fs::write(path, content),
    };
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut file = (tempfile::Builder::new().prefix(".batchline-").suffix(".tmp"))
        .make_in(path.parent().unwrap_or(&path), |name| fs::File::create_new(name))?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        let _ = file.as_file().set_permissions(old.permissions());
    }
    file.as_file_mut().write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

/// Past `ulimit -f`, a write then fails with an error instead of killing the process.
pub fn survive_size_limit() -> io::Result<()> {
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default())?;
    Ok(())
}
