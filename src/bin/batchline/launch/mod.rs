//! `batchline launch`.

mod args;
#[cfg(unix)]
mod group;
#[cfg(unix)]
mod supervise;

pub use args::Args;
use batchline::BoxError;

#[cfg(unix)]
pub fn run(args: Args) -> Result<(), BoxError> {
    if args.guard { group::guard() } else { supervise::run(&args) }
}

#[cfg(not(unix))]
pub fn run(_: Args) -> Result<(), BoxError> {
    Err("launch needs a Unix system; start each rank with RANK and WORLD_SIZE set instead".into())
}
