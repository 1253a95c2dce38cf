//! Whether a recipe makes sense.

use super::draw::{MOST_SHUFFLED, Zoom, fixed_size};
use super::policy::STRONGEST;
use super::settings::{Format, Labels, Settings};
use super::step::{Adjustment, Kind, Motion, Order, Span, Step};
use crate::picture::{Decoder, Tone};
use crate::{Error, Result};

const MOST_CLASSES: usize = 1 << 24;
const MOST_DRAWS: u32 = 64;

fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::config(rule)) }
}

fn require_span(span: &Span, what: &str, least: f64, most: f64) -> Result<()> {
    if least <= *span.start() && !span.is_empty() && *span.end() <= most {
        return Ok(());
    }
    let from = if least == f64::MIN_POSITIVE { "above 0".into() } else { least.to_string() };
    Err(Error::config(format!(
        "{what} must be a rising range, from {from} to {most}, not {span:?}"
    )))
}

fn require_size([width, height]: [u32; 2]) -> Result<()> {
    let area = u64::from(width) * u64::from(height);
    require(
        (1..=Decoder::DEFAULT_MAX_PIXELS).contains(&area),
        "the size must be from 1 to 2^28 pixels",
    )
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        self.check_steps()
            .and(self.check_values())
            .and(self.check_labels())
            .and(self.check_targets())
            .map_err(|error| error.context("Recipe"))
    }

    fn check_steps(&self) -> Result<()> {
        self.mistake.iter().try_for_each(|mistake| require(false, mistake))?;
        require(!self.views.is_empty(), "it has no view")?;
        for view in &self.views {
            view.iter().try_for_each(Step::check)?;
            require(
                view.iter().map(Step::erasures).sum::<usize>() <= 1,
                "a view can erase only once",
            )?;
        }
        let is_rising = self.sides.is_sorted_by(|a, b| a.0 < b.0)
            && self.sides.iter().all(|&(_, side)| require_size([side; 2]).is_ok());
        require(is_rising, "`side_by_epoch` needs rising epochs, and sides from 1 to 16,384")?;
        require(
            self.sides.is_empty() || self.first_side().is_some(),
            "`side_by_epoch` needs a first view of a fixed size",
        )
    }

    fn first_side(&self) -> Option<usize> {
        fixed_size(self.views.first()?, None, Zoom(1.0)).map(|(width, height)| width.min(height))
    }

    pub(super) fn zoom(&self, epoch: u64) -> Zoom {
        let side = self.sides.iter().rfind(|&&(from, _)| from <= epoch);
        Zoom(
            side.and_then(|&(_, side)| Some(f64::from(side) / self.first_side()? as f64))
                .unwrap_or(1.0),
        )
    }

    fn check_values(&self) -> Result<()> {
        let Format { mean, std, multiple, .. } = self.format;
        let is_positive = std.iter().all(|&std| std.is_normal() && std > 0.0);
        require(
            mean.iter().all(|mean| mean.abs() <= 1.0) && is_positive,
            "mean and std are shares of 255: mean must be from -1 to 1, and std above 0",
        )?;
        require((1..=4096).contains(&multiple), "`multiple_of` must be from 1 to 4096")
    }

    fn check_labels(&self) -> Result<()> {
        let Labels { classes, smoothing, mixup, cutmix } = self.labels;
        require((0.0..=1.0).contains(&smoothing), "`label_smoothing` must be from 0 to 1")?;
        require(
            [mixup, cutmix].iter().all(|alpha| (0.0..f64::INFINITY).contains(alpha)),
            "`mixup` and `cutmix` need an alpha of 0 or more",
        )?;
        require(
            classes != Some(0),
            "`classes` is 0; data whose labels are numbers has no names to count, so give their number",
        )?;
        require(
            classes.is_none_or(|count| (1..=MOST_CLASSES).contains(&count)),
            "`classes` must be from 1 to 2^24",
        )?;
        let needs_classes = "`mixup`, `cutmix` and `label_smoothing` make soft labels, so give the number of `classes`";
        require(classes.is_some() || self.labels == Labels::default(), needs_classes)?;
        let is_plain = self.views.len() == 1 && !self.targets.has_masks && !self.targets.has_boxes;
        require(
            is_plain || mixup + cutmix == 0.0,
            "`mixup` and `cutmix` do not go with several views, `masks` or `boxes`",
        )
    }

    fn check_targets(&self) -> Result<()> {
        let targets = &self.targets;
        require(
            self.views.len() == 1 || !(targets.has_masks || targets.has_boxes),
            "`masks` and `boxes` do not go with several views",
        )?;
        require(
            targets.has_boxes || !(targets.keypoints.is_some() || targets.has_instance_masks),
            "`keypoints` and `instance_masks` need `boxes`",
        )?;
        let is_paired = |order: &Vec<usize>| {
            !order.is_empty()
                && order.iter().enumerate().all(|(own, &other)| order.get(other) == Some(&own))
        };
        require(
            targets.keypoints.iter().all(is_paired),
            "`keypoints` must pair each point with itself, or with one that is paired with it",
        )
    }
}

impl Step {
    fn erasures(&self) -> usize {
        match &self.kind {
            Kind::Erase { .. } => 1,
            Kind::Group(Order::OneOf, steps) => steps.iter().map(Self::erasures).max().unwrap_or(0),
            Kind::Group(_, steps) => steps.iter().map(Self::erasures).sum(),
            _ => 0,
        }
    }

    fn check(&self) -> Result<()> {
        self.check_arguments().and(self.check_options()).map_err(|error| error.context(self.name))
    }

    fn check_options(&self) -> Result<()> {
        let (resamples, fills) = match self.kind {
            Kind::RandomResizedCrop { .. }
            | Kind::Resize(_)
            | Kind::ResizeShorter { .. }
            | Kind::ScaleJitter(..) => (true, false),
            Kind::Pad(_) | Kind::RandomCrop(_) | Kind::CenterCrop(_) => (false, true),
            Kind::Letterbox(_)
            | Kind::Warp(..)
            | Kind::RandAugment { .. }
            | Kind::TimmRandAugment { .. }
            | Kind::TrivialAugmentWide => (true, true),
            _ => (false, false),
        };
        require((0.0..=1.0).contains(&self.chance), "`chance` must be a probability")?;
        require(resamples || self.filter.is_none(), "it takes no `filter`")?;
        require(fills || self.fill.is_none(), "it takes no `fill`")
    }

    fn check_arguments(&self) -> Result<()> {
        const ABOVE_0: f64 = f64::MIN_POSITIVE;
        let shape = |area, ratio| {
            require_span(area, "the area", ABOVE_0, 1.0).and(require_span(
                ratio,
                "the ratio",
                ABOVE_0,
                1e6,
            ))
        };
        match &self.kind {
            Kind::RandomResizedCrop { size, area, ratio } => {
                require_size(*size).and(shape(area, ratio))
            }
            Kind::Resize(size)
            | Kind::Letterbox(size)
            | Kind::RandomCrop(size)
            | Kind::CenterCrop(size) => require_size(*size),
            Kind::ResizeShorter { sides, longest } => {
                require(
                    !sides.is_empty() && *longest != Some(0),
                    "it needs a side, and `longest` must not be 0",
                )?;
                sides.iter().try_for_each(|&side| require_size([side; 2]))
            }
            Kind::ScaleJitter(size, scale) => {
                require_size(*size).and(require_span(scale, "the scale", ABOVE_0, 100.0))
            }
            Kind::Pad(pixels) => {
                require(*pixels <= 8192, "the border must be 8,192 pixels at most")
            }
            Kind::Warp(Motion::TranslateX | Motion::TranslateY, span) => {
                require_span(span, "the share of the picture", -1.0, 1.0)
            }
            Kind::Warp(_, span) => require_span(span, "its value", -360.0, 360.0),
            Kind::Adjust(Adjustment::Hue, span) => require_span(span, "the turn", -0.5, 0.5),
            Kind::Adjust(_, span) => require_span(span, "its value", 0.0, 100.0),
            Kind::Tone(Tone::Posterize(bits)) => {
                require(*bits <= 8, "the bits must be from 0 to 8")
            }
            &Kind::RandAugment { count, magnitude } => require(
                count <= MOST_DRAWS && magnitude <= STRONGEST,
                "the count must be up to 64, and the magnitude up to 30",
            ),
            &Kind::TimmRandAugment { count, magnitude, deviation } => {
                let are_in_range =
                    [magnitude, deviation].iter().all(|value| (0.0..=10.0).contains(value));
                require(
                    count <= MOST_DRAWS && are_in_range,
                    "the count must be up to 64, and magnitude and deviation from 0 to 10",
                )
            }
            Kind::Group(order, steps) => {
                require(*order != Order::OneOf || !steps.is_empty(), "it needs a step")?;
                require(
                    *order != Order::Random || steps.len() <= MOST_SHUFFLED,
                    "it takes up to 64 steps",
                )?;
                steps.iter().try_for_each(Self::check)
            }
            Kind::Erase { area, ratio, .. } => shape(area, ratio),
            Kind::Flip { .. }
            | Kind::Tone(_)
            | Kind::Grey
            | Kind::TrivialAugmentWide
            | Kind::Custom(_) => Ok(()),
        }
    }
}
