//! The tokens workload: shuffled windows of a flat file, widened to i64.

use std::io::Write;
use std::path::{Path, PathBuf};

use batchline::batch::DType;
use batchline::text::{Inputs, Tokens};
use batchline::{BoxError, Dataset, ErrorKind, KeyedRng, Loader};
use tempfile::NamedTempFile;

use super::driver::Bench;
use super::report::Report;
use crate::source::{has_extension, is_url};

const GENERATED_TOKENS: usize = 32 << 20;
const RUN: usize = 1 << 18;
const VOCABULARY: u64 = 50_257;

#[derive(clap::Args)]
#[group(id = "tokens")]
pub struct Options {
    /// Tokens in a window
    #[arg(long, value_name = "N", default_value_t = 2048)]
    window: usize,
    /// What the files hold [default: what they declare; else u32 for the extension .u32, or u16]
    #[arg(long, value_name = "TYPE", requires = "paths")]
    token_type: Option<TokenType>,
    /// Make no targets
    #[arg(long)]
    inputs_only: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TokenType {
    U16,
    U32,
}

pub fn looks_like_tokens(path: &Path) -> bool {
    has_extension(path, &["bin", "u16", "u32"])
}

pub fn run(bench: &Bench<'_>, options: &Options) -> Result<Report, BoxError> {
    let open = |paths: &[PathBuf], dtype| -> batchline::Result<_> {
        let windows = bench.input.storage.token_windows(paths, dtype, options.window)?;
        Ok(if bench.args.positioned_reads { windows.positioned_reads(true) } else { windows })
    };
    let windows = match bench.input.paths.first() {
        Some(path) => {
            let shards = bench
                .input
                .paths
                .iter()
                .map(|path| shards(path))
                .collect::<Result<Vec<_>, _>>()?
                .concat();
            let open = |dtype| open(&shards, dtype);
            match options.token_type {
                Some(TokenType::U16) => open(DType::U16)?,
                Some(TokenType::U32) => open(DType::U32)?,
                None if has_extension(path, &["u32"]) => open(DType::U32)?,
                None => match open(DType::U16) {
                    // The files declare a wider type.
                    Err(error) if error.kind() == ErrorKind::Config => open(DType::U32)?,
                    windows => windows?,
                },
            }
        }
        None => {
            let file = bench.node.is_leader().then(generate).transpose()?;
            let path = file.as_ref().map(|file| file.path().to_owned());
            let path: PathBuf = bench.node.blocking_broadcast(0, path.as_ref())?;
            let windows = open(&[path], DType::U16)?;
            // The file loses its name once every rank has opened it.
            windows.get(0)?.to_vec()?;
            bench.node.blocking_barrier()?;
            windows
        }
    };
    let builder = Loader::builder(windows);
    if options.inputs_only {
        return bench.stream_anywhere(builder.collate(Inputs::<i64>::new()), 64);
    }
    bench.stream_anywhere(builder.collate(Tokens::<i64>::new()), 64)
}

/// The file itself, or a folder's token files by name.
fn shards(path: &Path) -> Result<Vec<PathBuf>, BoxError> {
    if is_url(path) && path.to_string_lossy().ends_with('/') {
        return Ok(vec![path.join("*.bin")]);
    } else if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let listed = path.read_dir().and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut files: Vec<PathBuf> = listed.map_err(|cause| format!("listing {path:?}: {cause}"))?;
    files.retain(|file| looks_like_tokens(file) || has_extension(file, &["npy"]));
    files.sort();
    Ok(files)
}

fn generate() -> Result<NamedTempFile, BoxError> {
    let (mut file, mut rng) = (NamedTempFile::new()?, KeyedRng::new(0));
    let mut tokens: Vec<u8> =
        (0..RUN).flat_map(|_| (rng.below(VOCABULARY) as u16).to_le_bytes()).collect();
    for _ in 0..GENERATED_TOKENS / RUN {
        file.write_all(&tokens)?;
        // No two windows are alike, and a debug build need not draw every token.
        tokens.rotate_left(2);
    }
    Ok(file)
}
