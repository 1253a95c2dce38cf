//! Drawing with replacement, by Vose's alias method.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::base::check_covers;
use super::{EpochSpec, Plan, Sampler};
use crate::dataset::hash_words;
use crate::rng::Purpose;
use crate::{Error, Result};

/// Draws samples with replacement, each in proportion to its weight, in constant time a draw.
#[derive(Clone)]
pub struct Weighted {
    /// For each index: the chance of keeping it, and the index to take otherwise.
    table: Arc<Vec<(f64, usize)>>,
    weights_hash: u64,
    epoch_len: u64,
}

impl Weighted {
    /// One weight per sample. They must be finite, not negative, and not all zero.
    pub fn new(weights: impl IntoIterator<Item = impl Into<f64>>) -> Result<Self> {
        let mut weights: Vec<f64> = weights.into_iter().map(Into::into).collect();
        let weights_hash = hash_words(weights.iter().map(|weight| weight.to_bits()));
        normalize(&mut weights)?;
        let epoch_len = weights.len() as u64;
        Ok(Self { table: Arc::new(alias_table(weights)), weights_hash, epoch_len })
    }

    /// Draws every class equally often, given each sample's label.
    pub fn balanced<L: Hash + Eq>(labels: impl IntoIterator<Item = L>) -> Result<Self> {
        let labels: Vec<L> = labels.into_iter().collect();
        let mut counts = HashMap::new();
        labels.iter().for_each(|label| *counts.entry(label).or_insert(0.0) += 1.0);
        Self::new(labels.iter().map(|label| 1.0f64 / counts[label]))
    }

    /// Sets the number of draws in an epoch, over all ranks; by default the dataset's length.
    #[must_use]
    pub fn epoch_len(self, epoch_len: u64) -> Self {
        Self { epoch_len, ..self }
    }
}

/// Checks the weights and scales them to a sum of 1.
pub(super) fn normalize(weights: &mut [f64]) -> Result<()> {
    if let Some(at) = weights.iter().position(|weight| !weight.is_finite() || *weight < 0.0) {
        let weight = weights[at];
        return Err(Error::config(format!(
            "weight {at} is {weight}, but weights must be finite and not negative"
        )));
    }
    // Dividing by the largest first keeps the sum finite.
    let largest = weights.iter().copied().fold(0.0, f64::max);
    if largest == 0.0 {
        return Err(Error::config("at least one weight must be above zero"));
    }
    let total: f64 = weights.iter().map(|weight| weight / largest).sum();
    weights.iter_mut().for_each(|weight| *weight = *weight / largest / total);
    Ok(())
}

fn alias_table(shares: Vec<f64>) -> Vec<(f64, usize)> {
    let count = shares.len();
    // What rounding leaves unpaired falls back to this index, so a weight of 0 is never drawn.
    let heaviest = (0..count).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0);
    let mut table: Vec<_> = shares.into_iter().map(|s| (s * count as f64, heaviest)).collect();
    let (mut light, mut heavy): (Vec<_>, Vec<_>) = (0..count).partition(|&at| table[at].0 < 1.0);
    while let (Some(taker), Some(&giver)) = (light.pop(), heavy.last()) {
        table[taker].1 = giver;
        table[giver].0 = (table[giver].0 + table[taker].0) - 1.0;
        if table[giver].0 < 1.0 {
            heavy.pop();
            light.push(giver);
        }
    }
    table
}

impl Sampler for Weighted {
    fn describe(&self) -> String {
        format!("weighted(weights={:016x}, epoch_len={})", self.weights_hash, self.epoch_len)
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        check_covers("weights", self.table.len() as u64, spec)?;
        let (table, key) = (Arc::clone(&self.table), spec.key(Purpose::Order));
        Ok(Plan::from_order(spec, self.epoch_len, move |positions| {
            for position in positions {
                let mut rng = key.with(*position).rng();
                let index = rng.below(table.len() as u64);
                let (keep, alias) = table[index as usize];
                *position = if rng.chance(keep) { index } else { alias as u64 };
            }
        }))
    }
}

impl fmt::Debug for Weighted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}
