//! Seeded, so each of these always passes or always fails.

use std::collections::{BTreeSet, HashMap};

use batchline::sampler::*;

use crate::*;

/// Pearson's statistic, in standard deviations from its mean.
fn deviation(counts: &[u64], shares: impl Fn(usize) -> f64) -> f64 {
    let (total, freedom) = (counts.iter().sum::<u64>() as f64, counts.len() as f64 - 1.0);
    let term = |(at, &count): (usize, &u64)| {
        (count as f64 - total * shares(at)).powi(2) / (total * shares(at))
    };
    ((counts.iter().enumerate().map(term).sum::<f64>() - freedom) / (2.0 * freedom).sqrt()).abs()
}

fn assert_uniform(counts: &[u64]) {
    let deviation = deviation(counts, |_| 1.0 / counts.len() as f64);
    assert!(deviation < 4.0, "{deviation} over {} cells", counts.len());
}

#[test]
fn every_order_of_a_tiny_set_is_equally_likely() {
    for (len, orders) in [(2, 2), (3, 6), (4, 24), (5, 120)] {
        let mut counts = HashMap::new();
        (0..6000).for_each(|seed| {
            *counts.entry(order(&Global::train(), len, seed, 0)).or_default() += 1
        });
        assert_eq!(counts.len(), orders);
        assert_uniform(&Vec::from_iter(counts.into_values()));
    }
}

#[test]
fn places_and_neighbours_are_uniform_just_above_the_table() {
    for len in [257, 512, 513] {
        let cells = || vec![0; len as usize];
        let (mut first, mut gaps, mut flips, mut parities) = (cells(), cells(), cells(), [0, 0]);
        for epoch in 0..1500 {
            let mut order = order(&Global::train(), len, 0, epoch);
            first[order[0] as usize] += 1;
            for pair in order.chunks_exact(2) {
                gaps[((pair[0] + len - pair[1]) % len) as usize] += 1;
                flips[((pair[0] ^ pair[1]) % len) as usize] += 1;
            }
            let mut swaps = 0;
            for at in 0..order.len() {
                while order[at] != at as u64 {
                    let home = order[at] as usize;
                    order.swap(at, home);
                    swaps += 1;
                }
            }
            parities[swaps % 2] += 1;
        }
        assert_uniform(&first);
        assert_uniform(&gaps[1..]);
        assert_uniform(&parities);
        if len.is_power_of_two() {
            assert_uniform(&flips[1..]);
        }
    }
}

#[test]
fn draws_follow_the_weights() {
    let weights = [0.0, 1e300, 2e300, 7e300, 0.0, 1e299];
    let mut counts = [0; 6];
    let draws = order(&Weighted::new(weights).unwrap().epoch_len(100_000), 6, 0, 0);
    draws.iter().for_each(|&index| counts[index as usize] += 1);
    assert_eq!((counts[0], counts[4]), (0, 0));
    let shares = [1.0, 2.0, 7.0, 0.1].map(|weight| weight / 10.1);
    assert!(deviation(&[1, 2, 3, 5].map(|at| counts[at]), |at| shares[at]) < 4.0);

    let label = |index: u64| usize::from(index >= 10) + usize::from(index >= 100);
    let balanced = Weighted::balanced((0..3000).map(label)).unwrap();
    let mut classes = [0; 3];
    order(&balanced, 3000, 0, 0).into_iter().for_each(|index| classes[label(index)] += 1);
    assert_uniform(&classes);
}

#[test]
fn more_than_two_to_the_24_weights_work() {
    let len = (1 << 24) + 2;
    let weighted = Weighted::new((0..len).map(|index| u8::from(index >= 1 << 24))).unwrap();
    let drawn = BTreeSet::from_iter(order(&weighted.epoch_len(100), len, 0, 0));
    assert_eq!(Vec::from_iter(drawn), [len - 2, len - 1]);
}

#[test]
fn every_rank_sees_every_source_and_a_rare_one_gets_its_share() {
    let mixed = Mixed::new([100, 100, 100], [1.0, 1.0, 0.002]).unwrap().epoch_len(100_100);
    let ranks = deal(&mixed, &EpochSpec::new(300).with_batch_size(500), 4);
    for rank in &ranks {
        assert_eq!(BTreeSet::from_iter(indices(rank).iter().map(|index| index / 100)).len(), 3);
    }
    let rare = indices(&ranks.concat()).iter().filter(|&&index| index >= 200).count();
    assert!(rare.abs_diff(100) <= 3, "{rare}");
}

#[test]
fn a_block_shuffle_stays_in_few_blocks_at_a_time() {
    let sampler = BlockShuffle::new(100).window(4);
    let orders = [0, 1].map(|epoch| order(&sampler, 100_000, 0, epoch));
    assert_ne!(orders[0], orders[1]);
    for window in orders[0].chunks(400) {
        assert!(window.windows(2).filter(|pair| pair[0] + 1 == pair[1]).count() < 10);
        let sorted = Vec::from_iter(BTreeSet::from_iter(window));
        assert!(sorted.windows(2).filter(|pair| pair[0] + 1 != *pair[1]).count() <= 4);
    }
}

#[test]
fn groups_move_between_ranks_from_epoch_to_epoch() {
    let rank_zero =
        |epoch| deal(&Group::train(4), &EpochSpec::new(44).with_epoch(epoch), 2).remove(0);
    let firsts = (0..30).flat_map(rank_zero).map(|batch| batch.indices()[0]);
    assert_eq!(BTreeSet::from_iter(firsts).len(), 12);
}
