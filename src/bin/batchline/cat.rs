//! `batchline cat`.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<(), batchline::BoxError> {
    Err("this command is not built yet".into())
}
