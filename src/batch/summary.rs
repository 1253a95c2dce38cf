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

impl Summary {
    pub(crate) fn new(state: &State, world_size: u32, batch_size: usize, steps: u64) -> Self {
        let State { cursor, identity } = state;
        let sampler = match identity.carry.as_slice() {
            [] => identity.sampler.clone(),
            carry => format!("{} with {carry:?}", identity.sampler),
        };
        let fields = [
            ("dataset length", identity.len.to_string()),
            ("dataset fingerprint", identity.fingerprint.map_or("none".to_owned(), hex)),
            ("dataset digest", identity.digest.map_or("none".to_owned(), hex)),
            ("sampler", sampler),
            ("seed", identity.seed.to_string()),
            ("world size", world_size.to_string()),
            ("batch size", batch_size.to_string()),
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
