//! The items workload: so little work a sample that the loader's own cost shows.

use batchline::{BoxError, KeyedRng, Loader};

use super::driver::Bench;
use super::report::Report;

const ITEMS: usize = 60_000;
const ITEM_BYTES: usize = 784;

pub fn run(bench: &Bench<'_>) -> Result<Report, BoxError> {
    let mut rng = KeyedRng::new(0);
    let items: Vec<_> = (0..ITEMS).map(|_| [rng.next_u64() as u8; ITEM_BYTES]).collect();
    let builder = Loader::builder(items).collate_rows(&[ITEM_BYTES], |item, row: &mut [u8]| {
        row.copy_from_slice(&item);
        Ok(())
    });
    bench.stream(builder, 256, |batch, checksum| {
        checksum.update(batch);
        Ok(())
    })
}
