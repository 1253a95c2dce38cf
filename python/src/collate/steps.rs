//! A recipe's steps.

use batchline::vision;
use pyo3::prelude::*;

use crate::arguments::{Range, Rust};
use crate::chain::chain;

/// One step of a `Recipe`. A size is (width, height), and a value is drawn from its (low, high).
#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "batchline")]
pub struct Step {
    inner: vision::Step,
}

impl From<vision::Step> for Step {
    fn from(inner: vision::Step) -> Self {
        Self { inner }
    }
}

impl Rust<vision::Step> for Step {
    fn rust(self) -> PyResult<vision::Step> {
        Ok(self.inner)
    }
}

#[derive(FromPyObject)]
pub struct Steps(Vec<Step>);

impl IntoIterator for Steps {
    type Item = vision::Step;
    type IntoIter = std::vec::IntoIter<vision::Step>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.0.into_iter().map(|step| step.inner)).into_iter()
    }
}

chain! {
    Step(vision::Step)
    constructors {
        /// Takes a share `scale` of the area, whose width over its height is `ratio`, and resizes
        /// it. That is torchvision's `RandomResizedCrop`, whose own are 0.08 to 1 and 3/4 to 4/3.
        random_resized_crop(size: [u32; 2], scale: Range, ratio: Range);
        /// Resizes to this size, whatever the picture's shape.
        resize(size: [u32; 2]);
        /// Resizes to `scale` times what would just fit into `size`.
        scale_jitter(size: [u32; 2], scale: Range);
        /// Resizes to fit into `size`, and fills the rest on both sides.
        letterbox(size: [u32; 2]);
        /// Adds a border on every side.
        pad(pixels: u32);
        /// Cuts at a random place. A picture that is smaller is filled up at its right and bottom.
        random_crop(size: [u32; 2]);
        /// Cuts out the centre. A picture that is smaller is filled up on both sides.
        center_crop(size: [u32; 2]);
        /// Swaps left and right, always; see `chance`.
        flip();
        /// Swaps top and bottom.
        flip_vertically();
        /// Turns the picture anticlockwise about its centre.
        rotate(degrees: Range);
        /// Moves each row left by `slope` times its distance from the top.
        shear_x(slope: Range);
        /// Moves each column up by `slope` times its distance from the left.
        shear_y(slope: Range);
        /// Moves the picture right by a share of its width.
        translate_x(share: Range);
        /// Moves the picture down by a share of its height.
        translate_y(share: Range);
        /// A factor of 0 gives black, and 1 changes nothing.
        brightness(factor: Range);
        /// A factor of 0 gives the mean grey, and 1 changes nothing.
        contrast(factor: Range);
        /// A factor of 0 gives grey, and 1 changes nothing.
        saturation(factor: Range);
        /// A factor of 0 smooths, and 1 changes nothing.
        sharpness(factor: Range);
        /// Turns the hue, by -0.5 to 0.5 of a whole turn.
        hue(turns: Range);
        /// Blurs with this standard deviation in pixels, as Pillow's `GaussianBlur` does.
        blur(sigma: Range);
        /// Brightness, contrast and saturation by up to this much around 1, and hue around 0, in
        /// random order. That is torchvision's `ColorJitter`.
        color_jitter(brightness: f64, contrast: f64, saturation: f64, hue: f64);
        /// Takes the colour out.
        grey();
        /// Inverts the values from `least` up.
        solarize(least: u8);
        /// Keeps the upper `bits` of each value.
        posterize(bits: u8);
        /// Gives the negative.
        invert();
        /// Flattens each channel's histogram.
        equalize();
        /// Stretches each channel from its darkest value to its lightest.
        autocontrast();
        /// Overwrites a rectangle with zeros, after normalization, wherever this step stands. It
        /// takes a share `scale` of the area, and its height over its width is `ratio`.
        erase(scale: Range, ratio: Range);
        /// `erase`, with standard normal noise.
        erase_with_noise(scale: Range, ratio: Range);
        /// torchvision's RandAugment: `count` of 14 operations, at a `magnitude` from 0 to 30.
        rand_augment(count: u32, magnitude: u32);
        /// timm's RandAugment with `inc1`: `count` of 15 operations, each half the time, at a
        /// magnitude from 0 to 10 with a normal `deviation`. `rand-m9-mstd0.5-inc1` is (2, 9, 0.5).
        timm_rand_augment(count: u32, magnitude: f64, deviation: f64);
        /// One of torchvision's 14 operations, at any strength.
        trivial_augment_wide();
        /// One of the steps, each as likely.
        one_of(steps: Steps);
        /// All of the steps, shuffled for each picture.
        random_order(steps: Steps);
        /// All of the steps in turn, to give them one `chance`.
        all(steps: Steps);
    }
    setters {
        /// Takes the step only with this probability.
        chance(probability: f64);
        /// "nearest", "bilinear" or "bicubic", for a step that resizes or warps.
        filter(filter: &str);
        /// The colour of what a step adds around the picture; black by default.
        fill(color: [u8; 3]);
    }

    /// Resizes the shorter side to one of `sides`, or to less if the longer would be above `longest`.
    #[staticmethod]
    #[pyo3(signature = (sides, longest=None))]
    fn resize_shorter(sides: Vec<u32>, longest: Option<u32>) -> Self {
        vision::Step::resize_shorter(sides, longest).into()
    }

    fn __repr__(&self) -> String {
        self.inner.to_string()
    }
}
