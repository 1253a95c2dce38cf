//! The recipes of papers and of reference code.

use std::ops::RangeInclusive;

use super::settings::Recipe;
use super::step::Step;
use crate::picture::Filter::{self, Bicubic, Bilinear};
use crate::vision::images::{IMAGENET_MEAN, IMAGENET_STD};
use crate::vision::settings::DEFAULT_RATIO;
use crate::{Error, Result};

/// For each of COCO's 17 keypoints, the one that it becomes in a flip: the nose, and then pairs.
pub const COCO_KEYPOINTS: [usize; 17] = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15];

type Named = (&'static str, fn(u32) -> Recipe, u32);

/// With the side that each was published for.
const NAMED: [Named; 8] = [
    ("resnet-v2", Recipe::resnet_v2, 176),
    ("deit", Recipe::deit, 224),
    ("cifar", Recipe::cifar, 32),
    ("simclr", Recipe::simclr, 224),
    ("dino", Recipe::dino, 224),
    ("clip", Recipe::clip, 224),
    ("segmentation", Recipe::segmentation, 480),
    ("detection", Recipe::detection, 800),
];

/// `side`, in the proportion of two published sides.
fn scaled(side: u32, to: u32, from: u32) -> u32 {
    (u64::from(side) * u64::from(to) / u64::from(from)).try_into().unwrap_or(u32::MAX)
}

fn crop(side: u32, area: RangeInclusive<f64>, filter: Filter) -> Step {
    Step::random_resized_crop([side; 2], area, DEFAULT_RATIO).filter(filter)
}

fn flip() -> Step {
    Step::flip().chance(0.5)
}

/// The centre, after a resize of the shorter side to `shorter` 224ths of `side`.
fn center(side: u32, shorter: u32, filter: Filter) -> [Step; 2] {
    [
        Step::resize_shorter([scaled(side, shorter, 224)], None).filter(filter),
        Step::center_crop([side; 2]),
    ]
}

/// # Published recipes
impl Recipe {
    /// The recipe of one of these names: `resnet-v2`, `deit`, `cifar`, `simclr`, `dino`, `clip`,
    /// `segmentation`, `detection`. Without a `side`, it has the published one.
    pub fn named(name: &str, side: Option<u32>) -> Result<Self> {
        let found = NAMED.iter().find(|entry| entry.0 == name);
        found.map(|(_, make, usual)| make(side.unwrap_or(*usual))).ok_or_else(|| {
            Error::config(format!(
                "no recipe is named {name:?}; there are {}",
                NAMED.map(|entry| entry.0).join(", ")
            ))
        })
    }

    /// torchvision's second ResNet-50 recipe, published at 176 and evaluated at 224. It needs
    /// [`classes`](Self::classes), and goes with `Repeated::new(4)`.
    pub fn resnet_v2(side: u32) -> Self {
        let steps = [
            crop(side, 0.08..=1.0, Bilinear),
            flip(),
            Step::trivial_augment_wide().filter(Bilinear),
            Step::erase(0.02..=0.33, 0.3..=3.3).chance(0.1),
        ];
        let recipe =
            Self::new(steps).evaluation_steps(center(scaled(side, 224, 176), 232, Bilinear));
        recipe.normalize(IMAGENET_MEAN, IMAGENET_STD).mixup(0.2).cutmix(1.0).label_smoothing(0.1)
    }

    /// DeiT's, published at 224. It needs [`classes`](Self::classes), and goes with
    /// `Repeated::new(3)`.
    pub fn deit(side: u32) -> Self {
        let steps = [
            crop(side, 0.08..=1.0, Bicubic),
            flip(),
            Step::timm_rand_augment(2, 9.0, 0.5).filter(Bicubic).fill([124, 116, 104]),
            Step::erase_with_noise(0.02..=1.0 / 3.0, 0.3..=1.0 / 0.3).chance(0.25),
        ];
        let recipe = Self::new(steps).evaluation_steps(center(side, 256, Bicubic));
        recipe.normalize(IMAGENET_MEAN, IMAGENET_STD).mixup(0.8).cutmix(1.0).label_smoothing(0.1)
    }

    /// The usual one for CIFAR-10, at 32: a border of an eighth, a crop and a flip.
    pub fn cifar(side: u32) -> Self {
        let recipe = Self::new([Step::pad(side / 8), Step::random_crop([side; 2]), flip()]);
        recipe.evaluation_steps([]).normalize([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010])
    }

    /// SimCLR's two views, published at 224, with values from 0 to 1.
    pub fn simclr(side: u32) -> Self {
        let view = [
            crop(side, 0.1..=1.0, Bicubic),
            flip(),
            Step::color_jitter(0.8, 0.8, 0.8, 0.2).chance(0.8),
            Step::grey().chance(0.2),
            Step::blur(0.1..=2.0).chance(0.5),
        ];
        Self::new(view.clone()).view(view).evaluation_steps(center(side, 256, Bicubic))
    }

    /// DINO's two global views, published at 224, and eight local ones of 96 at that.
    pub fn dino(side: u32) -> Self {
        let view = |side, area, blurred| {
            let jitter = Step::color_jitter(0.4, 0.4, 0.2, 0.1).chance(0.8);
            [
                crop(side, area, Bicubic),
                flip(),
                jitter,
                Step::grey().chance(0.2),
                Step::blur(0.1..=2.0).chance(blurred),
            ]
        };
        let second =
            view(side, 0.4..=1.0, 0.1).into_iter().chain([Step::solarize(128).chance(0.2)]);
        let global = Self::new(view(side, 0.4..=1.0, 1.0)).view(second);
        let recipe = (0..8)
            .fold(global, |recipe, _| recipe.view(view(scaled(side, 96, 224), 0.05..=0.4, 0.5)));
        recipe.evaluation_steps(center(side, 256, Bicubic)).normalize(IMAGENET_MEAN, IMAGENET_STD)
    }

    /// open_clip's, published at 224: a mild crop, and no flip.
    pub fn clip(side: u32) -> Self {
        let recipe = Self::new([crop(side, 0.9..=1.0, Bicubic)])
            .evaluation_steps(center(side, 224, Bicubic));
        recipe.normalize(
            [0.481_454_66, 0.457_827_5, 0.408_210_73],
            [0.268_629_54, 0.261_302_6, 0.275_777_1],
        )
    }

    /// torchvision's for semantic segmentation, published with crops of 480. Samples need masks.
    pub fn segmentation(side: u32) -> Self {
        let base = scaled(side, 520, 480);
        let steps = [
            Step::resize_shorter(base / 2..=base.saturating_mul(2), None),
            flip(),
            Step::random_crop([side; 2]),
        ];
        let recipe = Self::new(steps).evaluation_steps([Step::resize_shorter([base], None)]);
        recipe.normalize(IMAGENET_MEAN, IMAGENET_STD).masks(true)
    }

    /// torchvision's for Faster R-CNN, published with a shorter side of 800, including the resize,
    /// normalization and padding that its model does itself. Samples need objects.
    pub fn detection(shorter_side: u32) -> Self {
        let resize = Step::resize_shorter([shorter_side], Some(scaled(shorter_side, 1333, 800)));
        let recipe = Self::new([resize.clone(), flip()]).evaluation_steps([resize]);
        recipe.normalize(IMAGENET_MEAN, IMAGENET_STD).multiple_of(32).boxes(true)
    }
}
