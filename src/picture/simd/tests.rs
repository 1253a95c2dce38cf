use std::f64::consts::{FRAC_1_SQRT_2, PI};

use super::*;
use crate::KeyedRng;
use crate::batch::{bf16, f16};

fn noise(rng: &mut KeyedRng, len: usize) -> Vec<u8> {
    (0..len).map(|_| rng.next_u64() as u8).collect()
}

/// What `kernel` gives, which must be the same in every form.
fn agreed<T: PartialEq + std::fmt::Debug>(kernel: impl Fn(Cpu) -> T) -> T {
    let [portable, others @ ..] = Cpu::all().map(kernel);
    others.iter().for_each(|other| assert_eq!(*other, portable));
    portable
}

fn samples(original: Block, steps: &Block) -> [u8; 64] {
    agreed(|cpu| {
        let (mut block, mut out) = (original, [0; 64]);
        cpu.idct(&mut block, steps, &mut out, 8);
        assert_eq!(block.0, [0; 64]);
        let (mut row, mut wide) = ([Block::ZERO, original, original], [0; 8 * 24]);
        cpu.idct_row(row.iter_mut(), steps, &mut wide, 24);
        assert!(row.iter().all(|block| block.0 == [0; 64]));
        assert!(
            wide.chunks(24)
                .zip(out.chunks(8))
                .all(|(wide, own)| wide == [&[128; 8], own, own].concat())
        );
        out
    })
}

#[test]
fn unzigzag_puts_each_coefficient_at_its_slot() {
    let value = |at: usize| 515 * at as i16 - 9;
    let slots = agreed(|cpu| {
        let mut blocks = [Block::ZERO, Block(std::array::from_fn(value))];
        cpu.unzigzag(&mut blocks);
        blocks[1].0
    });
    assert_eq!(slots[slot(2, 0)], value(3));
    assert!((0..64).all(|at| slots[usize::from(ZIGZAG[at])] == value(at)));
}

#[test]
fn the_idct_is_within_one_of_its_definition() {
    let mut rng = KeyedRng::new(1);
    let basis = |frequency: usize, at: usize| match frequency {
        0 => FRAC_1_SQRT_2 / 2.0,
        _ => (((2 * at + 1) * frequency) as f64 * PI / 16.0).cos() / 2.0,
    };
    for _ in 0..100 {
        let block = Block(std::array::from_fn(|_| rng.below(61) as i16 - 30));
        for (at, sample) in samples(block, &Block([3; 64])).into_iter().enumerate() {
            let terms = (0..64).map(|f| {
                3.0 * f64::from(block.0[slot(f / 8, f % 8)])
                    * basis(f / 8, at / 8)
                    * basis(f % 8, at % 8)
            });
            let exact = (terms.sum::<f64>() + 128.0).clamp(0.0, 255.0);
            assert!((f64::from(sample) - exact).abs() < 1.0, "{sample} for {exact}");
        }
    }
}

#[test]
fn the_idcts_agree_where_they_overflow() {
    let mut rng = KeyedRng::new(2);
    for round in 0..2000 {
        let block = Block(std::array::from_fn(|_| match round % 2 {
            0 => rng.next_u64() as i16,
            _ => [i16::MIN, i16::MAX][rng.below(2) as usize],
        }));
        samples(block, &Block([1 + round % 3; 64]));
    }
}

#[test]
fn every_chroma_pair_converts_as_jfif_says() {
    let cb: Vec<u8> = (0..=255).collect();
    let mut rng = KeyedRng::new(3);
    for cr in 0..=255 {
        for y in [vec![0; 256], vec![255; 256], noise(&mut rng, 256)] {
            let rgb = agreed(|cpu| {
                let mut rgb = [[0; 256]; 3];
                cpu.ycc_to_rgb([&y, &cb, &[cr; 256]], rgb.each_mut().map(|row| &mut row[..]));
                rgb
            });
            for at in 0..256 {
                let (cb, cr) = (at as i32 - 128, i32::from(cr) - 128);
                let expected = [91881 * cr, -22554 * cb - 46802 * cr, 116130 * cb]
                    .map(|sum| (i32::from(y[at]) + ((sum + 32768) >> 16)).clamp(0, 255) as u8);
                assert_eq!([rgb[0][at], rgb[1][at], rgb[2][at]], expected);
            }
        }
    }
}

#[test]
fn blending_weighs_rows() {
    let rows = noise(&mut KeyedRng::new(4), 6 * 96);
    let cases: [&[[i16; 2]]; 3] =
        [&[[16384, 0]], &[[1, 8191], [8000, 192]], &[[4, 380], [6000, 6000], [3000, 1000]]];
    for weights in cases {
        let out = agreed(|cpu| {
            let mut out = [0; 64];
            cpu.blend(&rows, 96, weights, &mut out);
            out
        });
        for (x, sample) in out.into_iter().enumerate() {
            let taps = weights.as_flattened().iter().zip(rows[x..].iter().step_by(96));
            let sum: f64 = taps.map(|(&weight, &tap)| f64::from(weight) * f64::from(tap)).sum();
            assert_eq!(sample, (sum / 16384.0).round() as u8);
        }
    }
}

#[test]
fn transposing_swaps_the_axes() {
    let tile = noise(&mut KeyedRng::new(5), 32 * 20);
    let out = agreed(|cpu| {
        let mut out = [0; 16 * 40];
        cpu.transpose(&tile, 20, &mut out, 40);
        out
    });
    assert!((0..32).all(|y| (0..16).all(|x| out[x * 40 + y] == tile[y * 20 + x])));
}

#[test]
fn unstuffing_stops_before_a_marker() {
    let mut rng = KeyedRng::new(6);
    for len in 0..400 {
        let data = Vec::from_iter(
            (0..len).map(|_| if rng.chance(0.05) { 0xff } else { rng.below(3) as u8 }),
        );
        let stuffed = |data: &[u8]| {
            Vec::from_iter(
                data.iter()
                    .flat_map(|&byte| [byte, 0].into_iter().take(1 + usize::from(byte == 0xff))),
            )
        };
        let file = [stuffed(&data), vec![0xff, 0xd9], vec![0; 128]].concat();
        for cpu in Cpu::all() {
            let mut out = vec![0; file.len()];
            let (read, written) = cpu.unstuff(&file, &mut out);
            assert!(written >= data.iter().position(|&byte| byte == 0xff).unwrap_or(len));
            assert_eq!(
                (&out[..written], read),
                (&data[..written], stuffed(&data[..written]).len())
            );
        }
    }
}

/// Checks every form against `round` of the `f32`, bit for bit, at any alignment and length.
fn check_normalizing<F: FloatElement>(scale: [f32; 3], offset: [f32; 3], round: fn(f32) -> F) {
    let samples: Vec<u8> = (0..900).map(|at| (at / 3 * 7) as u8).collect();
    for (start, len) in (0..17).flat_map(|start| [0, 1, 23, 50, 100, 900].map(|len| (start, len))) {
        let out = agreed(|cpu| {
            let mut out = [F::default(); 920];
            cpu.normalize(&samples[..len], scale, offset, &mut out[start..][..len]);
            bytemuck::cast_slice::<F, u8>(&out).to_vec()
        });
        let mut expected = [F::default(); 920];
        for at in 0..len {
            expected[start + at] = round(f32::from(samples[at]) * scale[at % 3] + offset[at % 3]);
        }
        assert_eq!(out, bytemuck::cast_slice::<F, u8>(&expected), "{:?} {scale:?}", F::DTYPE);
    }
}

#[test]
fn normalizing_rounds_the_f32_to_nearest_even() {
    let ordinary = ([0.1, 0.2, 0.3], [-1.0, 2.0, 3.5]);
    let ties = ([1.0; 3], [256.0, 2048.0, -4096.0]);
    let tiny = ([0.5f32.powi(25), 0.5f32.powi(21), 1e-40], [0.0, -0.5f32.powi(14), 0.0]);
    let overflowing = ([1.0, 1e34, 1e37], [65400.0, 3.39e38, -3e38]);
    for (scale, offset) in [ordinary, ties, tiny, overflowing] {
        check_normalizing(scale, offset, |float| float);
        check_normalizing(scale, offset, bf16::from_f32);
        check_normalizing(scale, offset, f16::from_f32);
    }
}

#[test]
fn streamed_bytes_arrive_at_any_alignment() {
    let bytes = noise(&mut KeyedRng::new(9), 200);
    for (start, len) in (0..33).flat_map(|start| [0, 5, 64, 200].map(|len| (start, len))) {
        let out = agreed(|cpu| {
            let mut out = vec![0; start + len + 1];
            cpu.stream_bytes(&bytes[..len], &mut out[start..][..len]);
            out
        });
        assert_eq!(out, [&vec![0; start], &bytes[..len], &[0]].concat());
    }
}
