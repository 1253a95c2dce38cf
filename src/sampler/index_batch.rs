//! The indices of one batch.

use crate::{Error, ErrorKind, Result};

/// A batch's index lists are allocated before any limit on bytes applies.
const MAX_BATCH_ROWS: u64 = 1 << 28;

/// The indices of one batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexBatch {
    pub(crate) indices: Vec<u64>,
    pub(crate) valid: Vec<bool>,
    pub(crate) positions: Vec<u64>,
    pub(crate) reference: Option<u64>,
    pub(crate) flaw: Option<&'static str>,
}

impl IndexBatch {
    pub(crate) fn with_room(rows: usize) -> Self {
        let (indices, positions) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        Self { indices, valid: Vec::with_capacity(rows), positions, ..Self::default() }
    }

    /// Adds a row. Its `position` keys the sample's random generator, so it should be unique in
    /// the epoch over all ranks. A row that only fills up is not `valid`.
    pub fn push(&mut self, index: u64, position: u64, valid: bool) {
        self.indices.push(index);
        self.positions.push(position);
        self.valid.push(valid);
    }

    /// Names the sample that the others of this batch should be fitted to.
    pub fn set_reference(&mut self, index: u64) {
        self.reference = Some(index);
    }

    /// Each row's index in the dataset.
    pub fn indices(&self) -> &[u64] {
        &self.indices
    }

    /// Whether each row counts.
    pub fn valid(&self) -> &[bool] {
        &self.valid
    }

    /// Each row's position in the epoch.
    pub fn positions(&self) -> &[u64] {
        &self.positions
    }

    /// The group's reference index, under the group sampler.
    pub fn reference(&self) -> Option<u64> {
        self.reference
    }
}

pub(crate) fn check_rows(rows: u64) -> Result<()> {
    if rows > MAX_BATCH_ROWS {
        let message = format!("a batch of {rows} rows is past the limit of {MAX_BATCH_ROWS}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}
