//! Four ranks share one copy of a COCO annotation file, and each prints its memory.
//!
//!     cargo run --release --features import --example coco_ranks -- instances_val2017.json
//!
//! RSS counts the shared list in full in every rank. PSS divides it among them, so its sum is what
//! the machine spends. Under a launcher, the launcher chooses the number of ranks.

use std::process::Command;

use batchline::import::Import;
use batchline::{BoxError, Loader, Node, Topology};
use serde::Deserialize;

const RANKS: u32 = 4;

/// The importer makes a record of each image. This reads only the fields that it needs.
#[derive(Deserialize)]
struct Image {
    annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Annotation {
    area: Option<f64>,
}

fn main() -> Result<(), BoxError> {
    let path = std::env::args().nth(1).ok_or("give the path of a COCO annotation file")?;
    if Topology::from_env()?.world_size() == 1 {
        return start_ranks(&path);
    }

    let node = Node::blocking_from_env()?;
    let list = node.blocking_share(|| Import::new(path).to_list::<Image>())?;
    if node.is_leader() {
        println!("{} images in a list of {} KiB", list.len(), list.size() / 1024);
    }

    let sampler = batchline::sampler::Global::eval();
    let mut loader = Loader::builder(list).sampler(sampler).batch_size(4).build()?;
    let (mut images, mut objects) = (0, 0);
    for batch in loader.epoch() {
        let batch = batch?;
        for (image, _) in batch.iter().zip(batch.valid()).filter(|(_, valid)| **valid) {
            images += 1;
            objects += image.annotations.iter().filter(|object| object.area.is_some()).count();
        }
    }

    // Measure while all ranks are alive and have read their part.
    node.blocking_barrier()?;
    let memory = std::fs::read_to_string("/proc/self/smaps_rollup")?;
    node.blocking_barrier()?;
    let kib = |key: &str| -> u64 {
        let values = memory.lines().filter(|line| line.starts_with(key));
        values.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum()
    };
    println!(
        "rank {}: {images} images, {objects} objects; RSS {} KiB, PSS {} KiB, private {} KiB",
        node.topology().rank(),
        kib("Rss:"),
        kib("Pss:"),
        kib("Private_"),
    );
    Ok(())
}

/// What `batchline launch -n 4` does, less its care for signals and failures.
fn start_ranks(path: &str) -> Result<(), BoxError> {
    let start = |rank: u32| {
        Command::new(std::env::current_exe()?)
            .arg(path)
            .env("BATCHLINE_JOB", format!("coco-{}", std::process::id()))
            .envs(["RANK", "LOCAL_RANK"].map(|name| (name, rank.to_string())))
            .envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, RANKS.to_string())))
            .spawn()
    };
    let mut succeeded = true;
    for mut rank in (0..RANKS).map(start).collect::<Result<Vec<_>, _>>()? {
        succeeded &= rank.wait()?.success();
    }
    if succeeded { Ok(()) } else { Err("a rank failed".into()) }
}
