//! The seek index: places in a scan from which decoding can start.

use xxhash_rust::xxh3::xxh3_64_with_seed;

const VERSION: u32 = 1;

/// The decoder's state at the start of an MCU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Checkpoint {
    /// Bits into the scan's data, not counting stuffed zeros and restart markers.
    pub(super) position: u32,
    /// The last DC coefficient of each component, in the scan's order.
    pub(super) dc: [i16; 4],
}

/// A checkpoint at every `stride`th MCU from the first, as far as the scan has been read.
#[derive(Clone, Debug, Default)]
pub(crate) struct SeekIndex {
    pub(super) stride: usize,
    pub(super) checkpoints: Vec<Checkpoint>,
    /// This process has parsed every block.
    pub(super) is_checked: bool,
}

impl SeekIndex {
    /// Empties the index; the next decode chooses its stride.
    pub(crate) fn clear(&mut self) {
        (self.stride, self.is_checked) = (0, false);
        self.checkpoints.clear();
    }

    pub(crate) fn copy_from(&mut self, other: &Self) {
        (self.stride, self.is_checked) = (other.stride, other.is_checked);
        self.checkpoints.clone_from(&other.checkpoints);
    }

    /// Whether there is a checkpoint for every MCU before `end`.
    pub(super) fn reaches(&self, end: usize) -> bool {
        self.checkpoints.len().saturating_mul(self.stride) >= end
    }

    /// The memory that the checkpoints take.
    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.checkpoints[..])
    }

    /// The stored form, bound to the file whose hash is `file_hash`.
    pub(super) fn to_bytes(&self, file_hash: u64, components: usize) -> Vec<u8> {
        let mut body = [VERSION, self.stride as u32].map(u32::to_le_bytes).concat();
        for checkpoint in &self.checkpoints {
            body.extend(checkpoint.position.to_le_bytes());
            body.extend(checkpoint.dc[..components].iter().flat_map(|dc| dc.to_le_bytes()));
        }
        [&xxh3_64_with_seed(&body, file_hash).to_le_bytes()[..], &body].concat()
    }

    /// Reads the stored form; `None` if it is damaged, another file's, or of a later version.
    pub(super) fn read(&mut self, stored: &[u8], file_hash: u64, components: usize) -> Option<()> {
        self.clear();
        let (checksum, body) = stored.split_first_chunk()?;
        let (version, rest) = body.split_first_chunk()?;
        let (stride, entries) = rest.split_first_chunk()?;
        if u32::from_le_bytes(*version) != VERSION
            || u32::from_le_bytes(*stride) == 0
            || u64::from_le_bytes(*checksum) != xxh3_64_with_seed(body, file_hash)
        {
            return None;
        }
        self.stride = u32::from_le_bytes(*stride) as usize;
        self.checkpoints.extend(entries.chunks_exact(4 + 2 * components).map(|entry| Checkpoint {
            position: u32::from_le_bytes([entry[0], entry[1], entry[2], entry[3]]),
            dc: std::array::from_fn(|at| {
                entry.get(4 + 2 * at..6 + 2 * at).map_or(0, |dc| i16::from_le_bytes([dc[0], dc[1]]))
            }),
        }));
        Some(())
    }
}
