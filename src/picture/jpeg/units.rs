//! The blocks of an MCU, in the order of the scan.

use super::header::{Frame, Member, Scan};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Unit {
    pub(super) member: Member,
    /// The member's place in the scan.
    pub(super) rank: usize,
    /// The block's place among its component's in the MCU.
    pub(super) column: usize,
    pub(super) row: usize,
}

pub(super) fn units<'a>(frame: &'a Frame, scan: &'a Scan) -> impl Iterator<Item = Unit> + 'a {
    scan.members().iter().enumerate().flat_map(|(rank, &member)| {
        let component = &frame.components()[member.component];
        (0..component.down).flat_map(move |row| {
            (0..component.across).map(move |column| Unit { member, rank, column, row })
        })
    })
}
