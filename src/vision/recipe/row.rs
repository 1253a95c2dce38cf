//! One sample, from its plans to its parts of the batch's arrays.

use super::draw::{Zoom, draw};
use super::settings::Settings;
use super::store::{Rendered, Store};
use super::targets::{Follower, TargetRow};
use crate::batch::FloatElement;
use crate::dataset::Context;
use crate::rng::{Key, Purpose};
use crate::vision::plan::{Erasure, Operation, Plan, Size};
use crate::vision::render;
use crate::vision::sample::ImageSample;
use crate::{Error, KeyedRng, Result};

/// What the batch must have room for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Room {
    /// Of each view.
    pub sizes: Vec<Size>,
    pub objects: usize,
}

/// What a row holds besides its pixels.
#[derive(Clone, Default)]
pub(super) struct Facts {
    pub label: i64,
    pub image: Size,
    /// Of its first view.
    pub erasure: Option<Erasure>,
    /// The stand-in that was not written, since it needs other room than the sample did.
    pub misfit: Option<(ImageSample, Room)>,
}

pub(super) enum Pixels<'a, T> {
    /// The row of each view, with the size of its canvas.
    Final(&'a mut [(&'a mut [T], Size)]),
    /// Planes of samples, to be mixed.
    Staged(&'a mut [u8]),
}

pub(super) struct Slot<'a, T> {
    pub room: &'a Room,
    pub pixels: Pixels<'a, T>,
    pub targets: TargetRow<'a>,
    pub facts: &'a mut Facts,
}

/// A worker's buffers, so that a sample allocates nothing.
#[derive(Default)]
pub(super) struct Scratch {
    pub plans: Vec<Plan>,
    store: Store,
    follower: Follower,
}

impl Settings {
    /// Replaces `plans` with one for each view.
    pub(super) fn plan(
        &self,
        image: Size,
        zoom: Zoom,
        rng: &mut KeyedRng,
        plans: &mut Vec<Plan>,
    ) -> Result<()> {
        let key = Key::new(Purpose::Step, rng.next_u64());
        plans.resize_with(self.views.len(), || Plan::new(image, Vec::new()));
        for ((steps, plan), view) in self.views.iter().zip(plans).zip(0..) {
            *plan = Plan::new(image, std::mem::take(&mut plan.operations));
            draw(steps, key.with(view), zoom, plan);
            plan.operations.extend((self.format.channels == 1).then_some(Operation::Grey));
            let mut sizes = plan.geometry().map(|(step, before)| step.size_after(before));
            sizes.try_for_each(|size| self.decoder.check_size(size))?;
        }
        Ok(())
    }

    /// From the picture's header alone. The generator is the one that writing it will get.
    pub(super) fn measure(
        &self,
        sample: &ImageSample,
        zoom: Zoom,
        context: &mut Context,
    ) -> Result<Room> {
        let ((width, height), mut rng) = (sample.size(&self.decoder)?, context.rng().clone());
        let plans = &mut context.scratch::<Scratch>().plans;
        self.plan((width as usize, height as usize), zoom, &mut rng, plans)?;
        self.room(sample, plans)
    }

    fn room(&self, sample: &ImageSample, plans: &[Plan]) -> Result<Room> {
        Ok(Room {
            sizes: plans.iter().map(|plan| plan.size).collect(),
            objects: self.targets.kept(sample, &plans[0])?.count(),
        })
    }

    pub(super) fn label(&self, sample: &ImageSample) -> Result<i64> {
        match (sample.label(), self.labels.classes) {
            (Some(label), Some(count)) if !(0..count as i64).contains(&label) => Err(Error::data(
                format!("its label {label} is none of the recipe's {count} classes"),
            )),
            (None, Some(_)) => Err(Error::data(
                "it has no label; `classes` is for soft labels of whole pictures, and masks and boxes need none",
            )),
            (label, _) => Ok(label.unwrap_or(-1)),
        }
    }

    pub(super) fn write<T: FloatElement>(
        &self,
        sample: &ImageSample,
        zoom: Zoom,
        context: &mut Context,
        slot: &mut Slot<'_, T>,
    ) -> Result<()> {
        let (label, source, mut rng) =
            (self.label(sample)?, sample.open(&self.decoder)?, context.rng().clone());
        let Scratch { plans, store, follower } = context.scratch();
        self.plan(source.size(), zoom, &mut rng, plans)?;
        *slot.facts =
            Facts { label, image: source.size(), erasure: plans[0].erasure.clone(), misfit: None };
        let objects = self.targets.kept(sample, &plans[0])?.count();
        if objects != slot.room.objects || !plans.iter().map(|plan| &plan.size).eq(&slot.room.sizes)
        {
            slot.facts.misfit = Some((sample.clone(), self.room(sample, plans)?));
            return Ok(());
        }
        if let Pixels::Final([(_, canvas), ..]) = slot.pixels {
            self.targets.write(sample, &plans[0], *canvas, follower, &mut slot.targets)?;
        }
        self.decoder.with_workspace(|workspace| {
            if plans.len() > 1 {
                workspace.decode_shared(
                    &source,
                    plans.iter().map(|plan| &plan.resize),
                    Some(&self.cache),
                )?;
            }
            for (view, plan) in plans.iter().enumerate() {
                match plans.len() {
                    1 => workspace.render(&source, &plan.resize, Some(&self.cache))?,
                    _ => workspace.render_shared(&plan.resize)?,
                }
                render::finish(plan, &mut rng, workspace)?;
                let (channels, stride) = workspace.planes.channels();
                let rendered =
                    Rendered { channels, stride, size: plan.size, erasure: plan.erasure.as_ref() };
                match &mut slot.pixels {
                    Pixels::Final(rows) => store.write(
                        workspace.cpu,
                        &self.format,
                        rendered,
                        None,
                        rows[view].1,
                        rows[view].0,
                    ),
                    Pixels::Staged(planes) => {
                        for (at, line) in planes.chunks_mut(plan.size.0).enumerate() {
                            line.copy_from_slice(
                                rendered.samples(at / plan.size.1, at % plan.size.1),
                            );
                        }
                    }
                }
            }
            Ok(())
        })
    }
}
