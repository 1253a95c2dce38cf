use std::sync::{Arc, Condvar, Mutex};

use batchline::loader::Builder;
use batchline::{Batch, BoxError, Dataset, Error, Loader, Topology};

/// A dataset made of a closure.
pub struct FromFn<F>(pub u64, pub F);

impl<T: 'static, F: Fn(u64) -> Result<T, BoxError> + Send + Sync + 'static> Dataset for FromFn<F> {
    type Item = T;

    fn len(&self) -> u64 {
        self.0
    }

    fn get(&self, index: u64) -> Result<T, BoxError> {
        self.1(index)
    }

    fn name(&self, index: u64) -> Option<String> {
        Some(format!("file-{index}.dat"))
    }
}

pub fn numbers(len: u64) -> Vec<u64> {
    (0..len).collect()
}

/// A sample's index and its first random value.
pub type Drawn = (u64, u64);

pub fn drawing(len: u64, rank: u32, world: u32) -> Builder<Drawn> {
    Loader::builder(numbers(len))
        .topology(Topology::new(rank, world).unwrap())
        .workers(2)
        .map(|index, rng| (index, rng.next_u64()))
}

pub fn epoch<T: 'static>(loader: &mut Loader<T>) -> Vec<Batch<T>> {
    loader.epoch().into_iter().collect::<Result<_, _>>().unwrap()
}

pub fn rows<T: Clone>(batches: &[Batch<Vec<T>>]) -> Vec<T> {
    batches.iter().flat_map(|batch| batch.data().clone()).collect()
}

/// The batches before a pass's error, and the error, after which the pass must end.
pub fn until_error<T: 'static>(loader: &mut Loader<T>) -> (Vec<Batch<T>>, Error) {
    let mut results: Vec<_> = loader.epoch().into_iter().collect();
    let error = results.pop().unwrap().err().expect("the pass ended cleanly");
    (results.into_iter().map(Result::unwrap).collect(), error)
}

#[track_caller]
pub fn assert_mentions(error: &Error, parts: &[&str]) {
    let text = error.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} not all in: {text}");
}

/// A number that threads can wait on.
#[derive(Clone, Default)]
pub struct Counter(Arc<(Mutex<u64>, Condvar)>);

impl Counter {
    pub fn bump(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    pub fn get(&self) -> u64 {
        *self.0.0.lock().unwrap()
    }

    pub fn wait_for(&self, least: u64) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |count| *count < least).unwrap());
    }
}

/// Waits for a condition that announces itself to no one.
pub fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::yield_now();
    }
}

/// Disturbs the threads' timing, differently in every run.
pub fn jitter() {
    let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
    match random % 16 {
        0 => std::thread::sleep(std::time::Duration::from_micros(random >> 56)),
        1 | 2 => std::thread::yield_now(),
        _ => {}
    }
}
