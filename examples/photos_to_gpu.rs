//! Photos to the GPU, surviving pre-emption: `photos_to_gpu FOLDER STATE.json`.

use batchline::device::Cuda;
use batchline::vision::{ImageFolder, Images};
use batchline::{BoxError, Loader, State, Topology};

fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, state_file] = &arguments[..] else {
        return Err("usage: photos_to_gpu FOLDER STATE.json".into());
    };
    let topology = Topology::from_env()?;
    let saved_state: Option<State> = match std::fs::exists(state_file)? {
        true => serde_json::from_slice(&std::fs::read(state_file)?)?,
        false => None,
    };

    let loader = Loader::builder(ImageFolder::open(folder)?)
        .batch_size(256)
        .collate(Images::train(224))
        .prefetch_to(Cuda::new(topology.local_rank())?)
        .resume(saved_state)
        .build()?;

    for batch in loader.into_batches().until_epoch(90) {
        let batch = batch?;
        // The training step goes here, and the model is saved with the state.
        if topology.rank() == 0 && batch.step() % 100 == 0 {
            let unfinished = format!("{state_file}.new");
            std::fs::write(&unfinished, serde_json::to_vec(&batch.state())?)?;
            std::fs::rename(unfinished, state_file)?;
        }
    }
    Ok(())
}
