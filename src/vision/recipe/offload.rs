//! A recipe's batch, for a device to render.

use super::batch::RecipeBatch;
use super::collate::Making;
use super::mix::Mix;
use super::row::{Facts, Scratch};
use super::settings::{Format, Recipe};
use super::store::QUANTILES;
use crate::Result;
use crate::batch::{DType, FloatElement, Rows};
use crate::picture::{Mixing, Program, layout};
use crate::vision::offload::{self, Drafts, Estimate};
use crate::vision::plan::Size;
use crate::vision::sample::ImageSample;

impl Format {
    pub(super) fn for_device(
        &self,
        (size, canvas): (Size, Size),
        element: DType,
        mix: Option<&Mix>,
    ) -> layout::Batch {
        let plain = layout::Batch {
            canvas: [canvas.0 as i32, canvas.1 as i32],
            channels: self.channels as i32,
            ..offload::format(size, element, self.layout, [self.mean, self.std])
        };
        match mix {
            None => plain,
            Some(&Mix::Blend(own_weight)) => layout::Batch { mix: 1, own_weight, ..plain },
            Some(Mix::Patch { across, down }) => {
                layout::Batch { mix: 2, patch: layout::Box::new(across, down), ..plain }
            }
        }
    }
}

impl<T: FloatElement> Recipe<T> {
    /// The batch with a program in place of its pixels, or whole if a device cannot make those.
    pub(in crate::vision) fn offload(
        &self,
        rows: &mut Rows<'_, ImageSample>,
        estimate: &Estimate,
    ) -> Result<(RecipeBatch<T>, Option<Program>)> {
        let settings = &self.settings;
        settings.check()?;
        let making = Making::new(settings, rows)?;
        let size = match making.fixed_size() {
            _ if settings.views.len() > 1 => Err("only the host can make several views"),
            _ if settings.targets.has_masks || settings.targets.has_boxes => {
                Err("only the host can move masks and boxes")
            }
            size => size.ok_or("only the host can batch pictures of several sizes"),
        };
        let size = match size {
            Ok(size) => size,
            Err(reason) => {
                rows.count_on_host(reason, rows.len());
                return Ok((making.finish(rows)?, None));
            }
        };
        let mut facts = vec![Facts::default(); rows.len()];
        let drafts = Drafts::gather(
            rows,
            (&settings.decoder, estimate),
            facts.iter_mut(),
            |facts, sample, context, workspace| {
                let (label, source) = (settings.label(sample)?, sample.open(&settings.decoder)?);
                let mut rng = context.rng().clone();
                let plans = &mut context.scratch::<Scratch>().plans;
                settings.plan(source.size(), making.zoom, &mut rng, plans)?;
                **facts = Facts {
                    label,
                    image: source.size(),
                    erasure: plans[0].erasure.clone(),
                    misfit: None,
                };
                offload::draft(&plans[0], (&source, &settings.cache), &mut rng, workspace)
            },
        )?;
        let mut batch = making.allocate(rows, 0)?;
        let mixed = making.label(rows, &mut batch, &facts);
        let has_noise =
            facts.iter().flat_map(|facts| &facts.erasure).any(|erasure| erasure.noise.is_some());
        let mixing = Mixing {
            partners: mixed.as_ref().map_or(&[], |(_, partners)| partners),
            quantiles: if has_noise { &QUANTILES } else { &[] },
        };
        let format = settings.format.for_device(
            (size, making.canvas(0)),
            T::DTYPE,
            mixed.as_ref().map(|(mix, _)| mix),
        );
        Ok((batch, Some(drafts.into_program(rows, format, mixing)?)))
    }
}
