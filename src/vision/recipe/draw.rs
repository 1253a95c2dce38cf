//! From steps to the plan for one picture. These draws are part of every sample's random stream,
//! and must not change.

use libm::{exp, log, sincos};
use xxhash_rust::xxh3::xxh3_64;

use super::policy::{Choice, Reach, STRONGEST, choose_as_timm};
use super::step::{Adjustment, Kind, Motion, Order, Span, Step};
use crate::KeyedRng;
use crate::picture::{Filter, Pad, Tone, Warp};
use crate::rng::Key;
use crate::vision::framing::{random_crop, with_shorter_side};
use crate::vision::plan::{Erasure, Operation, Plan, Size};

/// The most steps in a `random_order`.
pub(super) const MOST_SHUFFLED: usize = 64;
const ERASURE_TRIES: usize = 10;

/// What the sizes in the steps are multiplied by, in this epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Zoom(pub f64);

impl Zoom {
    fn side(self, side: u32) -> usize {
        (f64::from(side) * self.0).round().max(1.0) as usize
    }

    fn size(self, [width, height]: [u32; 2]) -> Size {
        (self.side(width), self.side(height))
    }
}

/// Each step draws from a stream that is keyed by its name, so adding one changes no other.
pub(super) fn draw(steps: &[Step], key: Key, zoom: Zoom, plan: &mut Plan) {
    let mut drawing = Drawing { plan, zoom, erasing: None };
    for (at, step) in steps.iter().enumerate() {
        let namesakes = steps[..at].iter().filter(|earlier| earlier.name == step.name).count();
        drawing
            .take(step, &mut key.with(xxh3_64(step.name.as_bytes())).with(namesakes as u64).rng());
    }
    if let Some((Kind::Erase { area, ratio, has_noise }, seed)) = drawing.erasing {
        let plan = drawing.plan;
        plan.erasure = erasure(plan.size, area, ratio, *has_noise, &mut KeyedRng::new(seed));
    }
}

/// The size that the steps give, if no picture and no draw can change it.
pub(super) fn fixed_size(steps: &[Step], before: Option<Size>, zoom: Zoom) -> Option<Size> {
    steps.iter().fold(before, |before, step| {
        let after = match &step.kind {
            Kind::RandomResizedCrop { size, .. }
            | Kind::Resize(size)
            | Kind::Letterbox(size)
            | Kind::RandomCrop(size)
            | Kind::CenterCrop(size) => Some(zoom.size(*size)),
            Kind::ResizeShorter { .. } | Kind::ScaleJitter(..) => None,
            &Kind::Pad(pixels) => before.map(|size| padded(size, pixels)),
            Kind::Group(Order::InTurn, steps) => fixed_size(steps, before, zoom),
            Kind::Group(order, steps) => {
                let mut sizes = steps.chunks(1).map(|step| fixed_size(step, before, zoom));
                let expected = if *order == Order::OneOf { sizes.next().flatten() } else { before };
                expected.filter(|_| sizes.all(|size| size == expected))
            }
            _ => before,
        };
        after.filter(|_| step.chance >= 1.0 || after == before)
    })
}

fn padded((width, height): Size, pixels: u32) -> Size {
    (width + 2 * pixels as usize, height + 2 * pixels as usize)
}

fn within(span: &Span, rng: &mut KeyedRng) -> f64 {
    rng.uniform(*span.start(), *span.end())
}

struct Drawing<'a> {
    plan: &'a mut Plan,
    zoom: Zoom,
    /// An erasure waits for the final size, with the seed of its draws.
    erasing: Option<(&'a Kind, u64)>,
}

impl<'a> Drawing<'a> {
    fn take(&mut self, step: &'a Step, rng: &mut KeyedRng) {
        if !rng.chance(step.chance) {
            return;
        }
        let (size, plan) = (self.plan.size, &mut *self.plan);
        match &step.kind {
            &Kind::Flip { is_vertical } => plan.flip(!is_vertical, is_vertical),
            &Kind::Warp(motion, ref span) => {
                let unit = match motion {
                    Motion::TranslateX => size.0,
                    Motion::TranslateY => size.1,
                    _ => 1,
                };
                self.apply(Choice::Warp(motion, within(span, rng) * unit as f64), step);
            }
            Kind::Adjust(what, span) => plan.operations.push(adjustment(*what, within(span, rng))),
            Kind::Tone(tone) => plan.operations.push(Operation::Tone(*tone)),
            Kind::Grey => plan.operations.push(Operation::Grey),
            Kind::Custom(own) => {
                plan.operations.push(Operation::Transform(own.clone(), Some(rng.next_u64())))
            }
            Kind::Erase { .. } => self.erasing = Some((&step.kind, rng.next_u64())),
            &Kind::RandAugment { count, magnitude } => {
                (0..count).for_each(|_| {
                    self.apply(Reach::rand_augment(size).choose(magnitude, rng), step)
                });
            }
            &Kind::TimmRandAugment { count, magnitude, deviation } => {
                for _ in 0..count {
                    if rng.chance(0.5) {
                        let strength = rng.normal(magnitude, deviation).clamp(0.0, 10.0) / 10.0;
                        self.apply(choose_as_timm(strength, size, rng), step);
                    }
                }
            }
            Kind::TrivialAugmentWide => {
                let magnitude = rng.below((STRONGEST + 1).into()) as u32;
                self.apply(Reach::TRIVIAL_WIDE.choose(magnitude, rng), step);
            }
            Kind::Group(Order::InTurn, steps) => steps.iter().for_each(|step| self.take(step, rng)),
            Kind::Group(Order::OneOf, steps) => {
                self.take(&steps[rng.below(steps.len() as u64) as usize], rng)
            }
            Kind::Group(Order::Random, steps) => {
                let order =
                    &mut std::array::from_fn::<_, MOST_SHUFFLED, _>(|at| at as u8)[..steps.len()];
                rng.shuffle(order);
                order.iter().for_each(|&at| self.take(&steps[usize::from(at)], rng));
            }
            _ => self.frame(step, rng),
        }
    }

    /// The steps that change the size. The rules are torchvision's.
    fn frame(&mut self, step: &Step, rng: &mut KeyedRng) {
        let (plan, zoom) = (&mut *self.plan, self.zoom);
        let (filter, fill) =
            (step.filter.unwrap_or(Filter::Bilinear), step.fill.unwrap_or_default());
        let (width, height) = plan.size;
        let fitting =
            |(across, down): Size| (across as f64 / width as f64).min(down as f64 / height as f64);
        let scaled = |by: f64, round: fn(f64) -> f64| {
            let [width, height] =
                [width, height].map(|side| (round(side as f64 * by) as u32).max(1) as usize);
            (width, height)
        };
        let center = |plan: &mut Plan, size: Size| {
            plan.pad(Pad {
                left: (size.0 - plan.size.0) / 2,
                top: (size.1 - plan.size.1) / 2,
                size,
                fill,
            });
        };
        let cut = |plan: &mut Plan, size: Size, start: &mut dyn FnMut(usize) -> usize| {
            let mut range = |side: usize, wanted: usize| {
                let start = start(side.saturating_sub(wanted));
                start..start + side.min(wanted)
            };
            let (down, across) = (range(height, size.1), range(width, size.0));
            plan.crop(across, down);
        };
        match step.kind {
            Kind::RandomResizedCrop { size, ref area, ref ratio } => {
                let (across, down) = random_crop(plan.size, zoom.size(size), (area, ratio), rng);
                plan.crop(across.source, down.source);
                plan.resize_to(zoom.size(size), filter);
            }
            Kind::Resize(size) => plan.resize_to(zoom.size(size), filter),
            Kind::ResizeShorter { ref sides, longest } => {
                let size = with_shorter_side(
                    plan.size,
                    zoom.side(sides[rng.below(sides.len() as u64) as usize]),
                );
                let longer = size.0.max(size.1);
                let most = longest.map_or(u32::MAX as usize, |side| zoom.side(side)).min(longer);
                let cap =
                    |side: usize| ((side as u128 * most as u128 / longer as u128) as usize).max(1);
                plan.resize_to((cap(size.0), cap(size.1)), filter);
            }
            Kind::ScaleJitter(size, ref scale) => plan.resize_to(
                scaled(fitting(zoom.size(size)) * within(scale, rng), f64::trunc),
                filter,
            ),
            Kind::Letterbox(size) => {
                plan.resize_to(scaled(fitting(zoom.size(size)), f64::round), filter);
                center(plan, zoom.size(size));
            }
            Kind::Pad(pixels) => center(plan, padded(plan.size, pixels)),
            Kind::RandomCrop(size) => {
                cut(plan, zoom.size(size), &mut |spare| rng.below(spare as u64 + 1) as usize);
                plan.pad(Pad { left: 0, top: 0, size: zoom.size(size), fill });
            }
            Kind::CenterCrop(size) => {
                cut(plan, zoom.size(size), &mut |spare| {
                    (spare as f64 / 2.0).round_ties_even() as usize
                });
                center(plan, zoom.size(size));
            }
            _ => {}
        }
    }

    fn apply(&mut self, choice: Choice, step: &Step) {
        let (filter, fill) =
            (step.filter.unwrap_or(Filter::Nearest), step.fill.unwrap_or_default());
        self.plan.operations.extend(match choice {
            Choice::Nothing | Choice::Warp(_, 0.0) => None,
            Choice::Warp(motion, by) => Some(Operation::Warp(Warp {
                matrix: matrix(motion, by, self.plan.size),
                filter,
                fill,
            })),
            Choice::Pixels(operation) => Some(operation),
        });
    }
}

fn matrix(motion: Motion, by: f64, (width, height): Size) -> [f64; 6] {
    match motion {
        Motion::ShearX => [1.0, by, 0.0, 0.0, 1.0, 0.0],
        Motion::ShearY => [1.0, 0.0, 0.0, by, 1.0, 0.0],
        Motion::TranslateX => [1.0, 0.0, -by, 0.0, 1.0, 0.0],
        Motion::TranslateY => [1.0, 0.0, 0.0, 0.0, 1.0, -by],
        Motion::Rotate => {
            // Rounded, so that a quarter turn is exact.
            let [sin, cos] = <[f64; 2]>::from(sincos(by.to_radians()))
                .map(|value| (value * 1e15).round() / 1e15);
            let (x, y) = (width as f64 / 2.0, height as f64 / 2.0);
            [cos, -sin, sin * y - cos * x + x, sin, cos, -sin * x - cos * y + y]
        }
    }
}

fn adjustment(what: Adjustment, value: f64) -> Operation {
    match what {
        Adjustment::Brightness => Operation::Tone(Tone::Brightness(value as f32)),
        Adjustment::Contrast => Operation::Tone(Tone::Contrast(value as f32)),
        Adjustment::Saturation => Operation::Saturation(value as f32),
        Adjustment::Sharpness => Operation::Sharpness(value as f32),
        Adjustment::Hue => Operation::Hue((value * 255.0) as i8 as u8),
        Adjustment::Blur => Operation::Blur(value),
    }
}

fn erasure(
    (width, height): Size,
    area: &Span,
    ratio: &Span,
    has_noise: bool,
    rng: &mut KeyedRng,
) -> Option<Erasure> {
    (0..ERASURE_TRIES).find_map(|_| {
        let area = width as f64 * height as f64 * within(area, rng);
        let aspect = exp(rng.uniform(log(*ratio.start()), log(*ratio.end())));
        let [tall, wide] =
            [area * aspect, area / aspect].map(|square| square.sqrt().round_ties_even() as usize);
        (tall < height && wide < width).then(|| {
            let [top, left] =
                [height - tall, width - wide].map(|spare| rng.below(spare as u64 + 1) as usize);
            Erasure {
                across: left..left + wide,
                down: top..top + tall,
                noise: has_noise.then(|| rng.next_u64()),
            }
        })
    })
}
