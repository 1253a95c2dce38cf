//! The sync workload.

use batchline::BoxError;

use super::driver::Bench;
use super::report::Report;

pub fn run(_: &Bench<'_>) -> Result<Report, BoxError> {
    Err("this workload is not built yet".into())
}
