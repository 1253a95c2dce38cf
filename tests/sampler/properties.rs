use std::collections::BTreeSet;

use batchline::sampler::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

fn spec() -> impl Strategy<Value = (EpochSpec, u32)> {
    (1..700u64, 1..40usize, any::<u64>(), 0..5u64, 1..10u32).prop_map(
        |(len, size, seed, epoch, world)| {
            (EpochSpec::new(len).with_batch_size(size).with_seed(seed).with_epoch(epoch), world)
        },
    )
}

fn check_positions_are_unique(ranks: &[Vec<IndexBatch>]) {
    let positions: Vec<_> = ranks.iter().flatten().flat_map(IndexBatch::positions).collect();
    assert_eq!(BTreeSet::from_iter(&positions).len(), positions.len());
}

proptest! {
    #![proptest_config(Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn shuffles_lose_only_the_cut_and_repeat_nothing(
        (spec, world) in spec(), size in 1..50u64, window in 1..9u64
    ) {
        let (len, block) = (spec.dataset_len(), BlockShuffle::new(size).window(window));
        let lanes = Lanes::new(window, size).shuffle_window(1 + spec.seed() % 90);
        for sampler in [&Global::train() as &dyn Sampler, &Local::train(), &block, &lanes] {
            let ranks = deal(sampler, &spec, world);
            let valid = sorted_valid(&ranks);
            prop_assert_eq!(valid.len() as u64, len - len % u64::from(world));
            prop_assert!(valid.is_sorted_by(|a, b| a < b));
            check_positions_are_unique(&ranks);
        }
    }

    #[test]
    fn ranks_take_turns_at_one_order((spec, world) in spec()) {
        let len = spec.dataset_len();
        let samplers: [&dyn Sampler; 6] = [
            &Global::train(),
            &Lanes::new(6, 9),
            &Repeated::new(3),
            &BlockShuffle::new(9).window(4),
            &Weighted::new((0..len).map(|index| 1.0 + index as f64)).unwrap(),
            &Mixed::new([len / 2, len - len / 2], [u8::from(len > 1), 2]).unwrap(),
        ];
        for sampler in samplers {
            let whole = order(sampler, len, spec.seed(), spec.epoch());
            for (rank, batches) in deal(sampler, &spec, world).iter().enumerate() {
                let turns = whole.chunks_exact(world as usize).map(|turn| turn[rank]);
                prop_assert_eq!(indices(batches), turns.collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn groups_are_runs_and_the_short_one_is_last((spec, world) in spec(), size in 1..20usize) {
        let train = deal(&Group::train(size), &spec, world);
        let eval = deal(&Group::eval(size), &spec, world);
        prop_assert_eq!(sorted_valid(&eval), Vec::from_iter(0..spec.dataset_len()));
        let kept = sorted_valid(&train);
        prop_assert_eq!(&kept, &Vec::from_iter(0..kept.len() as u64));
        prop_assert!(spec.dataset_len() - (kept.len() as u64) < 2 * u64::from(world));
        for ranks in [train, eval] {
            check_positions_are_unique(&ranks);
            for (step, batch) in ranks.iter().flat_map(|rank| rank.iter().enumerate()) {
                let group = batch.indices();
                prop_assert!(group.len() == size || step + 1 == ranks[0].len());
                prop_assert!(group.is_sorted_by(|a, b| b - a <= 1));
                prop_assert_eq!(batch.reference(), Some((group[0] + group[group.len() - 1]) / 2));
            }
        }
    }

    #[test]
    fn buckets_keep_the_budget_and_every_sample((spec, world) in spec(), budget in 100..900usize) {
        let mut rng = spec.rng();
        let lengths: Vec<_> = (0..spec.dataset_len()).map(|_| rng.below(101) as usize).collect();
        let ranks = deal(&LengthBuckets::new(lengths.clone(), budget).unwrap(), &spec, world);
        prop_assert_eq!(sorted_valid(&ranks), Vec::from_iter(0..spec.dataset_len()));
        check_positions_are_unique(&ranks);
        for batch in ranks.iter().flatten() {
            let longest = batch.indices().iter().map(|&index| lengths[index as usize]).max();
            prop_assert!(longest.unwrap() * batch.indices().len() <= budget);
        }
    }

    #[test]
    fn each_block_of_a_mix_is_in_proportion_and_each_source_has_epochs(
        sources in prop::collection::vec((1..400u64, 0.001..1.0f64), 1..7), seed: u64
    ) {
        let (lens, weights): (Vec<_>, Vec<_>) = sources.iter().copied().unzip();
        let (len, total) = (lens.iter().sum(), weights.iter().sum::<f64>());
        let mixed = Mixed::new(lens, weights).unwrap().epoch_len(700);
        let stream = [0, 1, 2].map(|epoch| order(&mixed, len, seed, epoch)).concat();
        let mut first = 0;
        for (len, weight) in sources {
            let own = |index: &&u64| (first..first + len).contains(*index);
            for block in stream.chunks_exact(256) {
                let count = block.iter().filter(own).count() as f64;
                prop_assert!((count - 256.0 * weight / total).abs() <= 1.0);
            }
            for epoch in stream.iter().filter(own).collect::<Vec<_>>().chunks(len as usize) {
                prop_assert_eq!(BTreeSet::from_iter(epoch).len(), epoch.len());
            }
            first += len;
        }
    }
}
