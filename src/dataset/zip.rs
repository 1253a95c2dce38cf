//! Datasets side by side.

use futures::future::try_join;

use super::base::joint_digest;
use super::{Context, Dataset, Fetch, Fetched, IntoDataset, Locality, MemoryHint, hash_words};
use crate::{BoxError, Error, KeyedRng, Result};

/// Two datasets of one length, as one dataset of pairs. Nest it for more.
///
/// Each side gets its own fetched data, and a random generator of its own: what one draws neither
/// repeats nor shifts what the other does. To give both the same random change, make it in a
/// [`map`](crate::loader::Builder::map).
///
/// ```
/// use batchline::Dataset;
/// use batchline::dataset::Zip;
///
/// let pairs = Zip::new(vec!["cat.jpg", "dog.jpg"], vec![3, 5])?;
/// assert_eq!(pairs.get(1)?, ("dog.jpg", 5));
/// assert!(Zip::new(pairs, vec![0.5]).is_err());
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Zip<A, B> {
    first: A,
    second: B,
}

/// What the two sides fetched for one sample.
#[derive(Default)]
struct FetchedPair(Fetched, Fetched);

impl<A: Dataset, B: Dataset> Zip<A, B> {
    /// Pairs the samples that have the same index. Unequal lengths are an error.
    pub fn new(
        first: impl IntoDataset<Dataset = A>,
        second: impl IntoDataset<Dataset = B>,
    ) -> Result<Self> {
        let zip = Self { first: first.into_dataset(), second: second.into_dataset() };
        match (zip.first.len(), zip.second.len()) {
            (first, second) if first == second => Ok(zip),
            (first, second) => Err(Error::config(format!(
                "cannot zip datasets of unequal length: the first has {first} samples and the \
                 second {second}"
            ))),
        }
    }
}

impl<A: Dataset, B: Dataset> Dataset for Zip<A, B> {
    type Item = (A::Item, B::Item);

    /// The lengths differ only if a side has changed since. The longer one counts, so that the
    /// samples without a partner fail and are not left out in silence.
    fn len(&self) -> u64 {
        self.first.len().max(self.second.len())
    }

    fn get(&self, index: u64) -> Result<Self::Item, BoxError> {
        Ok((self.first.get(index)?, self.second.get(index)?))
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<Self::Item, BoxError> {
        let mut fetched: FetchedPair = context.take_fetched().unwrap_or_default();
        let first = get_side(&self.first, index, &mut fetched.0, context)?;
        let second = get_side(&self.second, index, &mut fetched.1, context)?;
        // What a side did not take is left for a map.
        context.fetched = context.fetched.take().or(fetched.0).or(fetched.1);
        Ok((first, second))
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        let (first, second) = (self.first.fetch(indices), self.second.fetch(indices));
        if first.is_none() && second.is_none() {
            return None;
        }
        let both = try_join(run_side(first, indices.len()), run_side(second, indices.len()));
        Some(Fetch::from_parts(async {
            let (first, second) = both.await?;
            let pairs = first.into_iter().zip(second).map(|pair| match pair {
                (None, None) => None,
                (first, second) => Some(Box::new(FetchedPair(first, second)) as _),
            });
            Ok(pairs.collect())
        }))
    }

    fn fingerprint(&self) -> Option<u64> {
        let sides = [self.first.fingerprint(), self.second.fingerprint()];
        sides.iter().any(Option::is_some).then(|| hash_words(sides.map(|side| side.unwrap_or(0))))
    }

    fn digest(&self) -> Option<u64> {
        joint_digest(&[self.first.digest(), self.second.digest()])
    }

    fn name(&self, index: u64) -> Option<String> {
        match (self.first.name(index), self.second.name(index)) {
            (Some(first), Some(second)) if first != second => Some(format!("{first} and {second}")),
            (first, second) => first.or(second),
        }
    }

    /// A row has one hint, so the side with more to read gets it.
    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        let start = hints.len();
        self.first.memory_hints(indices, hints);
        let middle = hints.len();
        self.second.memory_hints(indices, hints);
        let bytes = |hints: &[MemoryHint]| hints.first().map(|hint| hint.len);
        if bytes(&hints[start..middle]) >= bytes(&hints[middle..]) {
            hints.truncate(middle);
        } else {
            hints.drain(start..middle);
        }
    }

    fn locality(&self) -> Locality {
        self.first.locality().with(self.second.locality())
    }

    fn can_defer_drop(&self) -> bool {
        self.first.can_defer_drop() && self.second.can_defer_drop()
    }
}

/// Reads one side, with its own fetched data and a generator seeded from the sample's.
fn get_side<D: Dataset>(
    side: &D,
    index: u64,
    fetched: &mut Fetched,
    context: &mut Context,
) -> Result<D::Item, BoxError> {
    let mut rng = KeyedRng::new(context.rng().next_u64());
    let mut swap = |context: &mut Context| {
        std::mem::swap(context.rng(), &mut rng);
        std::mem::swap(&mut context.fetched, fetched);
    };
    swap(context);
    let item = side.get_with(index, context);
    swap(context);
    item
}

async fn run_side(fetch: Option<Fetch>, count: usize) -> Result<Vec<Fetched>, BoxError> {
    match fetch {
        Some(fetch) => fetch.run(count).await,
        None => Ok((0..count).map(|_| None).collect()),
    }
}
