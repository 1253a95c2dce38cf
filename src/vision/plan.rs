//! What will be done to one picture, as plain data.
//!
//! A plan needs only the picture's size, so it is drawn before any pixel is decoded. Whoever
//! renders it, and whatever follows the picture, such as boxes, reads the same plan.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::KeyedRng;
use crate::picture::{Axis, Filter, Pad, Picture, Resize, Tone, Warp};

/// A width and a height.
pub(super) type Size = (usize, usize);

/// A user's own operation, which only the host can render.
#[derive(Clone)]
pub(super) struct Transform(pub(super) Arc<TransformFn>);

type TransformFn = dyn Fn(&mut Picture, &mut KeyedRng) + Send + Sync;

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transform")
    }
}

#[derive(Debug)]
pub(super) struct Plan {
    /// The size of the whole upright picture.
    pub(super) image: Size,
    /// The region to decode, the filter and the flip.
    pub(super) resize: Resize,
    /// What happens to the resized picture, in order.
    pub(super) operations: Vec<Operation>,
    /// The size after all of them.
    pub(super) size: Size,
    pub(super) erasure: Option<Erasure>,
}

/// One step after the first resize, with whatever was drawn for it.
#[derive(Clone, Debug)]
pub(super) enum Operation {
    Resize(Resize),
    Pad(Pad),
    Warp(Warp),
    Tone(Tone),
    Saturation(f32),
    /// In 255ths of a turn.
    Hue(u8),
    Grey,
    Sharpness(f32),
    /// The standard deviation, in pixels.
    Blur(f64),
    /// With the seed of its generator. Without one, it draws from where the plan left the sample's.
    Transform(Transform, Option<u64>),
}

/// A rectangle that is overwritten after normalization.
#[derive(Clone, Debug)]
pub(super) struct Erasure {
    pub(super) across: Range<usize>,
    pub(super) down: Range<usize>,
    /// The seed of standard normal noise; without one, zeros.
    pub(super) noise: Option<u64>,
}

fn unchanged((width, height): Size) -> Resize {
    Resize {
        across: Axis::new(0..width, width),
        down: Axis::new(0..height, height),
        filter: Filter::Bilinear,
    }
}

/// Cuts and flips join the resize before them, so that only what stays is ever computed.
impl Plan {
    /// The picture as it is. `operations` is only for its memory.
    pub(super) fn new(image: Size, mut operations: Vec<Operation>) -> Self {
        operations.clear();
        Self { image, resize: unchanged(image), operations, size: image, erasure: None }
    }

    /// The resize that is last, after adding one that changes nothing unless the last `fits`.
    fn last_resize(&mut self, fits: impl Fn(&Resize) -> bool) -> &mut Resize {
        let is_open = match self.operations.last() {
            None => fits(&self.resize),
            Some(last) => matches!(last, Operation::Resize(resize) if fits(resize)),
        };
        if !is_open {
            self.operations.push(Operation::Resize(unchanged(self.size)));
        }
        match self.operations.last_mut() {
            Some(Operation::Resize(resize)) => resize,
            _ => &mut self.resize,
        }
    }

    pub(super) fn crop(&mut self, across: Range<usize>, down: Range<usize>) {
        let (size, resize) = ((across.len(), down.len()), self.last_resize(|_| true));
        resize.across.narrow(across);
        resize.down.narrow(down);
        self.size = size;
    }

    pub(super) fn flip(&mut self, across: bool, down: bool) {
        let resize = self.last_resize(|_| true);
        resize.across.reversed ^= across;
        resize.down.reversed ^= down;
    }

    pub(super) fn resize_to(&mut self, (width, height): Size, filter: Filter) {
        let only_cuts = |axis: &Axis| axis.keeps_scale() && !axis.reversed;
        let resize =
            self.last_resize(|resize| only_cuts(&resize.across) && only_cuts(&resize.down));
        let cut =
            |axis: &Axis| axis.source.start + axis.kept.start..axis.source.start + axis.kept.end;
        let (across, down) =
            (Axis::new(cut(&resize.across), width), Axis::new(cut(&resize.down), height));
        *resize = Resize { across, down, filter };
        self.size = (width, height);
    }

    pub(super) fn pad(&mut self, pad: Pad) {
        if pad.size != self.size {
            self.size = pad.size;
            self.operations.push(Operation::Pad(pad));
        }
    }

    /// Each resize, pad and warp, in order, with the size that it starts from.
    pub(super) fn geometry(&self) -> impl Iterator<Item = (Geometry<'_>, Size)> {
        let later = self.operations.iter().filter_map(|operation| match operation {
            Operation::Resize(resize) => Some(Geometry::Resize(resize)),
            Operation::Pad(pad) => Some(Geometry::Pad(pad)),
            Operation::Warp(warp) => Some(Geometry::Warp(warp)),
            _ => None,
        });
        let steps = std::iter::once(Geometry::Resize(&self.resize)).chain(later);
        steps.scan(self.image, |size, step| {
            Some((step, std::mem::replace(size, step.size_after(*size))))
        })
    }
}

/// An operation that moves pixels, and that targets must follow.
#[derive(Clone, Copy)]
pub(super) enum Geometry<'p> {
    Resize(&'p Resize),
    Pad(&'p Pad),
    Warp(&'p Warp),
}

impl Geometry<'_> {
    pub(super) fn size_after(self, before: Size) -> Size {
        match self {
            Self::Resize(resize) => resize.output_size(),
            Self::Pad(pad) => pad.size,
            Self::Warp(_) => before,
        }
    }
}
