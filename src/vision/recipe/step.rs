//! The steps of a recipe, as a user names them.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::KeyedRng;
use crate::picture::{Filter, Picture, Tone};
use crate::vision::plan::Transform;

pub(super) type Span = RangeInclusive<f64>;

/// One step of a [`Recipe`](super::Recipe).
///
/// A size is `[width, height]`. A value is drawn uniformly from its range for each picture, so
/// `x..=x` fixes it. A step prints as the call that makes it.
#[derive(Clone)]
#[must_use]
pub struct Step {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) chance: f64,
    pub(super) filter: Option<Filter>,
    pub(super) fill: Option<[u8; 3]>,
}

#[derive(Clone)]
pub(super) enum Kind {
    RandomResizedCrop { size: [u32; 2], area: Span, ratio: Span },
    Resize([u32; 2]),
    ResizeShorter { sides: Vec<u32>, longest: Option<u32> },
    ScaleJitter([u32; 2], Span),
    Letterbox([u32; 2]),
    Pad(u32),
    RandomCrop([u32; 2]),
    CenterCrop([u32; 2]),
    Flip { is_vertical: bool },
    Warp(Motion, Span),
    Adjust(Adjustment, Span),
    Tone(Tone),
    Grey,
    RandAugment { count: u32, magnitude: u32 },
    TimmRandAugment { count: u32, magnitude: f64, deviation: f64 },
    TrivialAugmentWide,
    Group(Order, Vec<Step>),
    Erase { area: Span, ratio: Span, has_noise: bool },
    Custom(Transform),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Motion {
    Rotate,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Adjustment {
    Brightness,
    Contrast,
    Saturation,
    Sharpness,
    Hue,
    Blur,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    InTurn,
    Random,
    OneOf,
}

macro_rules! steps {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) => $kind:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name($($argument: $type),*) -> Self {
            Self { name: stringify!($name), kind: $kind, chance: 1.0, filter: None, fill: None }
        }
    )*};
}

/// # Geometry
impl Step {
    steps! {
        /// Takes a share `scale` of the area, whose width over its height is `ratio`, and resizes
        /// it. That is torchvision's `RandomResizedCrop`, whose own are `0.08..=1.0` and 3/4 to 4/3.
        fn random_resized_crop(size: [u32; 2], scale: RangeInclusive<f64>, ratio: RangeInclusive<f64>) => Kind::RandomResizedCrop { size, area: scale, ratio };
        /// Resizes to this size, whatever the picture's shape.
        fn resize(size: [u32; 2]) => Kind::Resize(size);
        /// Resizes the shorter side to one of `sides`, such as `[256]` or `260..=1040`, or to less
        /// if the longer side would be above `longest`.
        fn resize_shorter(sides: impl IntoIterator<Item = u32>, longest: Option<u32>) => Kind::ResizeShorter { sides: sides.into_iter().take(1 << 16).collect(), longest };
        /// Resizes to `scale` times what would just fit into `size`.
        fn scale_jitter(size: [u32; 2], scale: RangeInclusive<f64>) => Kind::ScaleJitter(size, scale);
        /// Resizes to fit into `size`, and fills the rest on both sides.
        fn letterbox(size: [u32; 2]) => Kind::Letterbox(size);
        /// Adds a border on every side.
        fn pad(pixels: u32) => Kind::Pad(pixels);
        /// Cuts at a random place. A picture that is smaller is filled up at its right and bottom.
        fn random_crop(size: [u32; 2]) => Kind::RandomCrop(size);
        /// Cuts out the centre. A picture that is smaller is filled up on both sides.
        fn center_crop(size: [u32; 2]) => Kind::CenterCrop(size);
        /// Swaps left and right, always; see [`chance`](Self::chance).
        fn flip() => Kind::Flip { is_vertical: false };
        /// Swaps top and bottom.
        fn flip_vertically() => Kind::Flip { is_vertical: true };
        /// Turns the picture anticlockwise about its centre.
        fn rotate(degrees: RangeInclusive<f64>) => Kind::Warp(Motion::Rotate, degrees);
        /// Moves each row left by `slope` times its distance from the top.
        fn shear_x(slope: RangeInclusive<f64>) => Kind::Warp(Motion::ShearX, slope);
        /// Moves each column up by `slope` times its distance from the left.
        fn shear_y(slope: RangeInclusive<f64>) => Kind::Warp(Motion::ShearY, slope);
        /// Moves the picture right by a share of its width.
        fn translate_x(share: RangeInclusive<f64>) => Kind::Warp(Motion::TranslateX, share);
        /// Moves the picture down by a share of its height.
        fn translate_y(share: RangeInclusive<f64>) => Kind::Warp(Motion::TranslateY, share);
    }
}

/// # Pixels
impl Step {
    steps! {
        /// A factor of 0 gives black, and 1 changes nothing.
        fn brightness(factor: RangeInclusive<f64>) => Kind::Adjust(Adjustment::Brightness, factor);
        /// A factor of 0 gives the mean grey, and 1 changes nothing.
        fn contrast(factor: RangeInclusive<f64>) => Kind::Adjust(Adjustment::Contrast, factor);
        /// A factor of 0 gives grey, and 1 changes nothing.
        fn saturation(factor: RangeInclusive<f64>) => Kind::Adjust(Adjustment::Saturation, factor);
        /// A factor of 0 smooths, and 1 changes nothing.
        fn sharpness(factor: RangeInclusive<f64>) => Kind::Adjust(Adjustment::Sharpness, factor);
        /// Turns the hue, by -0.5 to 0.5 of a whole turn.
        fn hue(turns: RangeInclusive<f64>) => Kind::Adjust(Adjustment::Hue, turns);
        /// Blurs with this standard deviation in pixels, as Pillow's `GaussianBlur` does.
        fn blur(sigma: RangeInclusive<f64>) => Kind::Adjust(Adjustment::Blur, sigma);
        /// Brightness, contrast and saturation by up to this much around 1, and hue around 0, in
        /// random order. That is torchvision's `ColorJitter`.
        fn color_jitter(brightness: f64, contrast: f64, saturation: f64, hue: f64) => {
            let around_one = |by: f64| (1.0 - by).max(0.0)..=1.0 + by;
            let steps = [
                (brightness, Self::brightness(around_one(brightness))),
                (contrast, Self::contrast(around_one(contrast))),
                (saturation, Self::saturation(around_one(saturation))),
                (hue, Self::hue(-hue..=hue)),
            ];
            Kind::Group(Order::Random, steps.into_iter().filter(|(by, _)| *by != 0.0).map(|(_, step)| step).collect())
        };
        /// Takes the colour out.
        fn grey() => Kind::Grey;
        /// Inverts the values from `least` up.
        fn solarize(least: u8) => Kind::Tone(Tone::Solarize(least.into()));
        /// Keeps the upper `bits` of each value.
        fn posterize(bits: u8) => Kind::Tone(Tone::Posterize(bits));
        /// Gives the negative.
        fn invert() => Kind::Tone(Tone::Invert);
        /// Flattens each channel's histogram.
        fn equalize() => Kind::Tone(Tone::Equalize);
        /// Stretches each channel from its darkest value to its lightest.
        fn autocontrast() => Kind::Tone(Tone::AutoContrast);
        /// Overwrites a rectangle with zeros, after normalization, wherever this step stands. It
        /// takes a share `scale` of the area, and its height over its width is `ratio`.
        fn erase(scale: RangeInclusive<f64>, ratio: RangeInclusive<f64>) => Kind::Erase { area: scale, ratio, has_noise: false };
        /// [`erase`](Self::erase), with standard normal noise.
        fn erase_with_noise(scale: RangeInclusive<f64>, ratio: RangeInclusive<f64>) => Kind::Erase { area: scale, ratio, has_noise: true };
        /// An operation of your own. It must keep the picture's size, and targets do not follow it.
        fn custom(change: impl Fn(&mut Picture, &mut KeyedRng) + Send + Sync + 'static) => Kind::Custom(Transform(Arc::new(change)));
    }
}

/// # Policies
impl Step {
    steps! {
        /// torchvision's RandAugment: `count` of 14 operations, at a `magnitude` from 0 to 30.
        fn rand_augment(count: u32, magnitude: u32) => Kind::RandAugment { count, magnitude };
        /// timm's RandAugment with `inc1`: `count` of 15 operations, each half the time, at a
        /// magnitude from 0 to 10 with a normal `deviation`. `rand-m9-mstd0.5-inc1` is (2, 9, 0.5).
        fn timm_rand_augment(count: u32, magnitude: f64, deviation: f64) => Kind::TimmRandAugment { count, magnitude, deviation };
        /// One of torchvision's 14 operations, at any strength.
        fn trivial_augment_wide() => Kind::TrivialAugmentWide;
        /// One of the steps, each as likely.
        fn one_of(steps: impl IntoIterator<Item = Self>) => Kind::Group(Order::OneOf, steps.into_iter().collect());
        /// All of the steps, shuffled for each picture.
        fn random_order(steps: impl IntoIterator<Item = Self>) => Kind::Group(Order::Random, steps.into_iter().collect());
        /// All of the steps in turn, to give them one [`chance`](Self::chance).
        fn all(steps: impl IntoIterator<Item = Self>) => Kind::Group(Order::InTurn, steps.into_iter().collect());
    }
}

impl Step {
    /// Takes the step only with this probability.
    pub fn chance(self, probability: f64) -> Self {
        Self { chance: probability, ..self }
    }

    /// For a step that resizes, bilinear by default; for one that warps or a policy, nearest.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// The colour of what a step adds around the picture; black by default.
    pub fn fill(self, color: [u8; 3]) -> Self {
        Self { fill: Some(color), ..self }
    }

    /// The name of the function that made it.
    pub fn name(&self) -> &str {
        self.name
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", self.name)?;
        match &self.kind {
            Kind::RandomResizedCrop { size, area, ratio } => {
                write!(f, "{size:?}, {area:?}, {ratio:?}")
            }
            Kind::Resize(size)
            | Kind::Letterbox(size)
            | Kind::RandomCrop(size)
            | Kind::CenterCrop(size) => write!(f, "{size:?}"),
            Kind::ResizeShorter { sides, longest } => match sides[..] {
                [first, _, .., last] if sides.iter().copied().eq(first..=last) => {
                    write!(f, "{first}..={last}, {longest:?}")
                }
                _ => write!(f, "{sides:?}, {longest:?}"),
            },
            Kind::ScaleJitter(size, scale) => write!(f, "{size:?}, {scale:?}"),
            Kind::Pad(pixels) => write!(f, "{pixels}"),
            Kind::Warp(_, span) | Kind::Adjust(_, span) => write!(f, "{span:?}"),
            Kind::Tone(Tone::Solarize(least)) => write!(f, "{least}"),
            Kind::Tone(Tone::Posterize(bits)) => write!(f, "{bits}"),
            Kind::RandAugment { count, magnitude } => write!(f, "{count}, {magnitude}"),
            Kind::TimmRandAugment { count, magnitude, deviation } => {
                write!(f, "{count}, {magnitude:?}, {deviation:?}")
            }
            Kind::Group(_, steps) => write!(f, "{steps:?}"),
            Kind::Erase { area, ratio, .. } => write!(f, "{area:?}, {ratio:?}"),
            Kind::Flip { .. }
            | Kind::Tone(_)
            | Kind::Grey
            | Kind::TrivialAugmentWide
            | Kind::Custom(_) => Ok(()),
        }?;
        f.write_str(")")?;
        self.filter.iter().try_for_each(|filter| write!(f, ".filter({filter:?})"))?;
        self.fill.iter().try_for_each(|fill| write!(f, ".fill({fill:?})"))?;
        if self.chance == 1.0 { Ok(()) } else { write!(f, ".chance({})", self.chance) }
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}
