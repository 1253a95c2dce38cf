//! Saved states refer to these outputs. A change here breaks every user's resume.

use batchline::KeyedRng;
use batchline::sampler::*;

#[test]
fn the_shuffle_never_changes() {
    let first = |len| {
        let spec = EpochSpec::new(len).with_seed(7).with_epoch(3).with_batch_size(3);
        Global::train().plan(&spec).unwrap().batch(1).unwrap().indices().to_vec()
    };
    let expected: [[u64; 3]; 5] = [
        [2, 4, 5],
        [183, 230, 130],
        [137, 233, 11],
        [499820, 584462, 967370],
        [2502110108379725138, 2253441464025286109, 6184858034028164648],
    ];
    assert_eq!([6, 256, 257, 1_000_000, 1 << 63].map(first), expected);
}

#[test]
fn the_generator_never_changes() {
    let mut rng = KeyedRng::new(7);
    let mut items = [0, 1, 2, 3, 4];
    rng.shuffle(&mut items);
    let drawn = (items, rng.next_u64(), rng.below(1000), rng.uniform(-1.0, 1.0), rng.chance(0.5));
    assert_eq!(drawn, ([1, 3, 2, 4, 0], 17776380574336353142, 465, 0.44781419047307214, true));
}

#[test]
fn normal_and_beta_draws_never_change() {
    let mut rng = KeyedRng::new(7);
    let normal = [rng.normal(0.0, 1.0), rng.normal(10.0, 0.5)];
    let beta = [(0.1, 0.1), (0.8, 0.8), (1.0, 1.0), (2.0, 50.0)].map(|(a, b)| rng.beta(a, b));
    assert_eq!(normal, [1.674036445441065, 10.268949084099482]);
    assert_eq!(
        beta,
        [0.7396149854888944, 0.07256363052765757, 0.5382250090413254, 0.008481922811789503]
    );
    assert_eq!(rng.next_u64(), 2636280968425033337);
}

#[test]
fn the_public_permutation_never_changes() {
    let first = |len| [0, 1].map(|at| Permutation::new(len, &mut KeyedRng::new(7)).get(at));
    assert_eq!(
        [6, 257, u64::MAX].map(first),
        [[4, 3], [94, 125], [9711571751696410684, 10254492605958641157]]
    );
}

#[test]
fn repeats_follow_the_shuffle() {
    let shuffled = crate::order(&Global::train(), 100, 7, 3);
    assert!(
        crate::order(&Repeated::new(3), 100, 7, 3)
            .into_iter()
            .eq((0..100).map(|at| shuffled[at / 3]))
    );
    assert!(Repeated::new(0).plan(&EpochSpec::new(9)).is_err());
}
