//! The images workload.

use batchline::BoxError;

use super::driver::Bench;
use super::report::Report;

#[derive(clap::Args)]
#[group(id = "images")]
pub struct Options {}

pub fn holds_images(path: &std::path::Path) -> bool {
    path.is_dir()
}

pub fn run(_: &Bench<'_>) -> Result<Report, BoxError> {
    Err("this workload is not built yet".into())
}
