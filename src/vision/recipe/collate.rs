//! A recipe's batch: its shapes, its rows, and their mixing.

use std::sync::Mutex;

use super::batch::{Objects, RecipeBatch};
use super::draw::{Zoom, fixed_size};
use super::mix::{Mix, partners};
use super::row::{Facts, Pixels, Room, Slot};
use super::settings::{Recipe, Settings};
use super::store::{Rendered, Store};
use super::targets::TargetRow;
use crate::batch::{Array, Collator, Element, FloatElement, Rows};
use crate::picture::Cpu;
use crate::sys::lock::Lock;
use crate::vision::batch::Layout;
use crate::vision::plan::Size;
use crate::vision::sample::ImageSample;
use crate::{BoxError, Error, Result};

impl<T: FloatElement, I: Into<ImageSample>> Collator<I> for Recipe<T> {
    type Output = RecipeBatch<T>;

    fn collate(&self, rows: &mut Rows<'_, I>) -> Result<RecipeBatch<T>, BoxError> {
        // A collator that wraps this one may not have passed the check on.
        self.settings.check()?;
        Ok(rows.convert(
            |item| Ok(item.into()),
            |rows| Making::new(&self.settings, rows)?.finish(rows),
        )?)
    }

    fn check(&self) -> Result<()> {
        self.settings.check()
    }
}

type Samples<'r, 'a> = &'r mut Rows<'a, ImageSample>;

pub(super) struct Making<'s> {
    settings: &'s Settings,
    pub zoom: Zoom,
    /// One for all the rows if the steps fix it, and otherwise one for each.
    rooms: Vec<Room>,
    /// The samples that had to be loaded to find their room.
    loaded: Vec<ImageSample>,
}

impl<'s> Making<'s> {
    pub fn new(settings: &'s Settings, rows: Samples) -> Result<Self> {
        let zoom = settings.zoom(rows.epoch());
        let fixed =
            settings.views.iter().map(|steps| fixed_size(steps, None, zoom)).collect::<Option<_>>();
        if let Some(sizes) = fixed.filter(|_| !settings.targets.has_boxes) {
            return Ok(Self {
                settings,
                zoom,
                rooms: vec![Room { sizes, objects: 0 }],
                loaded: Vec::new(),
            });
        }
        let mut measured = vec![None; rows.len()];
        rows.fill(&mut measured, |slot, sample, context| {
            **slot = Some((settings.measure(&sample, zoom, context)?, sample));
            Ok(())
        })?;
        let (rooms, loaded) = measured.into_iter().flatten().unzip();
        Ok(Self { settings, zoom, rooms, loaded })
    }

    /// The first view's, if the steps fix it.
    pub fn fixed_size(&self) -> Option<Size> {
        self.loaded.is_empty().then(|| self.rooms[0].sizes[0])
    }

    fn room(&self, row: usize) -> &Room {
        &self.rooms[row.min(self.rooms.len() - 1)]
    }

    pub fn canvas(&self, view: usize) -> Size {
        let sizes = self.rooms.iter().map(|room| room.sizes[view]);
        let (width, height) =
            sizes.fold((1, 1), |most, size| (most.0.max(size.0), most.1.max(size.1)));
        let multiple = self.settings.format.multiple;
        (width.next_multiple_of(multiple), height.next_multiple_of(multiple))
    }

    pub fn finish<T: FloatElement>(mut self, rows: Samples) -> Result<RecipeBatch<T>> {
        loop {
            let mut made = rows.metered(|rows| self.allocate(rows, rows.len()))?;
            let staged = self
                .settings
                .labels
                .mixes()
                .then(|| rows.metered(|rows| self.allocate_stage(rows)));
            let mut staged = staged.transpose()?;
            let mut facts =
                self.render(rows, &mut made.0, staged.as_mut().map(|stage| &mut stage.0))?;
            // A stand-in can change the batch's shapes, which then starts again.
            let mut fits = true;
            for (row, (sample, room)) in facts
                .iter_mut()
                .enumerate()
                .filter_map(|(row, facts)| Some((row, facts.misfit.take()?)))
            {
                (self.loaded[row], self.rooms[row], fits) = (sample, room, false);
            }
            let mixed = fits.then(|| self.label(rows, &mut made.0, &facts)).flatten();
            if let Some((mixed, (stage, _))) = mixed.zip(staged.as_ref()) {
                self.mix(rows, &mut made.0, (&facts, stage), mixed)?;
            }
            staged.into_iter().for_each(|stage| rows.give_back(stage));
            if fits {
                return Ok(made.0);
            }
            rows.give_back(made);
        }
    }

    /// With pixels for so many `pictures`.
    pub fn allocate<T: FloatElement>(
        &self,
        rows: Samples,
        pictures: usize,
    ) -> Result<RecipeBatch<T>> {
        let (Settings { views, format, labels, targets, .. }, len) = (self.settings, rows.len());
        let (width, height) = self.canvas(0);
        let mut pixels = |view| {
            let (width, height) = self.canvas(view);
            rows.recycled(&match format.layout {
                Layout::Nchw => [pictures, format.channels, height, width],
                Layout::Nhwc => [pictures, height, width, format.channels],
            })
        };
        let (pixels, more_views) =
            (pixels(0)?, (1..views.len()).map(pixels).collect::<Result<_>>()?);
        let objects = |rows: Samples| -> Result<_> {
            let (mut offsets, mut count) = (rows.zeros(&[len + 1])?, 0);
            for (offset, room) in offsets[1..].iter_mut().zip(&self.rooms) {
                count += room.objects;
                *offset = count as i64;
            }
            Ok(Objects {
                offsets,
                boxes: rows.recycled(&[count, 4])?,
                labels: rows.recycled(&[count])?,
                crowds: rows.recycled(&[count])?,
                keypoints: targets
                    .keypoints
                    .as_ref()
                    .map(|points| rows.recycled(&[count, points.len(), 3]))
                    .transpose()?,
                masks: targets
                    .has_instance_masks
                    .then(|| rows.recycled(&[count, height, width]))
                    .transpose()?,
            })
        };
        Ok(RecipeBatch {
            pixels,
            more_views,
            labels: rows.recycled(&[len])?,
            soft_labels: labels
                .classes
                .map(|classes| rows.recycled(&[len, classes]))
                .transpose()?,
            sizes: rows.recycled(&[len, 2])?,
            original_sizes: rows.recycled(&[len, 2])?,
            masks: targets.has_masks.then(|| rows.recycled(&[len, height, width])).transpose()?,
            objects: targets.has_boxes.then(|| objects(rows)).transpose()?,
            layout: format.layout,
        })
    }

    /// Rows are mixed once it is known which are valid. Until then they wait as bytes.
    fn allocate_stage(&self, rows: Samples) -> Result<Array<u8>> {
        let (width, height) = self.rooms[0].sizes[0];
        if let Some(Room { sizes, .. }) =
            self.rooms.iter().find(|room| room.sizes[0] != (width, height))
        {
            let (across, down) = sizes[0];
            return Err(Error::config(format!(
                "`mixup` and `cutmix` need pictures of one size, not {width}×{height} and {across}×{down}"
            )));
        }
        rows.recycled(&[rows.len(), self.settings.format.channels, height, width])
    }

    fn render<T: FloatElement>(
        &self,
        rows: Samples,
        batch: &mut RecipeBatch<T>,
        stage: Option<&mut Array<u8>>,
    ) -> Result<Vec<Facts>> {
        let RecipeBatch { pixels, more_views, masks, objects, .. } = batch;
        let (len, count) = (rows.len(), 1 + more_views.len());
        let views = std::iter::once(pixels).chain(more_views).enumerate();
        let mut views =
            Vec::from_iter(views.map(|(view, array)| (array.rows_mut(), self.canvas(view))));
        let mut by_row = Vec::with_capacity(len * count);
        for _ in 0..len {
            by_row.extend(
                views.iter_mut().filter_map(|(rows, canvas)| Some((rows.next()?, *canvas))),
            );
        }
        let (mut staged, mut targets) = (stage.map(Array::rows_mut), all_targets(masks, objects));
        let (mut facts, area) = (vec![Facts::default(); len], self.canvas(0).0 * self.canvas(0).1);
        let slots =
            by_row.chunks_mut(count).zip(&mut facts).enumerate().map(|(row, (views, facts))| {
                let pixels = staged
                    .as_mut()
                    .and_then(Iterator::next)
                    .map_or(Pixels::Final(views), Pixels::Staged);
                let (room, points) =
                    (self.room(row), self.settings.targets.keypoints.as_ref().map_or(0, Vec::len));
                let targets = TargetRow {
                    mask: front(&mut targets.mask, area),
                    boxes: front(&mut targets.boxes, 4 * room.objects),
                    labels: front(&mut targets.labels, room.objects),
                    crowds: front(&mut targets.crowds, room.objects),
                    keypoints: front(&mut targets.keypoints, 3 * points * room.objects),
                    instance_masks: front(&mut targets.instance_masks, area * room.objects),
                };
                (Slot { room, pixels, targets, facts }, self.loaded.get(row))
            });
        rows.share_out(slots, |writer, (mut slot, loaded)| {
            // A stand-in of the same room must be kept too, in case the batch starts again.
            let mut tries = 0;
            writer.write(loaded.cloned(), |sample, context| {
                tries += 1;
                self.settings.write(&sample, self.zoom, context, &mut slot)?;
                if loaded.is_some() && tries > 1 && slot.facts.misfit.is_none() {
                    slot.facts.misfit = Some((sample, slot.room.clone()));
                }
                Ok(())
            })
        })?;
        Ok(facts)
    }

    /// Writes all but the pixels and targets. Gives the mix, if any, and each row's partner.
    pub fn label<T: FloatElement>(
        &self,
        rows: Samples,
        batch: &mut RecipeBatch<T>,
        facts: &[Facts],
    ) -> Option<(Mix, Vec<usize>)> {
        let (labels, size) = (&self.settings.labels, self.rooms[0].sizes[0]);
        let (drawn, partners) =
            (labels.mixes().then(|| labels.draw(size, rows.rng())), partners(rows.valid()));
        let own = drawn.as_ref().map_or(1.0, |drawn| drawn.1);
        for (row, Facts { label, image, .. }) in facts.iter().enumerate() {
            batch.labels[row] = *label;
            for (array, (width, height)) in
                [(&mut batch.sizes, self.room(row).sizes[0]), (&mut batch.original_sizes, *image)]
            {
                array.row_mut(row).copy_from_slice(&[height as i64, width as i64]);
            }
            if let Some(soft) = &mut batch.soft_labels {
                labels.soften(
                    [(*label, own), (facts[partners[row]].label, 1.0 - own)],
                    soft.row_mut(row),
                );
            }
        }
        drawn.map(|(mix, _)| (mix, partners))
    }

    fn mix<T: FloatElement>(
        &self,
        rows: Samples,
        batch: &mut RecipeBatch<T>,
        (facts, stage): (&[Facts], &Array<u8>),
        (mix, partners): (Mix, Vec<usize>),
    ) -> Result<()> {
        let (format, size) = (&self.settings.format, self.rooms[0].sizes[0]);
        let staged = |row: usize| {
            let channels = [0, 1, 2]
                .map(|channel| &stage.row(row)[channel % format.channels * size.0 * size.1..]);
            Rendered { channels, stride: size.0, size, erasure: facts[row].erasure.as_ref() }
        };
        let (cpu, canvas, stores) =
            (Cpu::detect(), self.canvas(0), Mutex::new(Vec::<Store>::new()));
        let stores = || stores.locked();
        rows.share_out(batch.pixels.rows_mut().enumerate(), |_, (row, out)| {
            let mut store = stores().pop().unwrap_or_default();
            let mixed = (partners[row] != row).then(|| (staged(partners[row]), &mix));
            store.write(cpu, format, staged(row), mixed, canvas, out);
            stores().push(store);
            Ok(())
        })
    }
}

fn all_targets<'a>(
    masks: &'a mut Option<Array<i64>>,
    objects: &'a mut Option<Objects>,
) -> TargetRow<'a> {
    fn flat<T: Element>(array: &mut Option<Array<T>>) -> &mut [T] {
        array.as_deref_mut().unwrap_or_default()
    }
    let Some(Objects { boxes, labels, crowds, keypoints, masks: instance_masks, .. }) = objects
    else {
        return TargetRow { mask: flat(masks), ..TargetRow::default() };
    };
    TargetRow {
        mask: flat(masks),
        boxes,
        labels,
        crowds,
        keypoints: flat(keypoints),
        instance_masks: flat(instance_masks),
    }
}

/// Nothing, from an array that was not asked for.
fn front<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len).unwrap_or_default()
}
