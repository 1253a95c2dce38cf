//! `batchline bench`: stream samples through a loader and report how fast that went.

mod annotation;
mod digest;
mod driver;
mod images;
mod input;
mod items;
mod options;
mod records;
mod report;
mod sync;
mod table;
mod tokens;

use batchline::{BoxError, Node};

use input::Input;
use options::{Destination, Options, Workload};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Options,
    #[command(flatten, next_help_heading = "Images")]
    images: images::Options,
    #[command(flatten, next_help_heading = "Records")]
    records: records::Options,
    #[command(flatten, next_help_heading = "Tokens")]
    tokens: tokens::Options,
}

pub fn run(Args { common: args, images, records, tokens }: Args) -> Result<(), BoxError> {
    let input = Input::open(&args)?;
    let workload = args.workload.unwrap_or_else(|| match input.paths.first() {
        _ if images.recipe.is_some() || input.images.is_some() => Workload::Images,
        _ if args.stream => Workload::Records,
        Some(path) if tokens::looks_like_tokens(path) && images::is_cifar(&input) => {
            Workload::Images
        }
        Some(path) if tokens::looks_like_tokens(path) => Workload::Tokens,
        Some(_) if !images::holds_images(&input) => Workload::Records,
        _ => Workload::Images,
    });
    if let ([_, ..], Workload::Items | Workload::Table | Workload::Sync) = (input.paths, workload) {
        return Err("this workload reads no data, but a PATH was given".into());
    }
    if args.stream && matches!(workload, Workload::Tokens) {
        return Err("--stream is for images and records; token files are read as they are".into());
    }
    if images.recipe.is_some() && !matches!(workload, Workload::Images) {
        return Err("--recipe is for --workload images".into());
    }
    if args.device == Destination::Cuda && !matches!(workload, Workload::Images | Workload::Tokens)
    {
        return Err("--device cuda is for images and tokens".into());
    }
    if images.decode == images::Decode::Device
        && !(args.device == Destination::Cuda && matches!(workload, Workload::Images))
    {
        return Err("--decode device is for images, with --device cuda".into());
    }
    let node = Node::blocking_from_env()?;
    let bench = driver::Bench { args: &args, input: &input, node: &node, workload };
    let report = match workload {
        Workload::Images => images::run(&bench, &images),
        Workload::Records => records::run(&bench, &records),
        Workload::Tokens => tokens::run(&bench, &tokens),
        Workload::Items => items::run(&bench),
        Workload::Table => table::run(&bench),
        Workload::Sync => sync::run(&bench),
    }?;
    Ok(report.print(args.json)?)
}
