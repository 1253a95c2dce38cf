//! A loader's keywords, as calls to its builder.

use batchline::loader::Builder;
use batchline::sampler::Registry;
use batchline::{State, Topology};
use pyo3::prelude::*;

use crate::arguments::seconds;
use crate::error::{OrRaise, refusal};
use crate::sample::Sample;
use crate::source::{Cluster, Node};

pub fn parse_state(json: &str) -> PyResult<State> {
    serde_json::from_str(json).map_err(|why| refusal(format!("not a loader's state: {why}")))
}

pub fn state_json(state: &State) -> PyResult<String> {
    serde_json::to_string(state).map_err(|why| refusal(why.to_string()))
}

pub fn set(
    builder: Builder<Sample>,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<Builder<Sample>> {
    Ok(match name {
        "batch_size" => builder.batch_size(value.extract()?),
        "drop_last" => builder.drop_last(value.extract()?),
        "seed" => builder.seed(value.extract()?),
        "accumulate" => builder.accumulate(value.extract()?),
        "steps_per_epoch" => builder.steps_per_epoch(value.extract()?),
        "lanes" => builder.lanes(value.extract()?),
        "workers" => builder.workers(value.extract()?),
        "prefetch" => builder.prefetch(value.extract()?),
        "fetch_ahead" => builder.fetch_ahead(value.extract()?),
        "memory_limit" => builder.memory_limit(value.extract()?),
        "timeout" => builder.timeout(seconds(value.extract()?)?),
        "lazy_epochs" => builder.lazy_epochs(value.extract()?),
        "skip_bad_samples" => builder.skip_bad_samples(value.extract()?),
        "skip_bad_share" => builder.skip_bad_share(value.extract()?),
        "resume" => builder.resume(parse_state(value.extract()?)?),
        "sampler" => {
            let config: &str = value.extract()?;
            let sampler = value.py().detach(|| Registry::new().build(&config.parse()?));
            builder.sampler(sampler.or_raise()?)
        }
        "topology" => {
            let [rank, size] = value.extract()?;
            builder.topology(Topology::new(rank, size).or_raise()?)
        }
        "data_parallel" => {
            let [rank, size] = value.extract()?;
            builder.data_parallel(rank, size)
        }
        "single_pass" => match (value.cast::<Node>(), value.cast::<Cluster>()) {
            (Ok(node), _) => builder.single_pass(&node.get().0),
            (_, Ok(cluster)) => builder.single_pass(&cluster.get().0),
            _ => return Err(refusal("it takes a `Node` or a `Cluster`")),
        },
        _ => return Err(refusal("no such setting")),
    })
}
