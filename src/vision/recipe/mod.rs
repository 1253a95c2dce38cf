//! Whole recipes. A `Recipe` is `step`s, which `draw` turns into a plan for each picture; `collate`
//! renders the plans, and `store` writes the rows.

mod batch;
mod check;
mod collate;
mod draw;
mod mix;
mod offload;
mod policy;
mod published;
mod row;
mod settings;
mod step;
mod store;
mod targets;
#[cfg(test)]
mod tests;
mod trial;

pub use batch::{DeviceObjects, DeviceRecipeBatch, Objects, RecipeBatch};
pub use published::COCO_KEYPOINTS;
pub use settings::Recipe;
pub use step::Step;
pub(super) use trial::trial;
