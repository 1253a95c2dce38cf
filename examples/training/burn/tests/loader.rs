//! `BurnLoader` against what burn's trainer expects of a `DataLoader`.

#[path = "../../../../tests/common/mod.rs"]
mod common;
#[path = "../../../../tests/common/recorder.rs"]
mod recorder;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use batchline::interop::BurnLoader;
use batchline::loader::Builder;
use batchline::{Array, Loader, Topology};
use burn::data::dataloader::DataLoader;
use burn::data::dataloader::split::split_dataloader;
use burn::prelude::*;

fn builder() -> Builder<u64> {
    Loader::builder((0..103).collect::<Vec<_>>())
        .topology(Topology::single())
        .batch_size(10)
        .seed(5)
}

fn ids(builder: Builder<u64>) -> BurnLoader<Vec<u64>> {
    BurnLoader::new(builder, |ids, _, _| ids).unwrap()
}

/// The order of `epoch` in a plain loader.
fn order(epoch: u64) -> Vec<u64> {
    let mut loader = builder().build().unwrap();
    loader.epoch_at(epoch).into_iter().flat_map(|batch| batch.unwrap().into_data()).collect()
}

/// One pass, with its progress checked at every step.
fn pass(loader: &dyn DataLoader<Vec<u64>>) -> Vec<u64> {
    let total = loader.num_items();
    let (mut batches, mut seen) = (loader.iter(), Vec::new());
    assert_eq!(batches.progress().items_processed, 0);
    while let Some(batch) = batches.next() {
        seen.extend(batch.unwrap());
        let progress = batches.progress();
        assert_eq!((progress.items_processed, progress.items_total), (seen.len(), total));
    }
    assert!(batches.progress().is_completed());
    seen
}

#[test]
fn each_iter_is_the_next_epoch_however_the_last_ended() {
    let _watchdog = common::watchdog();
    let loader = ids(builder());
    assert_ne!(order(0), order(1));
    assert_eq!(pass(&loader), order(0));
    assert_eq!(pass(&loader), order(1));
    loader.iter().next().unwrap().unwrap();
    assert_eq!(pass(&loader), order(3));
    drop(loader.iter());
    assert_eq!(pass(&loader), order(5));

    let mut overlapping = loader.iter();
    assert_eq!(pass(&loader), order(7));
    assert_eq!(overlapping.next().unwrap().unwrap(), order(6)[..10]);
    drop(overlapping);
    assert_eq!(pass(&loader), order(8));
}

/// Each device's steps after burn has split `loader`, and the warnings.
fn split(loader: BurnLoader<Vec<u64>>, devices: usize) -> (Vec<usize>, String) {
    let devices = vec![Device::default(); devices];
    let (slices, log) = recorder::traced(|| split_dataloader(Arc::new(loader), &devices));
    (slices.iter().map(|slice| slice.iter().map(Result::unwrap).count()).collect(), log)
}

#[test]
fn devices_get_equal_steps_or_a_warning_that_names_the_setting() {
    let _watchdog = common::watchdog();
    let of = |rows, size| ids(Loader::builder(Vec::from_iter(0..rows)).batch_size(size));
    let (steps, log) = split(of(129, 32), 2);
    assert!(steps == [2, 3] && log.contains("`BurnLoader::devices(2)`"), "{steps:?}: {log}");
    assert!(log.contains("gets 3 steps and the others 2"), "{log}");
    let (steps, log) = split(of(131, 30), 2);
    assert!(steps == [3, 3] && !log.contains("devices"), "{steps:?}: {log}");
    for (rows, size, devices, steps) in [(129, 32, 2, 2), (103, 1, 8, 12), (97, 8, 3, 4)] {
        let (found, log) = split(of(rows, size).devices(devices).starting_epoch(1), devices);
        assert!(found == vec![steps; devices] && !log.contains("devices"), "{found:?}: {log}");
    }
    assert!(of(9, 2).devices(0).iter().next().unwrap().is_err());
}

#[test]
fn slices_share_out_each_epochs_order_and_count_their_own_epochs() {
    let _watchdog = common::watchdog();
    let devices = [(); 3].map(|()| Device::default());
    let slices = split_dataloader(Arc::new(ids(builder())), &devices);
    for epoch in 0..3 {
        let seen: Vec<_> = slices.iter().flat_map(|slice| pass(&**slice)).collect();
        assert_eq!(seen, order(epoch));
    }
    assert_eq!(pass(&*slices[1]), order(3)[34..68]);
    assert_eq!(pass(&*slices[1].slice(4, 9)), order(4)[38..43]);
    assert_eq!(pass(&*slices[2]), order(3)[68..]);
    assert_eq!(pass(&*slices[0].slice(30, 500)), order(3)[30..34]);
    for (start, end) in [(7, 7), (9, 3)] {
        let results: Vec<_> = slices[0].slice(start, end).iter().collect();
        assert!(matches!(results[..], [Err(_)]), "an empty slice gave {results:?}");
    }
}

#[test]
fn nothing_is_loaded_for_a_loader_that_is_never_read() {
    let _watchdog = common::watchdog();
    let others = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&others);
    let counting = builder().try_map(move |id, context| {
        counter.fetch_add(usize::from(context.position() < 50), Ordering::Relaxed);
        Ok(id)
    });
    let whole = ids(counting);
    let [_first, second] = [whole.slice(0, 50), whole.slice(50, 103)];
    assert_eq!(pass(&*second.to_device(&Device::default())), order(0)[50..]);
    assert_eq!(others.load(Ordering::Relaxed), 0);
}

#[test]
fn a_restart_begins_at_the_given_epoch() {
    let _watchdog = common::watchdog();
    let loader = ids(builder()).starting_epoch(4);
    assert_eq!(pass(&*loader.to_device(&Device::default())), order(4));
    assert_eq!(pass(&*loader.slice(10, 30)), order(4)[10..30]);

    let mut plain = builder().build().unwrap();
    let states: Vec<_> = plain.epoch().into_iter().map(|batch| batch.unwrap().state()).collect();
    assert_eq!(pass(&ids(builder().resume(states.last().cloned()))), order(1));
    let error = BurnLoader::new(builder().resume(states[2].clone()), |ids, _, _| ids).unwrap_err();
    assert!(error.to_string().contains("inside an epoch"), "{error}");
}

#[test]
fn batches_are_made_for_the_device_that_the_trainer_names() {
    let loader = BurnLoader::new(builder(), |_, _, device| device.is_autodiff()).unwrap();
    let moved = loader.to_device(&Device::default().autodiff());
    assert!(moved.slice(0, 20).iter().next().unwrap().unwrap());
    assert!(!loader.iter().next().unwrap().unwrap());
}

#[test]
fn a_bad_sample_is_an_error_and_the_next_pass_starts_afresh() {
    let _watchdog = common::watchdog();
    let loader =
        ids(builder().try_map(|id, context| match (context.epoch(), context.position()) {
            (0, 25) => Err("smudged".into()),
            _ => Ok(id),
        }));
    let results: Vec<_> = loader.iter().collect();
    let [Ok(_), Ok(_), Err(error)] = &results[..] else { panic!("{results:?}") };
    assert!(error.to_string().contains("smudged"), "{error}");
    assert_eq!(pass(&loader), order(1));
}

#[test]
fn an_array_becomes_tensor_data_without_a_copy() {
    let array = Array::from_slice(&[1u16, 2, 3, 4, 5, 60_000], &[2, 3]).unwrap();
    let address = array.as_bytes().as_ptr();
    let data = TensorData::from(array);
    assert_eq!(data.as_bytes().as_ptr(), address);
    let tensor = Tensor::<2, Int>::from_data(data, &Device::default());
    assert_eq!(tensor.dims(), [2, 3]);
    assert_eq!((tensor + 1).sum().into_scalar::<i64>(), 60_021);
}

#[test]
fn halves_keep_their_type() {
    use batchline::batch::{bf16, f16};

    let brain = TensorData::from(Array::from_slice(&[bf16::from_f32(1.5)], &[1]).unwrap());
    let half = TensorData::from(Array::from_slice(&[f16::from_f32(1.5)], &[1]).unwrap());
    for data in [brain, half] {
        assert_eq!(data.iter::<f32>().collect::<Vec<_>>(), [1.5]);
    }
}
