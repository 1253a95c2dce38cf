//! Carries out a plan's operations on the host.

use super::plan::{Operation, Plan, Transform};
use crate::picture::Workspace;
use crate::{Error, KeyedRng, Result};

/// Takes the picture in `workspace` from the plan's first resize to its end.
pub(super) fn finish(plan: &Plan, rng: &mut KeyedRng, workspace: &mut Workspace) -> Result<()> {
    let are_one_pass = |a: &Operation, b: &Operation| {
        matches!(
            (a, b),
            (Operation::Tone(_), Operation::Tone(_))
                | (Operation::Transform(..), Operation::Transform(..))
        )
    };
    for run in plan.operations.chunk_by(are_one_pass) {
        match run[0] {
            Operation::Resize(ref resize) => workspace.resize(resize)?,
            Operation::Pad(pad) => workspace.pad(pad),
            Operation::Warp(ref warp) => workspace.warp(warp),
            Operation::Tone(_) => {
                workspace.map_tones(run.iter().filter_map(|operation| match operation {
                    Operation::Tone(tone) => Some(*tone),
                    _ => None,
                }))
            }
            Operation::Saturation(factor) => workspace.saturate(factor),
            Operation::Hue(shift) => workspace.turn_hue(shift),
            Operation::Grey => workspace.make_grey(),
            Operation::Sharpness(factor) => workspace.sharpen(factor),
            Operation::Blur(sigma) => workspace.blur(sigma),
            Operation::Transform(..) => transform(run, rng, workspace)?,
        }
    }
    Ok(())
}

fn transform(run: &[Operation], rng: &mut KeyedRng, workspace: &mut Workspace) -> Result<()> {
    let mut picture = workspace.picture();
    let (width, height) = picture.size();
    for operation in run {
        if let Operation::Transform(Transform(transform), seed) = operation {
            transform(&mut picture, seed.map(KeyedRng::new).as_mut().unwrap_or(rng));
        }
    }
    if picture.size() != (width, height) {
        return Err(Error::config(format!(
            "a transform made {picture:?} of {width}×{height}, but must keep the size"
        )));
    }
    workspace.set_picture(picture);
    Ok(())
}
