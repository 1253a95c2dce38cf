//! What ranks do together.

use batchline::{BoxError, Bytes, SerializedList, Topology};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::list::List;
use super::writer::{Writer, Written};
use crate::arguments::seconds;
use crate::error::{OrRaise, Raised, config};
use crate::interpreter::{attach, call};
use crate::record::Record;
use crate::wait::finish;

/// A value that cannot be pickled is an error on every rank, so its failure is sent in its place.
fn pickled(value: &Bound<'_, PyAny>) -> Result<Bytes, String> {
    let bytes = || value.py().import("pickle")?.call_method1("dumps", (value, -1))?.extract();
    bytes().map(|bytes: Vec<u8>| bytes.into()).map_err(|failure: PyErr| failure.to_string())
}

fn unpickled(py: Python<'_>, message: Result<Bytes, String>) -> PyResult<Bound<'_, PyAny>> {
    let failed = |why| {
        batchline::Error::new(
            batchline::ErrorKind::Data,
            format!("cannot pickle a rank's value: {why}"),
        )
    };
    let bytes = message.map_err(failed).or_raise()?;
    py.import("pickle")?.call_method1("loads", (PyBytes::new(py, &bytes),))
}

/// The methods of both. `$own` is this rank's number among those that take part.
macro_rules! collectives {
    ($class:ident, $own:ident, $($rest:tt)*) => {
        #[pymethods]
        impl $class {
            $($rest)*

            /// This rank's number in the whole job.
            #[getter]
            fn rank(&self) -> u32 {
                self.0.topology().rank()
            }

            /// The number of ranks in the whole job.
            #[getter]
            fn world_size(&self) -> u32 {
                self.0.topology().world_size()
            }

            /// This rank's number on its machine.
            #[getter]
            fn local_rank(&self) -> u32 {
                self.0.topology().local_rank()
            }

            /// The number of ranks on this machine.
            #[getter]
            fn local_size(&self) -> u32 {
                self.0.topology().local_size()
            }

            /// Waits until every rank has called it.
            fn barrier(&self, py: Python<'_>) -> PyResult<()> {
                finish(py, || self.0.barrier())
            }

            /// Gives every rank the `value` of `root`.
            #[pyo3(signature = (value, root=0))]
            fn broadcast<'py>(&self, value: &Bound<'py, PyAny>, root: u32) -> PyResult<Bound<'py, PyAny>> {
                let message = (self.0.topology().$own() == root).then(|| pickled(value));
                unpickled(value.py(), finish(value.py(), || self.0.broadcast(root, message.as_ref()))?)
            }

            /// Gives every rank the values of all, in the order of their ranks.
            fn all_gather<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
                let message = pickled(value);
                let all = finish(value.py(), || self.0.all_gather(&message))?;
                all.into_iter().map(|message| unpickled(value.py(), message)).collect()
            }

            /// A fresh random seed, the same on every rank of the job.
            fn shared_seed(&self, py: Python<'_>) -> PyResult<u64> {
                finish(py, || self.0.shared_seed())
            }
        }
    };
}

/// The ranks of this machine. All must make one, and then the same calls in the same order.
///
/// They are found as a `Loader` finds them, or by a `topology` of (rank, size) and a name for the `job`.
/// Values are pickled, and a `root` is a local rank. A dead rank is an error on the others. `timeout`
/// bounds each call, and `join_timeout` the wait for the others to start, in seconds.
#[pyclass(frozen, module = "batchline")]
pub struct Node(pub batchline::Node);

collectives! {
    Node, local_rank,

    #[new]
    #[pyo3(signature = (*, topology=None, job=None, timeout=None, join_timeout=None))]
    fn new(
        py: Python<'_>,
        topology: Option<(u32, u32)>,
        job: Option<String>,
        timeout: Option<f64>,
        join_timeout: Option<f64>,
    ) -> PyResult<Self> {
        use batchline::node::NodeBuilder as Builder;
        let (topology, job) = match topology {
            Some(_) => (topology, job),
            None => py.import("batchline._surroundings")?.call_method1("torch_node", (job,))?.extract()?,
        };
        let topology = topology.map(|(rank, size)| Topology::new(rank, size)).transpose().or_raise()?;
        let node = topology.into_iter().fold(batchline::Node::builder(), Builder::topology);
        let node = job.into_iter().fold(node, Builder::job);
        let node = timeout.map(seconds).transpose()?.into_iter().fold(node, Builder::timeout);
        let node = join_timeout.map(seconds).transpose()?.into_iter().fold(node, Builder::join_timeout);
        finish(py, || node.join()).map(Self)
    }

    /// Calls `build` on local rank 0 alone, and gives every rank the same `List`, which the machine
    /// holds once. `build` gives any iterable of records, or a `List`; it runs on a thread of its own.
    fn share(&self, py: Python<'_>, build: Py<PyAny>) -> PyResult<Py<List>> {
        let build = move || attach(|py| build_list(build.bind(py)));
        List::of_mapping(py, finish(py, || self.0.share(build))?)
    }

    /// Gives each rank its own element of the `values` of `root`.
    #[pyo3(signature = (values, root=0))]
    fn scatter<'py>(
        &self,
        py: Python<'py>,
        values: Option<Vec<Bound<'py, PyAny>>>,
        root: u32,
    ) -> PyResult<Bound<'py, PyAny>> {
        let values = values.filter(|_| self.0.topology().local_rank() == root);
        let messages = values.map(|values| Vec::from_iter(values.iter().map(pickled)));
        unpickled(py, finish(py, || self.0.scatter(root, messages.as_deref()))?)
    }
}

fn build_list(build: &Bound<'_, PyAny>) -> Result<SerializedList<Record>, BoxError> {
    let raised = |exception| Raised::by("`build`", exception);
    let records = call(build, None).map_err(raised)?;
    if let Some(list) = records.cast::<List>().ok().and_then(|list| list.get().mapped.clone()) {
        return Ok(list);
    }
    match Writer::new(&batchline::Storage::new(), None, None)?.write(&records).map_err(raised)? {
        Written::One(list) => Ok(list),
        Written::Shards(_) => Err(config("a list in memory has no shards").into()),
    }
}

/// All the job's ranks, on any number of machines. It has `Node`'s rules, and a `root` is a rank.
#[pyclass(frozen, module = "batchline")]
pub struct Cluster(pub batchline::Cluster);

collectives! {
    Cluster, rank,

    #[new]
    #[pyo3(signature = (node, *, timeout=None, join_timeout=None))]
    fn new(py: Python<'_>, node: &Node, timeout: Option<f64>, join_timeout: Option<f64>) -> PyResult<Self> {
        use batchline::cluster::ClusterBuilder as Builder;
        let cluster = batchline::Cluster::builder(&node.0);
        let cluster = timeout.map(seconds).transpose()?.into_iter().fold(cluster, Builder::timeout);
        let cluster = join_timeout.map(seconds).transpose()?.into_iter().fold(cluster, Builder::join_timeout);
        finish(py, || cluster.join()).map(Self)
    }
}
