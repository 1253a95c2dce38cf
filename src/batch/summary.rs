//! What the loaders of all ranks must have in common.

use super::State;
use super::state::hex;

/// A loader's data, settings and position, for comparing ranks before the first step.
///
/// It comes from [`Loader::summary`](crate::Loader::summary).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    fields: Vec<(String, String)>,
}

/// How an order is dealt out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dealing {
    pub(crate) ranks: u32,
    pub(crate) batch_size: usize,
    pub(crate) accumulation: Option<usize>,
}

impl Summary {
    pub(crate) fn new(state: &State, dealing: Dealing, steps: u64) -> Self {
        let State { cursor, identity, stream } = state;
        let mix = stream.as_ref().and_then(|stream| stream.mix.as_ref());
        let sampler = match identity.carry.as_slice() {
            _ if let Some(mix) = mix => format!("{} of {}", identity.sampler, mix.to_text()),
            [] => identity.sampler.clone(),
            carry => format!("{} with {carry:?}", identity.sampler),
        };
        let fields = [
            ("dataset length", identity.len.to_string()),
            ("dataset fingerprint", identity.hashes.fingerprint.map_or("none".to_owned(), hex)),
            ("dataset digest", identity.hashes.digest.map_or("none".to_owned(), hex)),
            ("sampler", sampler),
            ("seed", identity.seed.to_string()),
            ("world size", dealing.ranks.to_string()),
            ("batch size", dealing.batch_size.to_string()),
            ("accumulation", dealing.accumulation.map_or("none".to_owned(), |k| k.to_string())),
            ("step count", steps.to_string()),
            ("resume position", format!("epoch {}, position {}", cursor.epoch, cursor.position)),
        ];
        Self { fields: fields.map(|(name, value)| (name.to_owned(), value)).into() }
    }

    /// Each field's name and value.
    pub(crate) fn fields(&self) -> &[(String, String)] {
        &self.fields
    }
}
