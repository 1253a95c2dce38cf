//! The native half of the Python package, on the crate's public API alone.

mod arguments;
mod array;
mod batch;
mod chain;
mod collate;
mod error;
mod interpreter;
mod items;
mod logs;
mod manner;
mod payload;
mod pipeline;
mod record;
mod sample;
mod settings;
mod source;
mod stats;
mod wait;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::process::ExitCode;

    use batchline::vision::{COCO_KEYPOINTS, IMAGENET_MEAN, IMAGENET_STD};
    use batchline::{State, Topology};
    use pyo3::prelude::*;
    use pyo3::types::{PyDict, PyTuple};

    use crate::error::OrRaise;
    #[pymodule_export]
    use crate::{
        array::Array,
        batch::Batch,
        collate::{Features, Images, Packing, Padding, Recipe, Stack, Step, Tokens},
        interpreter::{Turns, current_seed, prepare_exit},
        items::{Conversation, ImageSample, PackedRow, Row, Window},
        payload::Crop,
        pipeline::Pipeline,
        source::{Cluster, Columns, Corpus, Dataset, Encoding, ImageFolder, ImageList},
        source::{ImageShards, List, Mix, Node, Packed, Shards, Source, Storage, Stream},
        source::{TokenColumn, TokenWindows},
        stats::{Drawn, Stats},
    };

    /// One `state_dict` of those of all ranks, with which a stream resumes without reading again.
    #[pyfunction]
    fn merge_states<'py>(
        py: Python<'py>,
        states: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let parse = |dict: &Bound<'_, PyAny>| {
            crate::settings::parse_state(dict.get_item("state")?.extract()?)
        };
        let states = states.iter().map(parse).collect::<PyResult<Vec<_>>>()?;
        crate::batch::state_dict(py, &State::merge(states).or_raise()?)
    }

    #[pyfunction]
    fn state_epoch(json: &str) -> PyResult<u64> {
        crate::settings::parse_state(json).map(|state| state.epoch())
    }

    /// The rank, the number of ranks and the local rank, as the launcher gives them.
    #[pyfunction]
    fn launcher_place() -> PyResult<(u32, u32, u32)> {
        let place: Topology = batchline::Launch::from_env().or_raise()?.topology();
        Ok((place.rank(), place.world_size(), place.local_rank()))
    }

    /// Whether the command succeeded.
    #[pyfunction]
    fn run_command(py: Python<'_>, itself: Vec<OsString>, arguments: Vec<OsString>) -> bool {
        py.detach(|| batchline_command::run(&itself, arguments)) == ExitCode::SUCCESS
    }

    #[pymodule_init]
    fn constants(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let py = module.py();
        // By way of text, so that 0.485 does not show as 0.48500001.
        let shown =
            |values: [f32; 3]| values.map(|it| it.to_string().parse().unwrap_or(f64::from(it)));
        module.add("IMAGENET_MEAN", PyTuple::new(py, shown(IMAGENET_MEAN))?)?;
        module.add("IMAGENET_STD", PyTuple::new(py, shown(IMAGENET_STD))?)?;
        module.add("COCO_KEYPOINTS", PyTuple::new(py, COCO_KEYPOINTS)?)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
