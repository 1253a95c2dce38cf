//! Saving a run, and going on with it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use batchline::{BoxError, State};
use candle_core::{Device, Tensor, Var, safetensors};

/// The weights and the loader's state go in one file, which is replaced in one step, so that a
/// kill cannot leave one without the other. Plain SGD has no state of its own.
pub fn save(
    path: &Path,
    variables: &[(&str, &Var)],
    step: u64,
    state: &State,
) -> Result<(), BoxError> {
    let mut tensors =
        HashMap::<_, _>::from_iter(variables.iter().map(|&(name, var)| (name, var.detach())));
    tensors.insert("progress", Tensor::new(serde_json::to_vec(&(step, state))?, &Device::Cpu)?);
    let partial = path.with_added_extension("partial");
    safetensors::save(&tensors, &partial)?;
    File::options().write(true).open(&partial)?.sync_all()?;
    Ok(fs::rename(partial, path)?)
}

/// Restores the weights, and returns the steps taken and the loader's state.
pub fn restore(
    path: &Path,
    variables: &[(&str, &Var)],
    device: &Device,
) -> Result<(u64, Option<State>), BoxError> {
    if !path.try_exists()? {
        return Ok((0, None));
    }
    let tensors = safetensors::load(path, device)?;
    let get = |name| tensors.get(name).ok_or_else(|| format!("the checkpoint has no {name}"));
    for &(name, variable) in variables {
        variable.set(get(name)?)?;
    }
    Ok(serde_json::from_slice(&get("progress")?.to_vec1()?)?)
}
