//! A large broadcast, beside one copy of the same bytes into fresh shared memory.

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::time::Instant;

use batchline::{BoxError, Node};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::median;

const LEN: usize = 256 << 20;
const RUNS: usize = 9;

/// Gives what must outlive the timing.
type Way<'a> = &'a dyn Fn() -> Result<Box<dyn Send>, BoxError>;

pub fn run(node: &Node) -> Result<(), BoxError> {
    let payload = node.is_leader().then(|| vec![7; LEN]);
    let fresh = || memfd_create("baseline", MemfdFlags::CLOEXEC).map(File::from);
    let broadcast = |stride: usize| -> Result<Box<dyn Send>, BoxError> {
        let bytes = node.blocking_broadcast_bytes(0, payload.as_deref())?;
        assert!(
            bytes.len() == LEN && black_box(&bytes).iter().rev().step_by(stride).all(|&b| b == 7)
        );
        Ok(Box::new(bytes))
    };
    let ways: [(&str, Way); 4] = [
        ("one copy, by write", &|| {
            let Some(payload) = &payload else { return Ok(Box::new(())) };
            let mut file = fresh()?;
            file.write_all(payload)?;
            Ok(Box::new(file))
        }),
        ("one copy, to a mapping", &|| {
            let Some(payload) = &payload else { return Ok(Box::new(())) };
            let file = fresh()?;
            file.set_len(LEN as u64)?;
            #[allow(unsafe_code)]
            // SAFETY: nothing else has this file.
            let mut mapping = unsafe { memmap2::MmapMut::map_mut(&file)? };
            mapping.copy_from_slice(payload);
            Ok(Box::new(mapping))
        }),
        ("broadcast_bytes", &|| broadcast(LEN)),
        ("and all read every page", &|| broadcast(4096)),
    ];
    let mut times = [const { Vec::new() }; 4];
    for _ in 0..RUNS {
        for ((_, way), times) in ways.iter().zip(&mut times) {
            node.blocking_barrier()?;
            let start = Instant::now();
            let _kept = way()?;
            node.blocking_barrier()?;
            times.push(start.elapsed().as_secs_f64());
            node.blocking_barrier()?;
        }
    }
    if node.is_leader() {
        let (times, others) = (times.map(median), node.topology().local_size() - 1);
        println!("\n{} MiB to {others} other ranks, median of {RUNS}", LEN >> 20);
        println!("{:<24}{:>12}{:>22}", "", "ms", "of the faster copy");
        for ((name, _), time) in ways.iter().zip(times) {
            println!("{name:<24}{:>12.1}{:>22.2}", 1e3 * time, time / times[0].min(times[1]));
        }
    }
    Ok(())
}
