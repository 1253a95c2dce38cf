//! Preprocessing a dataset once, on all cores.

use serde::Serialize;

use super::handle::Loader;
use crate::dataset::IntoDataset;
use crate::list::ListWriter;
use crate::sampler::Global;
use crate::{BoxError, Dataset, Result, SerializedList, Topology};

/// Runs `convert` on every sample, in parallel, and writes what it keeps to a list, in order.
///
/// The first failure ends it with an error that names the sample. It always does the whole
/// dataset; under a launcher, call it within `Node::share` to do that once a machine.
///
/// ```
/// use batchline::list::{Codec, ListWriter};
///
/// let lines = vec!["to be", "", "or not"];
/// let writer = ListWriter::in_memory(Codec::Postcard)?;
/// let tokenized = batchline::loader::filter_map(lines, writer, |line| {
///     Ok((!line.is_empty()).then(|| line.bytes().map(u32::from).collect::<Vec<_>>()))
/// })?;
/// assert_eq!(tokenized.len(), 2);
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn filter_map<D: IntoDataset, T: Serialize>(
    dataset: D,
    mut writer: ListWriter<T>,
    convert: impl Fn(D::Item) -> Result<Option<T>, BoxError> + Send + Sync + 'static,
) -> Result<SerializedList<T>> {
    let (dataset, codec) = (dataset.into_dataset(), writer.codec());
    if dataset.is_empty() {
        return writer.finish();
    }
    let batch_size = (dataset.len() / 256).clamp(1, 256) as usize;
    let mut loader = Loader::builder(dataset)
        .sampler(Global::eval())
        .topology(Topology::single())
        .batch_size(batch_size)
        .try_map(move |item, _| {
            let Some(record) = convert(item)? else { return Ok(None) };
            let mut encoded = Vec::new();
            codec.encode(&record, &mut encoded)?;
            Ok(Some(encoded))
        })
        .lazy_epochs(true)
        .build()?;
    for batch in loader.epoch() {
        batch?.iter().flatten().try_for_each(|record| writer.push_encoded(record))?;
    }
    writer.finish()
}
