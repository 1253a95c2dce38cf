//! The record that the benchmarks decode.

use batchline::KeyedRng;
use serde::{Deserialize, Serialize};

/// A COCO instance annotation.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Annotation {
    segmentation: Vec<Vec<f64>>,
    area: f64,
    iscrowd: u8,
    image_id: u64,
    bbox: [f64; 4],
    category_id: u32,
    id: u64,
}

impl Annotation {
    /// A random one, with a polygon of 10 to 40 points.
    pub fn generate(id: u64) -> Self {
        let mut rng = KeyedRng::new(id);
        let (points, area, category_id) =
            (10 + rng.below(31), rng.uniform(0.0, 1e5), rng.below(90));
        let mut coordinate = || rng.below(64_000) as f64 / 100.0;
        Self {
            segmentation: vec![(0..2 * points).map(|_| coordinate()).collect()],
            area,
            iscrowd: 0,
            image_id: id / 7,
            bbox: [(); 4].map(|()| coordinate()),
            category_id: 1 + category_id as u32,
            id,
        }
    }
}
