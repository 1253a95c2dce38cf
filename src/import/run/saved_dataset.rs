//! The folders that Hugging Face's `save_to_disk` writes.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::import::input::Input;
use crate::import::notes::listed;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Splits {
    splits: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Vec<DataFile>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: PathBuf,
}

/// The files that the folder lists, if it is a saved dataset. The others in it are caches of `map`.
pub(super) fn shards(folder: &Path) -> Result<Option<Vec<Input>>> {
    let folder = match read(&folder.join("dataset_dict.json"))? {
        None => folder.to_owned(),
        Some(Splits { splits }) if splits.len() == 1 => inside(folder, &splits[0])?,
        Some(Splits { splits }) => {
            let names = listed(splits.iter().map(|split| split.to_string_lossy()));
            let example = folder.join(splits.first().map_or(Path::new("train"), PathBuf::as_path));
            let (folder, example) = (folder.display(), example.display());
            return Err(Error::config(format!(
                "{folder} holds the splits {names}; name one, such as {example}"
            )));
        }
    };
    // Other programs keep a `state.json` too.
    if !folder.join("dataset_info.json").is_file() {
        return Ok(None);
    }
    let Some(State { files }) = read(&folder.join("state.json"))? else { return Ok(None) };
    let root = folder.as_path().into();
    let shard = |file: &DataFile| Input::shard(inside(&folder, &file.filename)?, &root);
    files.iter().map(shard).collect::<Result<_>>().map(Some)
}

fn inside(folder: &Path, name: &Path) -> Result<PathBuf> {
    match name.components().all(|part| matches!(part, Component::Normal(_))) {
        true => Ok(folder.join(name)),
        false => {
            Err(Error::data(format!("{} lists {name:?}, which is outside it", folder.display())))
        }
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    if !path.is_file() {
        return Ok(None);
    }
    let bytes =
        std::fs::read(path).map_err(|e| Error::io(format!("cannot read {}", path.display()), e))?;
    let damaged = |cause| Error::data("it is not as `save_to_disk` writes it").with_source(cause);
    serde_json::from_slice(&bytes).map(Some).map_err(|cause| damaged(cause).context(path.display()))
}
