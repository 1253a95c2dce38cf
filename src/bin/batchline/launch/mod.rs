//! `batchline launch`.

#[cfg(unix)]
mod group;
#[cfg(unix)]
mod supervise;

use std::ffi::OsString;

use batchline::BoxError;

#[derive(clap::Args)]
#[cfg_attr(not(unix), allow(dead_code))]
pub struct Args {
    /// How many ranks to start
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: u32,
    /// Seconds that ranks have to stop before they are killed [default: 5 after a rank fails, 30
    /// after a signal]
    #[arg(long, value_name = "SECONDS")]
    grace: Option<u32>,
    /// The program that each rank runs, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Be the process that kills the ranks if the launcher is killed
    #[arg(long, hide = true)]
    guard: bool,
}

#[cfg(unix)]
pub fn run(args: Args) -> Result<(), BoxError> {
    if args.guard { group::guard() } else { supervise::run(&args) }
}

#[cfg(not(unix))]
pub fn run(_: Args) -> Result<(), BoxError> {
    Err("launch needs a Unix system; start each rank with RANK and WORLD_SIZE set instead".into())
}
