//! Gathers the drafts of a batch's rows, for a device to render.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use bytemuck::Zeroable;

use super::batch::Layout;
use super::plan::{Operation, Plan, Size};
use super::render;
use super::sample::ImageSample;
use crate::batch::{Array, DType, Rows};
use crate::dataset::Context;
use crate::picture::layout::{self, Edit};
use crate::picture::{Decoder, IndexCache, Mixing, Program, Reason, Source, Workspace};
use crate::sys::lock::Lock;
use crate::{KeyedRng, Result};

/// Leaves `plan` to the device, or else renders it. Either way, `workspace` then has its draft.
pub(super) fn draft(
    plan: &Plan,
    (source, cache): (&Source<'_>, &IndexCache),
    rng: &mut KeyedRng,
    workspace: &mut Workspace,
) -> Result<Option<Reason>> {
    let edits = &mut workspace.draft.edits;
    edits.clear();
    let planned =
        plan.operations.iter().try_for_each(|operation| edit(operation).map(|it| edits.push(it)));
    let reason = match planned.and_then(|()| workspace.defer(source, &plan.resize, cache)) {
        Ok(reason) => reason,
        Err(reason) => {
            workspace.render(source, &plan.resize, Some(cache))?;
            render::finish(plan, rng, workspace)?;
            workspace.draft_as_rendered();
            Some(reason)
        }
    };
    if let Some(erasure) = &plan.erasure {
        workspace.draft.erase(layout::Box::new(&erasure.across, &erasure.down), erasure.noise);
    }
    Ok(reason)
}

fn edit(operation: &Operation) -> Result<Edit, Reason> {
    match *operation {
        Operation::Warp(ref warp) => Ok(Edit::warp(warp)),
        Operation::Tone(tone) => Ok(Edit::tone(tone)),
        Operation::Saturation(factor) => Ok(Edit::saturation(factor)),
        Operation::Grey => Ok(Edit::grey()),
        Operation::Sharpness(factor) => Ok(Edit::sharpness(factor)),
        Operation::Resize(_) => Err("only the host can resize, crop or flip after another step"),
        Operation::Pad(_) => Err("only the host can pad"),
        Operation::Hue(_) => Err("only the host can change the hue"),
        Operation::Blur(_) => Err("only the host can blur"),
        Operation::Transform(..) => Err("only the host can run a transform of your own"),
    }
}

/// How rows of `size` are written, unmixed and in three channels.
pub(super) fn format(
    size: Size,
    element: DType,
    layout: Layout,
    [mean, std]: [[f32; 3]; 2],
) -> layout::Batch {
    let size = [size.0 as i32, size.1 as i32];
    layout::Batch {
        size,
        canvas: size,
        channels: 3,
        is_interleaved: (layout == Layout::Nhwc).into(),
        element: match element {
            DType::F32 => 1,
            DType::BF16 => 2,
            DType::F16 => 3,
            _ => 0,
        },
        scale: std.map(|std| 1.0 / (255.0 * std)),
        offset: [0, 1, 2].map(|channel| -mean[channel] / std[channel]),
        ..layout::Batch::zeroed()
    }
}

/// The bytes that a row is expected to take, from the batches before. It affects only speed.
#[derive(Debug, Default)]
pub(super) struct Estimate(AtomicUsize);

/// A batch's drafts, in one pinned array.
pub(super) struct Drafts {
    bytes: (Array<u8>, usize),
    starts: Vec<usize>,
}

#[derive(Clone, Default)]
struct Placed {
    start: usize,
    /// The draft, if the array had no room left.
    spilled: Vec<u8>,
    reason: Option<Reason>,
}

impl Drafts {
    /// `write` leaves a row's draft in the workspace, and all else in the row's slot.
    pub(super) fn gather<Slot: Send>(
        rows: &mut Rows<'_, ImageSample>,
        (decoder, Estimate(estimate)): (&Decoder, &Estimate),
        slots: impl Iterator<Item = Slot> + Send,
        write: impl Fn(&mut Slot, &ImageSample, &mut Context, &mut Workspace) -> Result<Option<Reason>>
        + Sync,
    ) -> Result<Self> {
        let (count, expected) = (rows.len(), estimate.load(Relaxed));
        let mut array = rows.metered(|rows| rows.recycled::<u8>(&[count * expected]))?;
        let (free, mut placed) =
            (Mutex::new((0, &mut array.0[..])), vec![Placed::default(); count]);
        let claim = |len: usize| {
            let (start, rest) = &mut *free.locked();
            let room = rest.split_off_mut(..len)?;
            Some((std::mem::replace(start, *start + len), room))
        };
        rows.fill(slots.zip(&mut placed), |(slot, placed), sample, context| {
            decoder.with_workspace(|workspace| {
                placed.reason = write(slot, &sample, context, workspace)?;
                let draft = workspace.draft.bytes();
                match claim(draft.len()) {
                    Some((start, room)) => {
                        workspace.cpu.stream_bytes(draft, room);
                        placed.start = start;
                    }
                    None => placed.spilled = draft.to_vec(),
                }
                Ok(())
            })
        })?;
        placed
            .iter()
            .filter_map(|placed| placed.reason)
            .for_each(|reason| rows.count_on_host(reason, 1));

        let mut len = free.into_inner().unwrap_or_else(PoisonError::into_inner).0;
        let total = len + placed.iter().map(|placed| placed.spilled.len()).sum::<usize>();
        // A quarter to spare, and no change for a little less: pinning other sizes stalls a GPU.
        let wanted = total / count * 5 / 4;
        if total > len || wanted < expected / 2 {
            estimate.store(wanted, Relaxed);
        }
        if total > len {
            let mut larger = rows.metered(|rows| rows.recycled::<u8>(&[count * wanted]))?;
            larger.0[..len].copy_from_slice(&array.0[..len]);
            for Placed { start, spilled, .. } in
                placed.iter_mut().filter(|placed| !placed.spilled.is_empty())
            {
                larger.0[len..][..spilled.len()].copy_from_slice(spilled);
                (*start, len) = (len, len + spilled.len());
            }
            rows.give_back(std::mem::replace(&mut array, larger));
        }
        Ok(Self {
            bytes: (array.0, len),
            starts: placed.iter().map(|placed| placed.start).collect(),
        })
    }

    pub(super) fn into_program(
        self,
        rows: &mut Rows<'_, ImageSample>,
        format: layout::Batch,
        mixing: Mixing<'_>,
    ) -> Result<Program> {
        Program::new(self.bytes, &self.starts, format, mixing, |len| rows.recycled(&[len]))
    }
}
