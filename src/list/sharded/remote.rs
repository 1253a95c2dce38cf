//! One list file, read by ranges through the cache.

use std::ops::Range;

use futures::future::{try_join, try_join_all, try_join3};
use xxhash_rust::xxh3::Xxh3Default;

use crate::dataset::Run;
use crate::list::format::{self, Kind, Layout, Spans};
use crate::storage::{CHUNK, Object, Reading};
use crate::{Bytes, Result};

pub(super) struct RemoteList {
    object: Object,
    layout: Layout,
    /// Those of the records, and of any side data.
    spans: Vec<Spans>,
}

fn wide(range: Range<usize>) -> Range<u64> {
    range.start as u64..range.end as u64
}

impl RemoteList {
    pub(super) fn new(object: Object, layout: Layout) -> Self {
        let kinds = [(Kind::Records, Kind::Offsets), (Kind::Sides, Kind::SideOffsets)];
        let spans = kinds.into_iter().filter_map(|(data, offsets)| layout.spans(data, offsets));
        Self { object, spans: spans.collect(), layout }
    }

    /// Where the checksum of `index` is, if it has one.
    fn checksum_entry(&self, index: u64) -> Option<Range<u64>> {
        let start = self.layout.section(Kind::Checksums)?.range.start as u64 + 4 * index;
        Some(start..start + 4)
    }

    /// `None` if the offsets are out of bounds.
    async fn locate(
        &self,
        spans: &Spans,
        index: u64,
        reading: Reading,
    ) -> Result<Option<Range<u64>>> {
        let Some(entry) = spans.entry(index) else { return Ok(None) };
        let pair = self.object.read(wide(entry), reading).await?;
        Ok(spans.between(bytemuck::pod_read_unaligned(&pair)).map(wide))
    }

    pub(super) async fn record(
        &self,
        index: u64,
        checked: bool,
        reading: Reading,
    ) -> Result<Bytes> {
        let mut outcome = self.try_record(index, checked, reading).await?;
        if outcome.is_err() {
            // The cache may have been given wrong bytes, on a connection without TLS.
            outcome = Box::pin(self.try_record(index, checked, Reading::Direct)).await?;
        }
        outcome
            .map_err(|error| error.context(format_args!("{}: record {index}", self.object.url())))
    }

    /// The inner error is damage.
    async fn try_record(
        &self,
        index: u64,
        checked: bool,
        reading: Reading,
    ) -> Result<Result<Bytes>> {
        // Running ahead in the tables would fetch what follows them.
        let of_tables = if reading == Reading::InOrder { Reading::Cached } else { reading };
        let Some(range) = self.locate(&self.spans[0], index, of_tables).await? else {
            return Ok(Err(format::bad_offsets()));
        };
        let record = self.object.read(range, reading).await?;
        if let Some(entry) = self.checksum_entry(index).filter(|_| checked)
            && *self.object.read(entry, of_tables).await?
                != format::record_checksum(&record).to_le_bytes()
        {
            return Ok(Err(format::bad_checksum()));
        }
        Ok(Ok(record))
    }

    #[cfg(feature = "image")]
    pub(super) async fn side(&self, index: u64) -> Option<Bytes> {
        let range = self.locate(self.spans.get(1)?, index, Reading::Cached).await.ok()??;
        self.object.read(range, Reading::Cached).await.ok().filter(|side| !side.is_empty())
    }

    /// Brings all that a record needs into the cache, and says whether it was there.
    pub(super) async fn fetch(&self, index: u64) -> Result<bool> {
        let of_spans = |number: usize| async move {
            let Some(spans) = self.spans.get(number) else { return Ok(true) };
            let had_entry = self.object.fetch(wide(spans.entry(index).unwrap_or_default())).await?;
            // Bad offsets are the sample's fault, and are left for its reader.
            let range = self.locate(spans, index, Reading::Cached).await?;
            Ok(self.object.fetch(range.unwrap_or_default()).await? && had_entry)
        };
        let checksum = self.object.fetch(self.checksum_entry(index).unwrap_or_default());
        let all = try_join3(of_spans(0), of_spans(1), checksum);
        Ok(all.await? == (true, true, true))
    }

    pub(super) async fn read_ahead(&self, run: Run) -> Result<()> {
        let [first, last, last_of_run] = [run.soon.start, run.soon.end - 1, run.end - 1];
        let table = |entry: &dyn Fn(u64) -> Option<Range<u64>>| {
            let [first, last, last_of_run] =
                [first, last, last_of_run].map(|at| entry(at).unwrap_or_default());
            self.object.read_ahead(first.start..last.end, last_of_run.end)
        };
        let mut tables = vec![table(&|index| self.checksum_entry(index))];
        tables.extend(self.spans.iter().map(|spans| table(&|index| spans.entry(index).map(wide))));
        let data = self.spans.iter().map(|spans| async move {
            let locate = |index| self.locate(spans, index, Reading::Cached);
            match (locate(first).await?, locate(last).await?, locate(last_of_run).await?) {
                (Some(first), Some(last), Some(last_of_run)) => {
                    self.object.read_ahead(first.start..last.end, last_of_run.end).await
                }
                _ => Ok(()),
            }
        });
        try_join(try_join_all(tables), try_join_all(data)).await.map(drop)
    }

    pub(super) async fn verify(&self) -> Result<()> {
        for section in &self.layout.sections {
            let (Range { start, end }, mut hasher) =
                (wide(section.range.clone()), Xxh3Default::new());
            for at in (start..end).step_by(CHUNK as usize) {
                hasher.update(&self.object.read(at..end.min(at + CHUNK), Reading::InOrder).await?);
            }
            let padding = end..end.next_multiple_of(format::ALIGNMENT as u64);
            let padding = self.object.read(padding, Reading::Cached).await?;
            if let Err(error) =
                section.check(hasher.digest()).and(format::check_padding(section, &padding))
            {
                for index in (0..self.layout.len).filter(|_| section.kind == Kind::Records as u32) {
                    self.record(index, true, Reading::InOrder)
                        .await
                        .map_err(|it| it.with_sample(index))?;
                }
                return Err(error.context(self.object.url()));
            }
        }
        Ok(())
    }
}
