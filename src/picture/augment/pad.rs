//! Putting the picture on a larger canvas.

use crate::picture::workspace::Workspace;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pad {
    pub(crate) left: usize,
    pub(crate) top: usize,
    /// The canvas's width and height.
    pub(crate) size: (usize, usize),
    pub(crate) fill: [u8; 3],
}

impl Workspace {
    pub(crate) fn pad(&mut self, Pad { left, top, size, fill }: Pad) {
        let Self { planes, spare, .. } = self;
        spare.reshape(size.0, size.1, planes.count_with(fill));
        for (plane, fill) in fill.into_iter().enumerate().take(spare.count) {
            spare.plane_mut(plane).fill(fill);
            for (y, row) in planes.rows(plane % planes.count).enumerate() {
                spare.row_mut(plane, top + y)[left..][..row.len()].copy_from_slice(row);
            }
        }
        std::mem::swap(planes, spare);
    }
}
