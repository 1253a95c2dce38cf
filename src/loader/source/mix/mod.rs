//! The source for a mix.
//!
//! Position p is turn p / L of lane p mod L. Each lane `draws` a source for each of its turns, under
//! the `weights` of that place. Its k-th draw from a `part` is row k of that part's lane. So a part's
//! place follows from the position and the weights so far, and no change to one part moves another.

mod deal;
mod draws;
mod mixing;
mod part;
mod weights;

pub(crate) use mixing::Mixing;
pub(crate) use part::{Content, Ingredient};
pub(crate) use weights::Change;
