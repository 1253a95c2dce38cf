//! Times `Cluster::all_gather` of 1 KB under whatever launcher starts it. `benches/cluster.sh`
//! runs it on two machines of two ranks, in turn with torch's `all_gather_object` on gloo.

use std::time::Instant;

use batchline::{BoxError, Bytes, Cluster, Node};

const WARM_CALLS: u32 = 50;
const CALLS: u32 = 500;

#[cfg(unix)]
fn cpu_seconds() -> f64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
}

#[cfg(not(unix))]
fn cpu_seconds() -> f64 {
    f64::NAN
}

fn main() -> Result<(), BoxError> {
    let cluster = Cluster::blocking_join(&Node::blocking_from_env()?)?;
    let (rank, world) = (cluster.topology().rank(), cluster.topology().world_size());
    // A serde value, as `all_gather_object` sends a pickled one.
    let value = Bytes::from(vec![rank as u8; 1024]);
    let call = |_| {
        let values = cluster.blocking_all_gather(&value)?;
        assert!(values.iter().map(|value| value[0]).eq((0..world).map(|rank| rank as u8)));
        Ok::<_, BoxError>(())
    };
    (0..WARM_CALLS).try_for_each(call)?;
    let (start, cpu) = (Instant::now(), cpu_seconds());
    (0..CALLS).try_for_each(call)?;
    let (seconds, cpu) = (start.elapsed().as_secs_f64(), cpu_seconds() - cpu);
    let report = serde_json::json!({
        "rank": rank, "calls": CALLS, "seconds": seconds, "cpu_seconds": cpu,
    });
    println!("{report}");
    Ok(())
}
