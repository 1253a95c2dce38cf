//! What is particular to lanes: a rank's blocks are its own.

use std::collections::BTreeSet;

use batchline::sampler::*;

use crate::*;

#[test]
fn ranks_that_divide_the_lanes_share_no_block() {
    let spec = EpochSpec::new(8 * 50 * 6).with_batch_size(16).with_seed(3);
    for world in [2, 4, 8] {
        let ranks = deal(&Lanes::new(8, 50).shuffle_window(120), &spec, world);
        let blocks = |rank: &Vec<_>| {
            BTreeSet::from_iter(indices(rank).into_iter().map(|index| index / 50)).len()
        };
        assert_eq!(
            Vec::from_iter(ranks.iter().map(blocks)),
            vec![48 / world as usize; world as usize]
        );
    }
}

#[test]
fn a_lane_stays_within_a_window_and_shuffles_it() {
    let lane = Vec::from_iter(
        order(&Lanes::new(4, 1000).shuffle_window(50), 4000, 1, 0).into_iter().step_by(4),
    );
    let distance = |pair: &[u64]| pair[0].abs_diff(pair[1]).min(1000 - pair[0].abs_diff(pair[1]));
    assert!(lane.windows(2).all(|pair| distance(pair) < 100));
    assert!(lane.windows(2).filter(|pair| distance(pair) == 1).count() < 100);
}

#[test]
fn every_sample_is_as_likely_to_come_early() {
    let mut early = [0; 103];
    for epoch in 0..2000 {
        let order = order(&Lanes::new(4, 10).shuffle_window(5), 103, 1, epoch);
        order[..20].iter().for_each(|&index| early[index as usize] += 1);
    }
    // 388 are expected, with a deviation of 18.
    assert!(early[..100].iter().all(|count| (300..480).contains(count)), "{early:?}");
}

#[test]
fn any_position_of_any_size_is_at_hand_and_never_changes() {
    let batch = |lanes: Lanes, len, step| {
        let spec = EpochSpec::new(len).with_seed(7).with_epoch(3).with_batch_size(3);
        lanes.plan(&spec).unwrap().batch(step).unwrap().indices().to_vec()
    };
    let found = [
        batch(Lanes::new(4, 10), 103, 5),
        batch(Lanes::new(64, 610).shuffle_window(38), 1_281_167, 400_000),
        batch(Lanes::new(1024, 1 << 20), 1 << 63, 1 << 61),
        batch(Lanes::new(1, u64::MAX), 1 << 63, 1 << 61),
    ];
    assert_eq!(
        found,
        [
            [28, 77, 40],
            [629346, 126605, 316461],
            [109226369738155231, 6354243031624316109, 8319247007018979496],
            [6029419974186692136, 4401709924189584708, 6920302627548766455]
        ]
    );
    for wrong in [
        Lanes::new(0, 1),
        Lanes::new(1, 0),
        Lanes::new(1, 1).shuffle_window(0),
        Lanes::new(u64::MAX, 1),
    ] {
        assert!(wrong.plan(&EpochSpec::new(9)).is_err());
    }
}
