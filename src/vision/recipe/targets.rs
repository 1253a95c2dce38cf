//! Writes the targets of one picture, moved as its plan says.

use super::settings::Targets;
use crate::vision::follow::{OUTSIDE, Trace};
use crate::vision::object::Object;
use crate::vision::plan::{Plan, Size};
use crate::vision::sample::ImageSample;
use crate::{Error, Result};

/// One row's parts of the batch's arrays. Those that were not asked for are empty.
#[derive(Default)]
pub(super) struct TargetRow<'a> {
    pub mask: &'a mut [i64],
    pub boxes: &'a mut [f32],
    pub labels: &'a mut [i64],
    pub crowds: &'a mut [u8],
    pub keypoints: &'a mut [f32],
    pub instance_masks: &'a mut [u8],
}

/// A worker's buffers.
#[derive(Default)]
pub(super) struct Follower {
    trace: Trace,
    classes: Vec<u16>,
    inside: Vec<u8>,
}

impl Targets {
    /// The objects that the plan leaves, each with its box.
    pub(super) fn kept<'s>(
        &self,
        sample: &'s ImageSample,
        plan: &Plan,
    ) -> Result<impl Iterator<Item = (&'s Object, [f32; 4])>> {
        let objects = match &sample.objects {
            _ if !self.has_boxes => &[][..],
            Some(objects) => objects,
            None => {
                return Err(Error::config(
                    "the recipe has `boxes`, but the sample has no objects; see `ImageList::objects_field`",
                ));
            }
        };
        // An empty box is dropped, but these are most likely a corner and a size.
        let is_sound = |bounds @ [left, top, right, bottom]: [f64; 4]| {
            bounds.iter().all(|edge| edge.is_finite()) && left <= right && top <= bottom
        };
        if let Some(Object { bounds, .. }) = objects.iter().find(|it| !is_sound(it.bounds)) {
            return Err(Error::data(format!("{bounds:?} is no box's left, top, right and bottom")));
        }
        let wanted = objects.iter().filter(|object| self.keeps_crowds || !object.is_crowd);
        Ok(wanted.filter_map(|object| Some((object, plan.move_box(object.bounds)?))))
    }

    pub(super) fn write(
        &self,
        sample: &ImageSample,
        plan: &Plan,
        canvas: Size,
        follower: &mut Follower,
        row: &mut TargetRow,
    ) -> Result<()> {
        let Follower { trace, classes, inside } = follower;
        if (self.has_masks || self.has_instance_masks)
            && plan.image.0 * plan.image.1 >= OUTSIDE as usize
        {
            return Err(Error::data("the picture is too large to have masks"));
        }
        if self.has_masks {
            let absent = || {
                Error::config(
                    "the recipe has `masks`, but the sample has none; see `ImageList::mask_field`",
                )
            };
            sample.mask.as_ref().ok_or_else(absent)?.decode(plan.image, classes)?;
            trace.follow(plan, (1, plan.image.0));
            look_up(trace, plan.size, classes, self.ignore_value, canvas, row.mask);
        }
        if !row.instance_masks.is_empty() {
            trace.follow(plan, (plan.image.1, 1));
        }
        for (at, (object, bounds)) in self.kept(sample, plan)?.enumerate() {
            row.boxes[4 * at..][..4].copy_from_slice(&bounds);
            (row.labels[at], row.crowds[at]) = (object.label, object.is_crowd.into());
            if let Some(mirrored) = &self.keypoints {
                move_keypoints(
                    object,
                    plan,
                    mirrored,
                    &mut row.keypoints.as_chunks_mut().0[at * mirrored.len()..],
                )?;
            }
            if self.has_instance_masks {
                let absent = || {
                    Error::data(
                        "the recipe has `instance_masks`, but an object has no segmentation",
                    )
                };
                object.outline.as_ref().ok_or_else(absent)?.fill(plan.image, inside)?;
                let area = canvas.0 * canvas.1;
                look_up(
                    trace,
                    plan.size,
                    inside,
                    0,
                    canvas,
                    &mut row.instance_masks[at * area..][..area],
                );
            }
        }
        Ok(())
    }
}

fn look_up<V: Copy + Into<T>, T: Copy>(
    trace: &Trace,
    size: Size,
    values: &[V],
    outside: T,
    canvas: Size,
    out: &mut [T],
) {
    let mut rows = trace.places.chunks(size.0);
    for line in out.chunks_mut(canvas.0) {
        let places = rows.next().unwrap_or_default();
        let (line, padding) = line.split_at_mut(places.len());
        for (out, &place) in line.iter_mut().zip(places) {
            *out = values.get(place as usize).map_or(outside, |&value| value.into());
        }
        padding.fill(outside);
    }
}

/// A point that is not marked, or has left the picture, is all zeros, as in COCO.
fn move_keypoints(
    object: &Object,
    plan: &Plan,
    mirrored: &[usize],
    out: &mut [[f32; 3]],
) -> Result<()> {
    let (count, is_mirrored) = (object.keypoints.len(), plan.is_mirrored());
    if count != 3 * mirrored.len() {
        return Err(Error::data(format!(
            "an object has {count} numbers for the recipe's {} keypoints, which take three each",
            mirrored.len()
        )));
    }
    for (own, (out, &other)) in out.iter_mut().zip(mirrored).enumerate() {
        let point = object.keypoints.as_chunks().0.get(if is_mirrored { other } else { own });
        let moved = |&[x, y, seen]: &[f64; 3]| {
            plan.move_point([x, y]).filter(|_| seen > 0.0).map(|[x, y]| [x, y, seen])
        };
        *out = point.and_then(moved).unwrap_or_default().map(|value| value as f32);
    }
    Ok(())
}
