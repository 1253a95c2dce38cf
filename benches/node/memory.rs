//! The memory of ranks that each stream their part of an epoch of COCO-like records: from one
//! shared list, and from a `Vec` in each rank.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use batchline::dataset::IntoDataset;
use batchline::{BoxError, Error, KeyedRng, Loader, Node};
use serde::{Deserialize, Serialize};

const RECORDS: u64 = 860_000;
const WORKERS: usize = 4;
const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Serialize, Deserialize)]
struct Annotation {
    id: u64,
    image_id: u64,
    category_id: u64,
    iscrowd: u8,
    area: f64,
    bbox: Vec<f64>,
    segmentation: Vec<Vec<f64>>,
}

/// One polygon of 10 to 40 points.
fn annotation(id: u64) -> Annotation {
    let rng = &mut KeyedRng::new(id);
    let lens = [4, 20 + 2 * rng.below(31)];
    let [bbox, polygon] = lens.map(|len| (0..len).map(|_| rng.uniform(0.0, 640.0)).collect());
    let (category_id, area) = (1 + rng.below(90), rng.uniform(0.0, 1e5));
    let segmentation = vec![polygon];
    Annotation { id, image_id: id / 7, category_id, iscrowd: 0, area, bbox, segmentation }
}

pub fn shared(node: &Node) -> Result<(), BoxError> {
    let built = AtomicBool::new(!node.is_leader());
    let (list, peak) = std::thread::scope(|scope| {
        let meter = scope.spawn(|| peak_until(&built));
        let list = node.blocking_share(|| Ok::<_, Error>((0..RECORDS).map(annotation)));
        built.store(true, Ordering::Relaxed);
        (list, meter.join().unwrap())
    });
    let (list, peak) = (list?, peak?);
    let (size, ranks) = (list.size() as f64 / MIB, node.topology().local_size());
    let total = total_pss(node, list)?;
    if node.is_leader() {
        println!("\n{ranks} ranks with {WORKERS} workers each on {RECORDS} records, in MiB");
        println!("{:<36}{size:>8.0}", "the list");
        println!(
            "{:<36}{peak:>8.0}   {:.2} of the list",
            "leader's peak while building",
            peak / size
        );
        let beyond = (total - size) / f64::from(ranks);
        println!(
            "{:<36}{total:>8.0}   the list and {beyond:.1} a rank",
            "total PSS with Node::share"
        );
    }
    Ok(())
}

pub fn private(node: &Node) -> Result<(), BoxError> {
    let total = total_pss(node, (0..RECORDS).map(annotation).collect::<Vec<_>>())?;
    if node.is_leader() {
        println!("{:<36}{total:>8.0}", "total PSS with a Vec in each rank");
    }
    Ok(())
}

/// After an epoch, when every record has been read, and with the loaders at work on the next.
fn total_pss(node: &Node, records: impl IntoDataset<Item = Annotation>) -> Result<f64, BoxError> {
    let mut loader = Loader::builder(records).batch_size(256).workers(WORKERS).build()?;
    for batch in loader.epoch() {
        std::hint::black_box(batch?);
    }
    node.blocking_barrier()?;
    Ok(node.blocking_all_gather(&mebibytes("smaps_rollup", "Pss:")?)?.iter().sum())
}

/// The peak resident size, and the memory files, which are no part of it until they are mapped.
fn peak_until(done: &AtomicBool) -> Result<f64, BoxError> {
    let mut most_in_files = 0;
    loop {
        let last = done.load(Ordering::Relaxed);
        let links = std::fs::read_dir("/proc/self/fd")?.flatten().map(|link| link.path());
        let files = links.filter_map(|link| {
            let is_memory = link.read_link().ok()?.to_str()?.starts_with("/memfd:");
            link.metadata().ok().filter(|_| is_memory).map(|file| (file.ino(), 512 * file.blocks()))
        });
        let files: std::collections::HashMap<_, _> = files.collect();
        most_in_files = most_in_files.max(files.values().sum());
        if last {
            return Ok(most_in_files as f64 / MIB + mebibytes("status", "VmHWM:")?);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn mebibytes(file: &str, key: &str) -> Result<f64, BoxError> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"));
    Ok(value.ok_or(key)?.trim().parse::<f64>()? / 1024.0)
}
