//! Damage is never a crash or a wild read, and `verify` finds all of it.

use batchline::{Dataset, KeyedRng, SerializedList};
use serde_json::Value;

use crate::format::{by_the_book, fixture, open_bytes};

/// Reads in every way there is, and says whether the list opens and verifies.
fn passes(bytes: &[u8]) -> bool {
    let Ok(list): Result<SerializedList<Value>, _> = open_bytes(bytes) else { return false };
    let indices = Vec::from_iter(0..list.len() + 2);
    let builder = batchline::Loader::builder(list.cast::<serde::de::IgnoredAny>()).workers(1);
    if let Ok(mut loader) = builder.batch_size(64).build() {
        loader.epoch().into_iter().for_each(drop);
    }
    drop(list.fetch(&indices));
    for index in indices {
        let _ = (list.get(index), list.view::<(String, u32, Vec<f32>)>(index));
        let _ = (list.view::<serde::de::IgnoredAny>(index), list.verify_record(index));
    }
    let _ = (list.metadata_keys(), list.metadata::<Value>("classes"));
    list.verify().is_ok()
}

#[test]
fn every_flip_cut_and_addition_is_caught() {
    for name in ["v1-messagepack.bl", "v1-postcard.bl", "v1-raw.bl"] {
        let whole = std::fs::read(fixture(name)).unwrap();
        assert!(passes(&whole));
        for at in 0..whole.len() {
            for mask in [0x01, 0x80, 0xff] {
                let mut flipped = whole.clone();
                flipped[at] ^= mask;
                assert!(!passes(&flipped), "{name}: byte {at} ^ {mask}");
            }
            assert!(!passes(&whole[..at]), "{name}: cut at {at}");
            assert!(!passes(&[&whole[..at], &whole[at + 1..]].concat()), "{name}: {at} taken out");
        }
        assert!(!passes(&[&whole[..], &[0]].concat()));
    }
}

#[test]
fn verify_names_the_damaged_record() {
    let mut bytes = std::fs::read(fixture("v1-raw.bl")).unwrap();
    bytes[64 + 4] ^= 1;
    let list = open_bytes::<Vec<u8>>(&bytes).unwrap();
    assert_eq!(list.verify().unwrap_err().sample(), Some(2));
    assert!(list.verify_record(0).is_ok() && list.verify_record(2).is_err());
}

/// Checksums stop random damage early, so these lists have right checksums over wrong content.
#[test]
fn random_content_under_sound_checksums_never_crashes() {
    let rounds = std::env::var("BATCHLINE_FUZZ_ROUNDS").map_or(3000, |n| n.parse().unwrap());
    let mut verified = 0;
    for seed in 0..rounds {
        let mut rng = KeyedRng::new(seed);
        let len = rng.below(4);
        let mut bytes = |count: u64| -> Vec<u8> {
            let small = |rng: &mut KeyedRng| [0, 1, 0x81, 0x92, 0xa1, 0xdd][rng.below(6) as usize];
            let byte = |_| if rng.chance(0.6) { small(&mut rng) } else { rng.next_u64() as u8 };
            (0..count).map(byte).collect()
        };
        let (records, checksums, metadata) = (bytes(40), bytes(4 * len), bytes(seed % 30));
        let mut offsets = || -> Vec<u8> {
            let count = if rng.chance(0.95) { len + 1 } else { rng.below(6) };
            let offset =
                |n| if rng.chance(0.9) { n * 10 + rng.below(9) } else { u64::MAX >> rng.below(64) };
            (0..count).map(offset).flat_map(u64::to_le_bytes).collect()
        };
        let (offsets, side_offsets) = (offsets(), offsets());
        let mut sections = vec![(1, 1, &records[..]), (2, 1, &offsets)];
        let optional =
            [(3, 0, &checksums[..]), (4, 0, &metadata), (5, 0, &records), (6, 0, &side_offsets)];
        sections.extend(optional.into_iter().filter(|_| rng.chance(0.3)));
        verified += u64::from(passes(&by_the_book(1, rng.below(3) as u32, len, &sections)));
    }
    assert!(verified > rounds / 20 && verified < rounds, "{verified} of {rounds} verified");
}

#[test]
fn a_deeply_nested_record_is_an_error_and_not_a_stack_overflow() {
    let record = vec![0x91; 1_000_000];
    let offsets = [0, record.len() as u64].map(u64::to_le_bytes).concat();
    let list =
        open_bytes::<Value>(&by_the_book(1, 1, 1, &[(1, 1, &record), (2, 1, &offsets)])).unwrap();
    assert!(list.get(0).unwrap_err().to_string().contains("nested too deeply"));
}
