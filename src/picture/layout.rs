//! What a device's kernels read. `device/cuda/kernels/layout.h` has the same.
//!
//! A pair is across and then down. A row's offsets count bytes from its start, or from the start of
//! its scratch memory.

#![cfg_attr(not(feature = "cuda"), allow(dead_code))]

use bytemuck::{Pod, Zeroable};

/// The kernels, in the order in which they run.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Clear,
    BuildTables,
    Weigh,
    DecodePieces,
    Transform,
    Paint,
    ResizeFirst,
    ResizeSecond,
    /// This and the next two run once for each edit.
    Count,
    Tabulate,
    Apply,
    Store,
}

pub(crate) const STAGES: usize = Stage::Store as usize + 1;

/// What scratch memory takes for a Huffman table with this many entries, and for an edit.
pub(super) const LOOKUP_ENTRIES: usize = 1 << 10;
pub(super) const HUFFMAN_BYTES: usize = 2176;
pub(super) const TALLY_BYTES: usize = 3840;

/// A row, and each part of one, starts at a multiple of this.
pub(super) const ALIGNMENT: usize = 16;

macro_rules! plain {
    ($($(#[$doc:meta])* $name:ident { $($fields:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        pub(crate) struct $name { $($fields)* }
    )*};
}

plain! {
    Span { pub start: u32, pub len: u32 }

    Box { pub start: [i32; 2], pub end: [i32; 2] }

    Component {
        /// In an MCU.
        pub blocks: [i32; 2],
        /// Pixels to a sample.
        pub scale: [i32; 2],
        /// In samples, of the whole picture.
        pub size: [i32; 2],
        pub is_smooth: i32,
        /// How many blocks the components before it have under the region.
        pub first_block: i32,
    }

    /// MCUs of one row that a thread decodes, from a checkpoint or a restart marker on.
    Piece {
        /// In the bytes that are sent.
        pub bit: u32,
        /// MCUs before the region.
        pub skipped: i32,
        /// Among the region's MCUs, row by row.
        pub first: i32,
        pub count: i32,
        /// By component.
        pub dc: [i16; 4],
    }

    Jpeg {
        /// Row by row.
        pub steps: [[i16; 64]; 4],
        pub components: [Component; 4],
        /// Each component's DC and AC table, as the file defines them.
        pub tables: [Span; 8],
        /// An MCU's blocks, with two bits each for component, column and row, from the lowest up.
        pub units: [u8; 64],
        pub mcus: Box,
        pub unit_count: i32,
        pub color: i32,
        /// Where the upright region's first pixel is stored, and the steps to its neighbours.
        pub origin: [i32; 2],
        pub rightwards: [i32; 2],
        pub downwards: [i32; 2],
        pub pieces: u32,
        pub unused: u32,
        pub scan: Span,
    }

    /// See [`crate::picture::Axis`].
    Axis {
        pub filter: i32,
        pub length: i32,
        pub scaled: i32,
        pub first_kept: i32,
        pub kept: i32,
        pub is_reversed: i32,
        /// The part of `length` that the filter reads.
        pub first_read: i32,
        pub read: i32,
        /// The most samples that make one.
        pub taps: i32,
        pub weights: u32,
    }

    /// An operation after the resize, which keeps the size.
    Edit { pub matrix: [f64; 6], pub kind: i32, pub filter: i32, pub value: f32, pub fill: [u8; 4] }

    /// The head of one picture's bytes.
    Row {
        pub jpeg: Jpeg,
        pub axes: [Axis; 2],
        pub erased: Box,
        pub noise: u64,
        pub has_noise: u32,
        /// The host has rendered it, and RGB pixels follow.
        pub is_rendered: u32,
        pub bytes: u32,
        pub scratch_bytes: u32,
        pub first_axis: u32,
        pub tallies: u32,
        pub buffers: [u32; 2],
        /// Its length counts edits.
        pub edits: Span,
        /// The work of each stage but the last, which is the same for all rows.
        pub items: [u32; STAGES],
    }

    /// Where a row is, where its scratch memory is, its number in the batch, and its partner's job.
    Job { pub row: u64, pub scratch: u32, pub place: u32, pub partner: u32, pub unused: u32 }

    /// The jobs follow it.
    Batch {
        pub size: [i32; 2],
        pub canvas: [i32; 2],
        pub channels: i32,
        pub is_interleaved: i32,
        /// `u8`, `f32`, `bf16` or `f16`, from 0.
        pub element: i32,
        /// None, a blend or a patch, from 0.
        pub mix: i32,
        pub patch: Box,
        pub scale: [f32; 3],
        pub offset: [f32; 3],
        pub own_weight: f32,
        /// Where the values of an erasure's noise are.
        pub quantiles: u32,
    }
}

const _: () = assert!(size_of::<Row>() == 1024 && size_of::<Piece>() == 24);
const _: () =
    assert!(size_of::<Edit>() == 64 && size_of::<Job>() == 24 && size_of::<Batch>() == 80);

impl Box {
    pub(crate) fn new(across: &std::ops::Range<usize>, down: &std::ops::Range<usize>) -> Self {
        Self {
            start: [across.start as i32, down.start as i32],
            end: [across.end as i32, down.end as i32],
        }
    }
}
