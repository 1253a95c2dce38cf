//! Operations on the picture in a [`Workspace`](super::Workspace), with Pillow's arithmetic.
//!
//! They use integers and plain `f32` operations, which give the same bits with or without vectors.

mod blur;
mod color;
mod edit;
mod hue;
mod mixing;
mod pad;
mod sharpen;
mod tone;
mod warp;

pub(crate) use pad::Pad;
pub(crate) use tone::Tone;
pub(crate) use warp::Warp;
