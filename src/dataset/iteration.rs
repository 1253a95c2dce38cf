//! Reading a dataset in order, without a loader.

use std::collections::VecDeque;
use std::ops::Range;

use tokio::runtime::Runtime;

use super::{Context, Dataset, Fetched, describe_sample};
use crate::rng::{Key, Purpose};
use crate::{BoxError, Error, Result};

const SAMPLES_PER_FETCH: usize = 64;

/// Every sample of any dataset, in order, read on the calling thread.
///
/// The samples are those that a loader with [`Global::eval`](crate::sampler::Global::eval) and
/// seed 0 gives in its first epoch: fetches are run, which blocks, and each sample has its
/// generator. A bad sample is an `Err` that names it, and the others still follow. `skip` and
/// `nth` read nothing of what they pass over.
///
/// ```
/// use batchline::dataset::{self, Subset};
///
/// let middle = Subset::range(vec![1, 2, 3, 4], 1..3)?;
/// let samples: Vec<i32> = dataset::iter(&middle).collect::<Result<_, _>>()?;
/// assert_eq!(samples, [2, 3]);
/// # Ok::<(), batchline::Error>(())
/// ```
// Not a method of `Dataset`, where it would clash with the `iter` of a user's own traits, and
// hide that of a list behind an `Arc`.
pub fn iter<D: Dataset + ?Sized>(dataset: &D) -> impl Iterator<Item = Result<D::Item>> {
    let (context, fetched) = (Context::new(), VecDeque::new());
    Samples { dataset, indices: 0..dataset.len(), context, fetched, runtime: None }
}

struct Samples<'a, D: ?Sized> {
    dataset: &'a D,
    indices: Range<u64>,
    context: Context,
    /// For the first of `indices`.
    fetched: VecDeque<Result<Fetched>>,
    runtime: Option<Runtime>,
}

impl<D: Dataset + ?Sized> Samples<'_, D> {
    fn fetch(&mut self, indices: &[u64]) -> Result<Vec<Fetched>, BoxError> {
        let runtime = match &mut self.runtime {
            Some(runtime) => runtime,
            none => {
                none.insert(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
            }
        };
        // A dataset's `fetch` may call tokio before it returns its future.
        let _entered = runtime.enter();
        let Some(fetch) = self.dataset.fetch(indices) else {
            return Ok(indices.iter().map(|_| None).collect());
        };
        // The caller may be inside another runtime, where `block_on` panics.
        std::thread::scope(|scope| {
            let run = || runtime.block_on(fetch.run(indices.len()));
            let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
            thread.join().map_err(|panic| Error::from_panic(&*panic))?
        })
    }

    fn fetch_next(&mut self) {
        let indices: Vec<u64> = self.indices.clone().take(SAMPLES_PER_FETCH).collect();
        let [first, ..] = indices[..] else { return };
        self.fetched = match self.fetch(&indices) {
            Ok(values) => values.into_iter().map(Ok).collect(),
            Err(cause) => {
                let end = first + indices.len() as u64;
                let error = Error::wrap(format!("fetch failed on samples {first}..{end}"), cause);
                indices.iter().map(|&index| Err(error.clone().with_sample(index))).collect()
            }
        };
    }

    fn get(&mut self, index: u64, fetched: Fetched) -> Result<D::Item> {
        let context = &mut self.context;
        (context.index, context.position, context.fetched) = (index, index, fetched);
        context.rekey(Key::new(Purpose::Sample, 0).with(0));
        self.dataset.get_with(index, context).map_err(|cause| {
            context.clear_scratch();
            let sample = describe_sample(self.dataset, index);
            Error::wrap(format!("get failed on {sample}"), cause).with_sample(index)
        })
    }
}

impl<D: Dataset + ?Sized> Iterator for Samples<'_, D> {
    type Item = Result<D::Item>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.fetched.is_empty() {
            self.fetch_next();
        }
        let (index, fetched) = (self.indices.next()?, self.fetched.pop_front()?);
        Some(fetched.and_then(|fetched| self.get(index, fetched)))
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        self.fetched.drain(..skipped.min(self.fetched.len()));
        self.indices.start = self.indices.start.saturating_add(skipped as u64);
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl<D: ?Sized> Drop for Samples<'_, D> {
    fn drop(&mut self) {
        // A plain drop panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
