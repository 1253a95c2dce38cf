//! Photos through the loader, beside a bare loop that does the same work on as many threads, and
//! beside an ordinary decoder. The cases take turns, and each figure is a median over the rounds.
//!
//! `cargo bench --features import --bench photos -- FOLDER`

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use batchline::batch::Element;
use batchline::dataset::Subset;
use batchline::import::Import;
use batchline::vision::{IMAGENET_MEAN, IMAGENET_STD, ImageFolder, ImageList, ImageSample, Images};
use batchline::{BoxError, Dataset, KeyedRng, Loader, Topology};

const BATCH_SIZE: usize = 64;
const SIDE: u32 = 224;
const ROW: usize = 3 * (SIDE * SIDE) as usize;
const RUNS: usize = 15;
/// The bytes of image files that one run reads, so that large photos take no longer than small.
const RUN_BYTES: u64 = 300_000_000;

type Photos = Arc<dyn Dataset<Item = ImageSample>>;
/// Does one run, and returns its images a second.
type Case<'a> = Box<dyn FnMut() -> Result<f64, BoxError> + 'a>;

fn loader<'a, T: Element>(
    photos: &Photos,
    images: Images<T>,
    workers: usize,
    batches: u64,
) -> Case<'a> {
    let (photos, len) = (Arc::clone(photos), batches * BATCH_SIZE as u64);
    Box::new(move || {
        // Buffers are faulted in during a first stretch, which is not timed.
        let indices = (0..3 * len).map(|index| index % photos.len());
        let builder = Loader::builder(Subset::new(Arc::clone(&photos), indices)?);
        let builder = builder.topology(Topology::single()).batch_size(BATCH_SIZE).workers(workers);
        let mut stream = builder.collate(images.clone()).build()?.into_batches().into_iter();
        stream.by_ref().take(batches.min(8) as usize).try_for_each(|batch| batch.map(drop))?;
        let start = Instant::now();
        stream.by_ref().take(batches as usize).try_for_each(|batch| batch.map(drop))?;
        Ok(len as f64 / start.elapsed().as_secs_f64())
    })
}

/// Two threads that each fill a batch of their own, over and over, with no channel.
fn bare<'a>(
    photos: &'a Photos,
    batches: u64,
    work: impl Fn(&ImageSample, &mut KeyedRng, &mut [u8]) -> Result<(), BoxError> + Sync + 'a,
) -> Case<'a> {
    let mut buffers = [vec![1; BATCH_SIZE * ROW], vec![1; BATCH_SIZE * ROW]];
    let len = batches * BATCH_SIZE as u64;
    Box::new(move || {
        let (next, start) = (AtomicU64::new(0), Instant::now());
        let fill = |buffer: &mut Vec<u8>| loop {
            for row in black_box(&mut *buffer).chunks_mut(ROW) {
                let position = next.fetch_add(1, Ordering::Relaxed);
                if position >= len {
                    return Ok::<_, BoxError>(());
                }
                work(&photos.get(position % photos.len())?, &mut KeyedRng::new(position), row)?;
            }
        };
        let [first, second] = &mut buffers;
        std::thread::scope(|scope| {
            let other = scope.spawn(|| fill(second));
            fill(first).and(other.join().expect("the loop does not panic"))
        })?;
        Ok(len as f64 / start.elapsed().as_secs_f64())
    })
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn folder() -> Option<PathBuf> {
    let shared =
        std::env::var_os("BATCHLINE_SHARED").map(|root| Path::new(&root).join("data/photos"));
    std::env::args_os().skip(1).find(|argument| argument != "--bench").map(PathBuf::from).or(shared)
}

fn main() -> Result<(), BoxError> {
    let Some(folder) = folder() else {
        println!("skipped: name a folder of photos");
        return Ok(());
    };
    let list = Import::new(&folder).to_list::<()>()?;
    let batches = (RUN_BYTES / (list.size() / list.len()) / BATCH_SIZE as u64).clamp(2, 32) / 2 * 2;
    let in_place: Photos = Arc::new(ImageFolder::open(&folder)?);
    let packed: Photos = Arc::new(ImageList::new(list)?);
    let first_pass = Images::train(SIDE).index_memory(0);
    let floats = || first_pass.clone().normalize(IMAGENET_MEAN, IMAGENET_STD);
    let write =
        |sample: &_, rng: &mut _, row: &mut _| Ok(first_pass.write(sample, rng, row).map(drop)?);
    let whole = |sample: &ImageSample, _: &mut _, _: &mut _| {
        black_box(image::load_from_memory(sample.encoded().ok_or("not encoded")?)?);
        Ok(())
    };

    // Each case names the earlier one that it is compared with.
    let mut cases = [
        ("in place, first pass, bare loop", 0, bare(&in_place, batches, write)),
        ("in place, first pass", 0, loader(&in_place, first_pass.clone(), 2, batches)),
        ("in place, first pass, f32", 1, loader(&in_place, floats(), 2, batches)),
        (
            "in place, first pass, one worker",
            1,
            loader(&in_place, first_pass.clone(), 1, batches / 2),
        ),
        ("in place, later passes", 1, loader(&in_place, Images::train(SIDE), 2, batches)),
        ("packed, bare loop", 5, bare(&packed, batches, write)),
        ("packed", 5, loader(&packed, first_pass.clone(), 2, batches)),
        ("packed, f32", 6, loader(&packed, floats(), 2, batches)),
        ("packed, one worker", 6, loader(&packed, first_pass.clone(), 1, batches / 2)),
        ("zune-jpeg's whole decode alone", 6, bare(&packed, batches.div_ceil(4), whole)),
    ];
    let mut rates = vec![Vec::new(); cases.len()];
    for _ in 0..RUNS {
        for ((_, _, run), rates) in cases.iter_mut().zip(&mut rates) {
            rates.push(run()?);
        }
    }
    println!("{:34}{:>10}  compared", "2 threads", "images/s");
    for (at, (name, baseline, _)) in cases.iter().enumerate() {
        let rate = median(rates[at].clone());
        // The machine's speed drifts, so each run is compared with its neighbour in the round.
        let ratio = median(rates[at].iter().zip(&rates[*baseline]).map(|(a, b)| a / b).collect());
        match *baseline == at {
            true => println!("{name:34}{rate:10.0}"),
            false => println!("{name:34}{rate:10.0}  {ratio:.2} of {}", cases[*baseline].0),
        }
    }
    Ok(())
}
