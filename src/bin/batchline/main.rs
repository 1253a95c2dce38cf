//! The `batchline` program.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use batchline::BoxError;
use clap::{Parser, Subcommand};

mod bench;
mod cat;
mod doctor;
mod gpu;
mod inspect;
mod launch;
mod order;
mod output;
mod pack;
mod preview;
mod recipe;
mod source;
mod tokenize;
mod verify;

/// A fast, deterministic data loader for Rust trainers.
#[derive(Parser)]
#[command(name = "batchline", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Stream samples through a loader and report throughput and the bottleneck
    Bench(bench::Args),
    /// Import files into a list
    Pack(pack::Args),
    /// Turn text into Megatron's .bin and .idx files
    Tokenize(tokenize::Args),
    /// Show the record count, size and fields
    Inspect(inspect::Args),
    /// Print records as JSON Lines
    Cat(cat::Args),
    /// Check every record and list the bad ones
    Verify(verify::Args),
    /// Draw one augmented batch as a contact sheet
    Preview(preview::Args),
    /// Print the batches of indices that a rank would get
    Order(order::Args),
    /// Start several ranks of a program on this machine
    Launch(launch::Args),
    /// Show the launcher, ranks, workers and limits that a trainer would find here
    Doctor(doctor::Args),
}

/// Runs the process's own command line.
pub fn main() -> ExitCode {
    let itself = std::env::current_exe().map_or_else(|_| "batchline".into(), OsString::from);
    run(&[itself], std::env::args_os().skip(1))
}

/// Runs the command `args`. `itself` starts this program again, which within Python takes several words.
pub fn run(itself: &[OsString], args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Cli { command } = Cli::parse_from(std::iter::once("batchline".into()).chain(args));
    // The others say all that there is to say themselves.
    if !matches!(command, Command::Launch(_) | Command::Doctor(_) | Command::Order(_)) {
        let warnings = tracing_subscriber::fmt()
            .log_internal_errors(false)
            .with_max_level(tracing::Level::WARN);
        warnings.with_writer(std::io::stderr).without_time().with_target(false).init();
        let _ = output::survive_size_limit();
    }
    let outcome = match command {
        Command::Bench(args) => bench::run(args),
        Command::Pack(args) => pack::run(args),
        Command::Tokenize(args) => tokenize::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Cat(args) => cat::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Preview(args) => preview::run(args),
        Command::Order(args) => order::run(args),
        Command::Launch(args) => launch::run(args, itself),
        Command::Doctor(args) => doctor::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Whether stdout was a pipe into something like `head`. The library wraps its own I/O errors,
/// so a bare one comes from a command's output.
fn reader_left(error: &BoxError) -> bool {
    let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    kind == Some(std::io::ErrorKind::BrokenPipe)
}
