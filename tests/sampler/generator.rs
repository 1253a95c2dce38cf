//! The generator's distributions, and the permutation as a user calls it.

use std::f64::consts::PI;

use batchline::KeyedRng;
use batchline::sampler::Permutation;

use crate::common::watchdog;

const DRAWS: usize = 20_000;

fn draws(mut draw: impl FnMut(&mut KeyedRng) -> f64) -> Vec<f64> {
    let mut rng = KeyedRng::new(1);
    (0..DRAWS).map(|_| draw(&mut rng)).collect()
}

/// Checks the share of `values` below each point, to within four standard errors.
#[track_caller]
fn check_shares(values: &[f64], points: impl IntoIterator<Item = (f64, f64)>) {
    for (point, expected) in points {
        let share = values.iter().filter(|&&value| value < point).count() as f64 / DRAWS as f64;
        let error = (expected * (1.0 - expected) / DRAWS as f64).sqrt();
        assert!((share - expected).abs() <= 4.0 * error, "{share} below {point}, not {expected}");
    }
}

#[test]
fn normal_draws_follow_the_bell_curve() {
    let table = [(-3.0, 0.00135), (-2.0, 0.02275), (-1.0, 0.15866), (0.0, 0.5), (0.5, 0.69146)];
    let both_tails = table.into_iter().flat_map(|(z, share)| [(z, share), (-z, 1.0 - share)]);
    let points = both_tails.map(|(z, share)| (5.0 + 2.0 * z, share));
    check_shares(&draws(|rng| rng.normal(5.0, 2.0)), points);
}

#[test]
fn beta_draws_follow_the_closed_forms() {
    let check = |a, b, share: &dyn Fn(f64) -> f64| {
        let points = [1e-100, 1e-6, 0.05, 0.3, 0.5, 0.8, 0.99].map(|x| (x, share(x)));
        check_shares(&draws(|rng| rng.beta(a, b)), points);
    };
    for shape in [1e-3, 0.1, 1.0, 7.0] {
        check(shape, 1.0, &|x| x.powf(shape));
        check(1.0, shape, &|x| 1.0 - (1.0 - x).powf(shape));
    }
    check(0.5, 0.5, &|x| 2.0 / PI * x.sqrt().asin());
    check(2.0, 2.0, &|x| x * x * (3.0 - 2.0 * x));
}

#[test]
fn mixups_betas_have_the_right_mean_and_variance() {
    for alpha in [5e-324, 1e-3, 0.1, 0.2, 0.8, 1e6] {
        let values = draws(|rng| rng.beta(alpha, alpha));
        check_shares(&values, [(0.5, 0.5)]);
        let variance = values.iter().map(|x| (x - 0.5).powi(2)).sum::<f64>() / DRAWS as f64;
        assert!((variance * (8.0 * alpha + 4.0) - 1.0).abs() < 0.04, "{alpha}: {variance}");
    }
}

#[test]
fn extreme_parameters_give_numbers_and_bad_ones_nan() {
    let _watchdog = watchdog();
    let mut rng = KeyedRng::new(1);
    let extremes = [5e-324, 1e-300, 1e-3, 1.0, 1e17, 1e30, 1e33, f64::MAX];
    for (a, b) in extremes.into_iter().flat_map(|a| extremes.map(|b| (a, b))) {
        assert!((0..200).all(|_| (0.0..=1.0).contains(&rng.beta(a, b))), "{a}, {b}");
        assert!((0..200).all(|_| !rng.normal(-a, b).is_nan()), "{a}, {b}");
    }
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        let drawn = [rng.beta(bad, 1.0), rng.beta(1.0, bad), rng.normal(0.0, bad)];
        assert!(drawn.iter().all(|value| value.is_nan()), "{bad}");
    }
    assert!(rng.beta(0.0, 1.0).is_nan() && rng.normal(f64::INFINITY, 1.0).is_nan());
    assert_eq!(rng.normal(3.0, 0.0), 3.0);
}

#[test]
fn a_permutation_covers_its_range_and_leaves_other_positions_alone() {
    let _watchdog = watchdog();
    for len in [0, 1, 256, 257, 1000] {
        let permutation = Permutation::new(len, &mut KeyedRng::new(len));
        let positions = Vec::from_iter((0..2 * len + 2).chain([u64::MAX]));
        let (mut all, mut inside) = (positions.clone(), Vec::from_iter(0..len));
        permutation.apply(&mut all);
        permutation.apply(&mut inside);
        assert!(positions.iter().map(|&at| permutation.get(at)).eq(all.iter().copied()));
        assert!(all.starts_with(&inside));
        all[..len as usize].sort();
        assert_eq!(all, positions);
    }
}
