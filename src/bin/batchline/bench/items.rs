//! The items workload: so little work a sample that the loader's own cost shows.

use batchline::{BoxError, KeyedRng, Loader};

use super::driver::Bench;
use super::report::Report;

const ITEMS: usize = 60_000;
const ITEM_BYTES: usize = 784;

pub fn run(bench: &Bench<'_>) -> Result<Report, BoxError> {
    let mut rng = KeyedRng::new(0);
    let items: Vec<_> = (0..ITEMS).map(|_| [rng.next_u64() as u8; ITEM_BYTES]).collect();
    let builder = Loader::builder(items).collate_with(|rows| {
        let mut array = rows.recycled::<u8>(&[rows.len(), ITEM_BYTES])?;
        let stacked = array.as_chunks_mut().0;
        rows.for_each(|row, item, _| {
            stacked[row] = item;
            Ok(())
        })?;
        Ok(array)
    });
    bench.stream(builder, 256, |batch, checksum| {
        checksum.update(batch);
        Ok(())
    })
}
