//! The barrier, beside a process-shared pthread barrier and a pure spin among the same processes.

#![allow(unsafe_code, reason = "the baselines are raw shared memory")]

use std::fs::File;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use batchline::{BoxError, Node};
use memmap2::MmapRaw;

use crate::median;

const RUNS: usize = 9;
const RUN_TIME: Duration = Duration::from_millis(200);

#[repr(C)]
struct Shared {
    arrivals: AtomicU64,
    _own_cache_line: [u64; 15],
    pthread: libc::pthread_barrier_t,
}

struct Baselines {
    memory: MmapRaw,
    ranks: u32,
}

impl Baselines {
    fn new(node: &Node) -> Result<Self, BoxError> {
        let own = tempfile::NamedTempFile::new_in("/dev/shm")?;
        own.as_file().set_len(size_of::<Shared>() as u64)?;
        let path = node.blocking_broadcast(0, Some(&own.path().to_owned()))?;
        let memory = MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)?;
        let baselines = Self { memory, ranks: node.topology().local_size() };
        if node.is_leader() {
            let mut settings = MaybeUninit::uninit();
            let settings = settings.as_mut_ptr();
            // SAFETY: `settings` is initialised before use, and no rank uses the barrier yet.
            let status = unsafe {
                libc::pthread_barrierattr_init(settings);
                libc::pthread_barrierattr_setpshared(settings, libc::PTHREAD_PROCESS_SHARED);
                let barrier = &raw mut (*baselines.shared()).pthread;
                libc::pthread_barrier_init(barrier, settings, baselines.ranks)
            };
            assert_eq!(status, 0);
        }
        node.blocking_barrier()?;
        Ok(baselines)
    }

    fn shared(&self) -> *mut Shared {
        self.memory.as_mut_ptr().cast()
    }

    fn pthread(&self) {
        // SAFETY: the barrier is mapped and initialised.
        unsafe { libc::pthread_barrier_wait(&raw mut (*self.shared()).pthread) };
    }

    fn spin(&self) {
        // SAFETY: the word is mapped and aligned, and only ever used as an atomic.
        let arrivals = unsafe { &(*self.shared()).arrivals };
        let all = (arrivals.fetch_add(1, Ordering::AcqRel) + 1).next_multiple_of(self.ranks.into());
        while arrivals.load(Ordering::Acquire) < all {
            std::hint::spin_loop();
        }
    }
}

pub fn run(node: &Node) -> Result<(), BoxError> {
    let baselines = Baselines::new(node)?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let barriers: [(&str, &dyn Fn()); 4] = [
        ("pthread_barrier_t", &|| baselines.pthread()),
        ("pure spin", &|| baselines.spin()),
        ("Node::blocking_barrier", &|| node.blocking_barrier().unwrap()),
        ("Node::barrier", &|| runtime.block_on(node.barrier()).unwrap()),
    ];
    // By turns, so that a change in the machine's load reaches all alike.
    let mut times = [const { Vec::new() }; 4];
    for _ in 0..RUNS {
        for ((_, barrier), times) in barriers.iter().zip(&mut times) {
            times.push(seconds_each(node, barrier)?);
        }
    }
    let times = times.map(median);
    if node.is_leader() {
        println!("\nbarrier among {} processes, median of {RUNS}", baselines.ranks);
        println!("{:<24}{:>12}{:>14}{:>26}", "", "µs", "of pthread's", "ms of CPU to wait 1 s");
    }
    for ((name, barrier), time) in barriers.iter().zip(times) {
        let cpu = cpu_to_wait(node, barrier)?.as_secs_f64();
        if node.is_leader() {
            println!("{name:<24}{:>12.3}{:>14.3}{:>26.2}", 1e6 * time, time / times[0], 1e3 * cpu);
        }
    }
    Ok(())
}

fn seconds_each(node: &Node, barrier: &dyn Fn()) -> Result<f64, BoxError> {
    let (mut count, mut spent) = (0, Duration::ZERO);
    while node.blocking_broadcast(0, Some(&(spent < RUN_TIME)))? {
        barrier();
        let (start, more) = (Instant::now(), count / 2 + 4);
        (0..more).for_each(|_| barrier());
        (count, spent) = (count + more, spent + start.elapsed());
    }
    Ok(spent.as_secs_f64() / f64::from(count))
}

/// Of the whole process, while rank 1 is a second late.
fn cpu_to_wait(node: &Node, barrier: &dyn Fn()) -> Result<Duration, BoxError> {
    let cpu = || rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    node.blocking_barrier()?;
    let before = cpu();
    if node.topology().local_rank() == 1 {
        std::thread::sleep(Duration::from_secs(1));
    }
    barrier();
    Ok((cpu() - before).try_into()?)
}
