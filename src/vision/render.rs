//! Carries out a plan on the host, and writes the result as a row.

use super::batch::Layout;
use super::plan::{Operation, Plan};
use super::settings::{Mode, Settings};
use crate::picture::{Cpu, Source, Workspace};
use crate::{Error, KeyedRng, Result};

/// Writes samples as elements, given a scale and an offset for each third one.
pub(super) type Convert<T> = fn(Cpu, &[u8], [f32; 3], [f32; 3], &mut [T]);

/// Leaves the planned picture in `workspace`.
pub(super) fn render(
    plan: &Plan,
    source: &Source<'_>,
    settings: &Settings,
    rng: &mut KeyedRng,
    workspace: &mut Workspace,
) -> Result<()> {
    // A whole image has nothing to seek past.
    let cache = (settings.mode != Mode::Grouped).then_some(&*settings.cache);
    workspace.render(source, &plan.resize, cache)?;
    if plan.operations.is_empty() {
        return Ok(());
    }
    let mut picture = workspace.picture();
    for operation in &plan.operations {
        match *operation {
            Operation::Transform(at) => settings.transforms[at](&mut picture, rng),
        }
    }
    let (width, height) = plan.resize.output_size();
    if picture.size() != (width, height) {
        return Err(Error::config(format!("a transform made {picture:?} of {width}×{height}")));
    }
    workspace.set_picture(picture);
    Ok(())
}

/// Writes the picture in `workspace` to `out`, in the layout and the scale of `settings`.
pub(super) fn store<T>(
    workspace: &mut Workspace,
    settings: &Settings,
    convert: Convert<T>,
    out: &mut [T],
) {
    let Settings { mean, std, layout, .. } = *settings;
    let scale = std.map(|std| 1.0 / (255.0 * std));
    let offset = [0, 1, 2].map(|channel| -mean[channel] / std[channel]);
    let Workspace { cpu, planes, bytes, .. } = workspace;
    if layout == Layout::Nhwc {
        planes.store(*cpu, bytes);
        return convert(*cpu, bytes, scale, offset, out);
    }
    for (at, out) in out.chunks_mut(out.len() / 3).enumerate() {
        convert(*cpu, planes.channel(at, bytes), [scale[at]; 3], [offset[at]; 3], out);
    }
}
