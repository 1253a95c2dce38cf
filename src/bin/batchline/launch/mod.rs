//! `batchline launch`.

mod args;
#[cfg(unix)]
mod group;
#[cfg(unix)]
mod ranks;
#[cfg(unix)]
mod supervise;

use std::ffi::OsString;

pub use args::Args;
use batchline::BoxError;

#[cfg(unix)]
pub fn run(args: Args, itself: &[OsString]) -> Result<(), BoxError> {
    if args.guard { group::guard() } else { supervise::run(&args, itself) }
}

#[cfg(not(unix))]
pub fn run(_: Args, _: &[OsString]) -> Result<(), BoxError> {
    Err("launch needs a Unix system; start each rank with RANK and WORLD_SIZE set instead".into())
}
