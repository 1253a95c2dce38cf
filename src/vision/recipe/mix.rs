//! Mixup, CutMix and soft labels.

use std::ops::Range;

use super::settings::Labels;
use crate::KeyedRng;
use crate::vision::plan::Size;

/// What every row of a batch takes from its partner.
#[derive(Clone, Debug)]
pub(super) enum Mix {
    /// With the weight of the row's own picture.
    Blend(f32),
    Patch {
        across: Range<usize>,
        down: Range<usize>,
    },
}

impl Labels {
    pub(super) fn mixes(&self) -> bool {
        self.mixup > 0.0 || self.cutmix > 0.0
    }

    /// A mix, and the weight of each row's own label. The rules are timm's.
    pub(super) fn draw(&self, (width, height): Size, rng: &mut KeyedRng) -> (Mix, f64) {
        let is_patch = self.mixup == 0.0 || self.cutmix > 0.0 && rng.chance(0.5);
        let alpha = if is_patch { self.cutmix } else { self.mixup };
        let own = rng.beta(alpha, alpha);
        if !is_patch {
            return (Mix::Blend(own as f32), own);
        }
        let [down, across] = [height, width].map(|side| {
            let (half, center) =
                ((side as f64 * (1.0 - own).sqrt()) as usize / 2, rng.below(side as u64) as usize);
            center.saturating_sub(half)..side.min(center + half)
        });
        let own = 1.0 - (across.len() * down.len()) as f64 / (width * height) as f64;
        (Mix::Patch { across, down }, own)
    }

    /// Writes one row's distribution, given its labels with their weights.
    pub(super) fn soften(&self, weighted: [(i64, f64); 2], out: &mut [f32]) {
        out.fill((self.smoothing / out.len() as f64) as f32);
        for (label, weight) in weighted {
            out[label as usize] += (weight * (1.0 - self.smoothing)) as f32;
        }
    }
}

/// Each row's partner: the valid rows in reverse. An invalid row is its own.
pub(super) fn partners(valid: &[bool]) -> Vec<usize> {
    let mut reversed = (0..valid.len()).rev().filter(|&row| valid[row]);
    (0..valid.len())
        .map(|row| valid[row].then(|| reversed.next()).flatten().unwrap_or(row))
        .collect()
}
