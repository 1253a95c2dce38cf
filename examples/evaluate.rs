//! Evaluates a model over any number of ranks and machines, and prints the same score for all.
//!
//! ```sh
//! cargo build --release --example evaluate
//! target/release/examples/evaluate
//! torchrun --standalone --nproc-per-node 3 --no-python target/release/examples/evaluate
//! ```

use batchline::sampler::Global;
use batchline::{BoxError, Cluster, KeyedRng, Loader, Node};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Point {
    position: [f64; 2],
    inside: bool,
}

/// Stands in for reading a validation set. Its length is a prime, so ranks need padding.
fn read_points() -> Result<Vec<Point>, BoxError> {
    let mut rng = KeyedRng::new(0);
    let point = |_| {
        let [x, y] = [(); 2].map(|()| rng.uniform(-1.0, 1.0));
        Point { position: [x, y], inside: x * x + y * y < 0.5 }
    };
    Ok((0..10_007).map(point).collect())
}

/// Stands in for a model: it takes the circle for a square.
fn predict(position: [f64; 2]) -> bool {
    position.iter().all(|coordinate| coordinate.abs() < 0.63)
}

fn main() -> Result<(), BoxError> {
    let node = Node::blocking_from_env()?;
    let cluster = Cluster::blocking_join(&node)?;
    let points = node.blocking_share(read_points)?;
    let mut loader = Loader::builder(points).sampler(Global::eval()).batch_size(64).build()?;
    cluster.blocking_check_agreement(&loader.summary())?;

    let (mut correct, mut seen) = (0u64, 0u64);
    for batch in loader.epoch() {
        let batch = batch?;
        // Padding keeps the ranks in step, and must not count.
        for (point, _) in batch.data().iter().zip(batch.valid()).filter(|(_, valid)| **valid) {
            correct += u64::from(predict(point.position) == point.inside);
            seen += 1;
        }
    }

    // Counts add up alike in any order; a mean of the ranks' means would depend on the layout.
    let counts = cluster.blocking_all_gather(&(correct, seen))?;
    let (correct, seen) = counts.iter().fold((0, 0), |sum, rank| (sum.0 + rank.0, sum.1 + rank.1));
    if cluster.topology().rank() == 0 {
        println!("accuracy {:.4} ({correct} of {seen})", correct as f64 / seen as f64);
    }
    Ok(())
}
