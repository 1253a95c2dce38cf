//! What an order says that it will read is what it reads.

use std::collections::BTreeSet;

use crate::sampler::{BlockShuffle, EpochSpec, Global, Lanes, Sampler};
use crate::{KeyedRng, Topology};

#[test]
fn runs_hold_each_sample_before_it_is_read_and_no_other_ranks() {
    for seed in 0..300 {
        let mut rng = KeyedRng::new(seed);
        let [len, lanes, block, window, step] =
            [500, 6, 40, 30, 50].map(|most| 1 + rng.below(most));
        let world = 1 + rng.below(3) as u32;
        let topology = Topology::new(rng.below(world.into()) as u32, world).unwrap();
        let spec = EpochSpec::new(len * u64::from(world)).with_seed(seed).with_topology(topology);
        let lanes = Lanes::new(lanes * u64::from(world), block).shuffle_window(window);
        let samplers: [&dyn Sampler; 3] =
            [&lanes, &BlockShuffle::new(block).window(window % 4 + 1), &Global::eval()];
        for (sampler, first_step) in samplers.into_iter().flat_map(|it| [(it, 0), (it, len / 2)]) {
            let plan = sampler.plan(&spec).unwrap();
            let (runs, mut found, start) =
                (plan.runs().unwrap(), Vec::new(), first_step * u64::from(world));
            let (mut told, mut read) = (start, BTreeSet::new());
            for batch in (first_step..len).map(|step| plan.batch(step).unwrap()) {
                while told <= batch.positions[0] {
                    (runs.find)(told..told + step, told == start, &mut found);
                    told += step;
                }
                assert!(
                    found.iter().any(|run| run.soon.contains(&batch.indices[0])),
                    "{sampler:?}, {seed}"
                );
                read.insert(batch.indices[0]);
            }
            let announced = found.iter().flat_map(|run| run.soon.clone());
            assert!(BTreeSet::from_iter(announced.clone()).len() == announced.count(), "each once");
            if runs.readers == 1 && first_step == 0 {
                assert!(
                    found
                        .iter()
                        .flat_map(|run| run.soon.start..run.end)
                        .all(|index| read.contains(&index))
                );
            }
        }
    }
}

#[test]
fn the_fitted_lanes_never_change() {
    let fitted = [(250, 27_500_000), (20_000, 2_200_000_000), (1_000_000_000, 1 << 40), (0, 0)];
    let expected = [
        "16, block_size=16, shuffle_window=38",
        "64, block_size=313, shuffle_window=38",
        "64, block_size=61063, shuffle_window=3816",
        "16, block_size=1, shuffle_window=4194304",
    ];
    assert_eq!(
        fitted.map(|(len, bytes)| Lanes::for_size(len, bytes).describe()),
        expected.map(|it| format!("lanes(lanes={it})"))
    );
}
