//! One process per GPU, one copy of the records per machine, async.
//!
//! Run it alone, or as `batchline launch -n 4 -- target/debug/examples/shared_list`.

use batchline::{BoxError, Loader, Node};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Annotation {
    image_id: u64,
    bbox: [f32; 4],
}

fn read_annotations() -> Result<impl Iterator<Item = Annotation>, BoxError> {
    Ok((0..100_000).map(|id| Annotation { image_id: id / 7, bbox: [0.0, 0.0, 8.0, 8.0] }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> batchline::Result<()> {
    let node = Node::from_env().await?;
    let list = node.share(read_annotations).await?;
    let mut loader = Loader::builder(list).batch_size(256).build()?;
    let (mut epoch, mut records) = (loader.epoch(), 0);
    while let Some(batch) = epoch.try_next().await? {
        records += batch.len();
    }
    println!("rank {} read {records} records", node.topology().rank());
    Ok(())
}
