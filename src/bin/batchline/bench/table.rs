//! The table workload: shuffled rows of 50 numbers and a label.

use batchline::table::{Columns, Features, Record, Table};
use batchline::{BoxError, Dataset, KeyedRng, Loader};
use serde::Deserialize;
use serde::de::value::{Error, MapDeserializer};

use super::driver::Bench;
use super::report::Report;

const ROWS: u64 = 500_000;
const NUMBERS: usize = 50;

struct Generated {
    len: u64,
    /// Those of the numbers, then the label's.
    names: Vec<String>,
}

impl Dataset for Generated {
    type Item = Record;

    fn len(&self) -> u64 {
        self.len
    }

    fn get(&self, index: u64) -> Result<Record, BoxError> {
        let mut rng = KeyedRng::new(index);
        let cells = self.names.iter().map(|name| (name.as_str(), rng.below(100)));
        Ok(Record::deserialize(MapDeserializer::<_, Error>::new(cells))?)
    }
}

pub fn run(bench: &Bench<'_>) -> Result<Report, BoxError> {
    let len = bench.args.samples.map_or(ROWS, u64::from).min(ROWS);
    let list = bench.node.blocking_share(move || {
        let records = Generated { len, names: (0..=NUMBERS).map(|n| n.to_string()).collect() };
        let columns =
            Columns::new().numbers(&records.names[..NUMBERS]).label(&records.names[NUMBERS]);
        columns.fit(&records)?.apply(&records).map(|table| table.to_list())
    })?;
    let builder = Loader::builder(Table::from_list(list)?).collate(Features::new());
    bench.stream(builder, 1024, |batch, checksum| {
        checksum.update(batch.features.as_bytes());
        checksum.update(batch.labels.as_bytes());
        Ok(())
    })
}
