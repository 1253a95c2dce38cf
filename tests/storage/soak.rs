//! Four ranks read remote photos through a faulty proxy and a small cache, and are killed and
//! resumed. Every batch is that of an unbroken run on the local files, and nothing grows.
//!
//! By default it is a rehearsal on tiny pictures. With `BATCHLINE_SOAK_SECONDS`, for a release
//! build, it runs that long on 1 GB of real photos. `BATCHLINE_SOAK_SEED` chooses other kills.

#![cfg(target_os = "linux")]

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use batchline::State;
use batchline::vision::{ImageList, Recipe};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::*;

const RANKS: u32 = 4;
const CLASSES: u64 = 100;
const LISTS: &str = "part-{0,1}/photos.bl";
/// A resume goes back by up to this many batches, as to a checkpoint.
const MOST_REPEATED: u64 = 8;
/// More than a rehearsal's data, which so small a cache also keeps in memory.
const MEMORY_SLACK: u64 = 16 * MIB;
const MARK: &str = "soak: ";

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Scale {
    seconds: u64,
    records: u64,
    shard_size: u64,
    cache_size: u64,
    side: u32,
    batch_size: usize,
    /// The most batches of a short life, and a quarter of the fewest of a long one.
    short_life: u64,
}

const REHEARSAL: Scale = Scale {
    seconds: 0,
    records: 192,
    shard_size: 2 * MIB,
    cache_size: 2 * MIB,
    side: 16,
    batch_size: 4,
    short_life: 8,
};
const FULL: Scale = Scale {
    seconds: 0,
    records: 9000,
    shard_size: 48 * MIB,
    cache_size: 128 * MIB,
    side: 96,
    batch_size: 32,
    short_life: 24,
};

#[derive(Serialize)]
struct Photo {
    image: Bytes,
    label: u64,
    padding: Bytes,
}

fn real_photos() -> Option<Vec<Bytes>> {
    let children = |folder: PathBuf| files_in(&folder).into_iter().map(move |it| folder.join(it));
    let files = children(common::shared("data/photos")?).flat_map(children);
    Some(files.map(|file| fs::read(file).unwrap().into()).collect())
}

fn tiny_photos() -> Vec<Bytes> {
    let photo = |number: u32| {
        let pixel = |x, y| image::Rgb([number * 9 + x, x * 5 + y, x * y + number].map(|v| v as u8));
        let mut file = io::Cursor::new(Vec::new());
        let picture = image::RgbImage::from_fn(32 + number, 32, pixel);
        picture.write_to(&mut file, image::ImageFormat::Jpeg).unwrap();
        file.into_inner().into()
    };
    (0..13).map(photo).collect()
}

/// Gives the lists' size.
fn pack(site: &Site, scale: Scale, photos: &[Bytes]) -> u64 {
    let part = |part: u64| {
        fs::create_dir(site.file(&format!("part-{part}"))).unwrap();
        let path = site.file(&format!("part-{part}/photos.bl"));
        let mut writer =
            ShardWriter::create(&Storage::new(), path, Codec::MessagePack, scale.shard_size)?;
        for number in (part..scale.records).step_by(2) {
            let mut rng = KeyedRng::new(number);
            let image = photos[rng.below(photos.len() as u64) as usize].clone();
            // So that tiny pictures fill many chunks too.
            let padding = record(number, 64_000_u64.saturating_sub(image.len() as u64).max(1));
            writer.push(&Photo { image, label: rng.below(CLASSES), padding: padding.into() })?;
        }
        writer.finish()
    };
    (0..2).map(|number| part(number).unwrap().size()).sum()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Seen {
    indices: Vec<u64>,
    labels: Vec<i64>,
    /// Hashes of the pixels and of the soft labels.
    hashes: [u64; 2],
    state: State,
}

/// A rank's batches, epoch after epoch.
fn train(
    list: ShardedList<()>,
    scale: Scale,
    rank: u32,
    saved: Option<State>,
) -> impl Iterator<Item = Seen> {
    let topology = Topology::new(rank, RANKS).and_then(|it| it.with_local(rank, RANKS)).unwrap();
    let builder = Loader::builder(ImageList::new(list).unwrap()).topology(topology).seed(7);
    let builder = match is_tuned(rank) {
        true => builder,
        false => builder.workers(2).prefetch(6).fetch_ahead(8),
    };
    let recipe = Recipe::deit(scale.side).classes(CLASSES as _);
    let loader = builder.batch_size(scale.batch_size).resume(saved).collate(recipe).build();
    loader.unwrap().into_batches().into_iter().map(|batch| {
        let batch = batch.unwrap();
        let floats = [&batch.pixels, batch.soft_labels.as_ref().unwrap()];
        Seen {
            indices: batch.indices().to_vec(),
            labels: batch.labels.to_vec(),
            hashes: floats.map(|it| XxHash3_64::oneshot(bytemuck::cast_slice(it))),
            state: batch.state(),
        }
    })
}

/// The tuner may add workers and prefetch at any time, up to its limits, and memory follows. So
/// half of the ranks do without it, and show whether anything else grows.
fn is_tuned(rank: u32) -> bool {
    rank % 2 == 1
}

#[test]
#[ignore = "a rank of the soak, which starts it"]
fn rank() {
    let Ok(orders) = std::env::var("BATCHLINE_SOAK_RANK") else { return };
    let (rank, scale, saved): (u32, Scale, _) = serde_json::from_str(&orders).unwrap();
    // It must not outlive a test that its watchdog has ended.
    thread::spawn(|| {
        let _ = io::stdin().read_line(&mut String::new());
        std::process::exit(1);
    });
    let cache = std::env::var("BATCHLINE_CACHE_DIR").unwrap();
    let list = Storage::new().cache(cache, scale.cache_size).list(format!("s3://test/{LISTS}"));
    for seen in train(list.unwrap(), scale, rank, saved) {
        // In one write, so that no kill leaves half a line.
        let line = format!("{MARK}{}\n", serde_json::to_string(&(seen, heap::in_use())).unwrap());
        io::stdout().write_all(line.as_bytes()).unwrap();
    }
}

struct Soak {
    site: Site,
    proxy: Proxy,
    scale: Scale,
    seed: u64,
    start: Instant,
    has_failed: AtomicBool,
}

impl Soak {
    fn is_before(&self, sixths: u32) -> bool {
        self.start.elapsed() < Duration::from_secs(self.scale.seconds) * sixths / 6
    }

    /// Under the writers' lock, or a file and the one that takes its place could both be counted.
    fn cache_bytes(&self) -> u64 {
        let Ok(ledger) = File::open(self.site.path("cache/ledger.blcache")) else { return 0 };
        ledger.lock().unwrap();
        let bytes = cache::size_of(&self.site.path("cache")) - ledger.metadata().unwrap().len();
        // Closing is not enough while a rank that is being started has the file too.
        ledger.unlock().unwrap();
        bytes
    }
}

/// One process of a rank. Dropping it is `kill -9`.
struct Life {
    child: Child,
    /// Each with the bytes of the heap that were in use then.
    batches: Receiver<(Seen, u64)>,
}

impl Life {
    fn start(soak: &Soak, rank: u32, saved: Option<&State>) -> Self {
        let (program, arguments) =
            (std::env::current_exe().unwrap(), "soak::rank --exact --ignored --nocapture");
        let mut command =
            commands::prepared(Command::new(program), &soak.site, &soak.proxy.url(), arguments);
        let orders = serde_json::to_string(&(rank, soak.scale, saved)).unwrap();
        command.env("BATCHLINE_SOAK_RANK", orders).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, batches) = mpsc::sync_channel(0);
        thread::spawn(move || {
            let parse =
                |line: String| Some(serde_json::from_str(line.split_once(MARK)?.1).unwrap());
            output.lines().map(Result::unwrap).filter_map(parse).try_for_each(|it| sender.send(it))
        });
        Self { child, batches }
    }

    /// Private memory, descriptors and threads.
    fn usage(&self) -> [u64; 3] {
        let folder = PathBuf::from(format!("/proc/{}", self.child.id()));
        let status = fs::read_to_string(folder.join("status")).unwrap();
        let field = |key: &str| {
            let line = status.lines().find(|line| line.starts_with(key)).expect("the rank ended");
            line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
        };
        let descriptors = folder.join("fd").read_dir().unwrap().count() as u64;
        [field("RssAnon:") << 10, descriptors, field("Threads:")]
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Starts, checks and kills the processes of one rank.
struct Keeper<'a> {
    soak: &'a Soak,
    rank: u32,
    rng: KeyedRng,
    unbroken: Box<dyn Iterator<Item = Seen>>,
    /// The latest batches that were delivered, and those that are due again after a resume.
    done: VecDeque<Seen>,
    due: VecDeque<Seen>,
    watchdog: mpsc::Sender<()>,
    kills: u64,
    checked: u64,
    fullest_cache: u64,
}

impl<'a> Keeper<'a> {
    fn new(soak: &'a Soak, rank: u32) -> Self {
        let local = ShardedList::open(soak.site.file(LISTS)).unwrap();
        Self {
            soak,
            rank,
            rng: KeyedRng::new(soak.seed * u64::from(RANKS) + u64::from(rank)),
            unbroken: Box::new(train(local, soak.scale, rank, None)),
            done: VecDeque::new(),
            due: VecDeque::new(),
            watchdog: common::watchdog(),
            kills: 0,
            checked: 0,
            fullest_cache: 0,
        }
    }

    fn resume(&mut self) -> Life {
        for _ in 0..self.rng.below(MOST_REPEATED + 1) {
            if self.done.len() > 1 {
                self.due.push_front(self.done.pop_back().unwrap());
            }
        }
        Life::start(self.soak, self.rank, self.done.back().map(|seen| &seen.state))
    }

    fn check(&mut self, seen: Seen) {
        assert!(!self.soak.has_failed.load(SeqCst), "another rank has failed");
        let expected = self.due.pop_front().or_else(|| self.unbroken.next()).unwrap();
        assert_eq!(seen, expected, "after {} kills", self.kills);
        self.done.push_back(seen);
        self.done.drain(..self.done.len().saturating_sub(MOST_REPEATED as usize + 1));
        self.fullest_cache = self.fullest_cache.max(self.soak.cache_bytes());
        assert!(self.fullest_cache <= self.soak.scale.cache_size, "{} cached", self.fullest_cache);
        (self.checked, self.watchdog) = (self.checked + 1, common::watchdog());
    }

    fn step(&mut self, life: &Life) -> u64 {
        let (seen, heap) = life.batches.recv().expect("the rank ended");
        self.check(seen);
        heap
    }

    /// The kill comes a random time after the last batch, or after the start if there was none.
    fn kill(&mut self, mut life: Life) {
        let moment = Instant::now() + Duration::from_micros(self.rng.below(200_000));
        let mut last = Vec::new();
        while let Some(left) = moment.checked_duration_since(Instant::now()) {
            match life.batches.recv_timeout(left) {
                Ok((seen, _)) => last.push(seen),
                Err(end) => assert_eq!(end, RecvTimeoutError::Timeout, "the rank ended"),
            }
        }
        life.child.kill().unwrap();
        last.into_iter().for_each(|seen| self.check(seen));
        self.kills += 1;
    }

    fn short_lives(&mut self, until_sixths: u32) {
        loop {
            let (life, most) = (self.resume(), self.soak.scale.short_life);
            // A fifth are killed while they open the lists or fetch their first batch.
            let batches = self.rng.below(most + most / 4).saturating_sub(most / 4);
            (0..batches).for_each(|_| _ = self.step(&life));
            self.kill(life);
            if !self.soak.is_before(until_sixths) {
                return;
            }
        }
    }

    /// Gives the names of what has grown.
    fn long_life(&mut self, until_sixths: u32) -> Vec<&'static str> {
        let (life, scale, mut usages) = (self.resume(), self.soak.scale, Vec::new());
        while self.soak.is_before(until_sixths) || (usages.len() as u64) < 4 * scale.short_life {
            let (heap, [resident, descriptors, threads]) = (self.step(&life), life.usage());
            usages.push([heap, resident, descriptors, threads]);
        }
        self.kill(life);
        // Connections and the cache's threads come and go, so it is medians that are compared.
        let slacks = [
            ("heap bytes", MEMORY_SLACK),
            ("resident bytes", MEMORY_SLACK),
            ("descriptors", 16),
            ("threads", 4),
        ];
        let mut grown = Vec::new();
        for (at, (name, slack)) in slacks.into_iter().enumerate() {
            let medians = Vec::from_iter(usages.chunks_exact(usages.len() / 4).map(|quarter| {
                let mut values = Vec::from_iter(quarter.iter().map(|usage| usage[at]));
                *values.select_nth_unstable(quarter.len() / 2).1
            }));
            let (rank, batches) = (self.rank, usages.len());
            let most = usages.iter().map(|usage| usage[at]).max().unwrap();
            println!(
                "rank {rank}, {batches} batches: {medians:?} {name} by quarter, {most} at most"
            );
            // The first quarter is the warm-up.
            let may_grow = is_tuned(rank) && name != "descriptors";
            grown.extend((!may_grow && medians[3] > medians[1] + slack).then_some(name));
        }
        grown
    }

    /// Each rank has a life of half the time, at its own time, while others die around it.
    fn run(mut self) {
        self.short_lives(self.rank);
        let grown = self.long_life(self.rank + 3);
        self.short_lives(6);
        let last = self.resume();
        (0..=self.due.len()).for_each(|_| _ = self.step(&last));
        let Self { rank, kills, checked, fullest_cache, .. } = self;
        let epoch = self.done.back().unwrap().state.epoch();
        println!("rank {rank}: {kills} kills, {checked} batches, {epoch} epochs");
        println!("rank {rank}: {fullest_cache} bytes in the cache at most");
        assert!(grown.is_empty(), "these grow: {grown:?}");
    }
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        self.soak.has_failed.fetch_or(thread::panicking(), SeqCst);
    }
}

#[test]
fn killed_ranks_resume_to_the_same_batches_and_nothing_grows() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    let (scale, photos) = match number("BATCHLINE_SOAK_SECONDS") {
        Some(seconds) => (Scale { seconds, ..FULL }, real_photos()),
        None => (REHEARSAL, Some(tiny_photos())),
    };
    let (Some(photos), mut site) = (photos, Site::new()) else { return };
    let (size, server) = (pack(&site, scale, &photos), site.s3());
    assert!(size > 5 * scale.cache_size);
    // From here on each rank has a watchdog, which every batch renews.
    site._watchdog = mpsc::channel().0;
    let shape = Shape { faults: Fault::ALL.into(), fail_one_in: 10, ..Shape::default() };
    let (proxy, seed) = (Proxy::new(&server.url(), shape), number("BATCHLINE_SOAK_SEED"));
    let (seed, start, has_failed) = (seed.unwrap_or(0), Instant::now(), false.into());
    let soak = &Soak { site, proxy, scale, seed, start, has_failed };
    thread::scope(|scope| {
        for rank in 0..RANKS {
            let keeper = thread::Builder::new().name(format!("rank {rank} of the soak"));
            keeper.spawn_scoped(scope, move || Keeper::new(soak, rank).run()).unwrap();
        }
    });
    let (bytes, requests, faults) =
        (soak.proxy.bytes(), soak.proxy.requests(), soak.proxy.faults());
    println!("{bytes} bytes of lists of {size}, in {requests} requests of which {faults} failed");
    assert!(faults >= Fault::ALL.len() as u64 && bytes > size);
}
