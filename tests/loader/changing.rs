//! Data that changes between epochs, and servers that fail for a while.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::dataset::Remote;
use batchline::sampler::Global;
use batchline::{BoxError, Dataset, ErrorKind, Loader};

use crate::common::watchdog;
use crate::recorder::traced;
use crate::support::*;

/// Its samples, and how often one was read or its length asked for.
#[derive(Clone, Default)]
struct Replay(Arc<Mutex<Vec<u64>>>, Counter, Counter);

impl Dataset for Replay {
    type Item = u64;

    fn len(&self) -> u64 {
        let len = self.0.lock().unwrap().len() as u64;
        self.2.bump();
        len
    }

    fn get(&self, index: u64) -> Result<u64, BoxError> {
        self.1.bump();
        Ok(self.0.lock().unwrap()[index as usize])
    }
}

impl Replay {
    fn set(&self, samples: std::ops::Range<u64>) {
        *self.0.lock().unwrap() = samples.collect();
    }
}

#[test]
fn a_lazy_epoch_takes_the_data_as_it_is_when_asked_for() {
    let _watchdog = watchdog();
    let replay = Replay::default();
    let builder = || Loader::builder(replay.clone()).batch_size(4).lazy_epochs(true);
    let (mut loader, mut reads) = (builder().build().unwrap(), 0);
    assert_eq!(loader.steps(), 0);
    assert_mentions(&until_error(&mut loader).1, &["0 samples give no batch"]);
    for samples in [0..10, 100..125, 7..9] {
        replay.set(samples.clone());
        let pass = loader.epoch();
        assert_eq!(pass.remaining(), (samples.end - samples.start).div_ceil(4));
        let mut seen = rows(&Vec::from_iter(pass.into_iter().map(Result::unwrap)));
        seen.sort();
        reads += seen.len() as u64;
        assert!(seen.into_iter().eq(samples));
    }
    let state = loader.state();
    drop(loader);
    assert_eq!(replay.1.get(), reads);

    replay.set(0..20);
    let (mut resumed, text) = traced(|| builder().resume(state.clone()).build().unwrap());
    assert!(text.contains("it had 2 samples and has 20"), "{text}");
    let batches = epoch(&mut resumed);
    assert_eq!((batches.len(), batches[0].epoch()), (5, 4));
    assert_eq!(epoch(&mut builder().resume(batches[1].state()).build().unwrap()), batches[2..]);

    replay.set(0..21);
    for refused in
        [builder().resume(batches[1].state()), builder().lazy_epochs(false).resume(state)]
    {
        assert_eq!(refused.build().unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn without_lazy_epochs_a_changed_length_is_warned_of_once() {
    let _watchdog = watchdog();
    let replay = Replay::default();
    replay.set(0..10);
    let ((), text) = traced(|| {
        let mut loader = Loader::builder(replay.clone()).batch_size(4).build().unwrap();
        assert_eq!(epoch(&mut loader).len(), 3);
        // Once by the builder, and once as each epoch begins.
        replay.2.wait_for(2);
        replay.set(0..30);
        for asked in [3, 4] {
            assert_eq!(epoch(&mut loader).len(), 3);
            replay.2.wait_for(asked);
        }
    });
    assert_eq!(text.matches("has 30 samples now").count(), 1, "{text}");
}

#[test]
fn a_fetch_is_retried_until_its_retries_are_used_up() {
    let _watchdog = watchdog();
    let builder = |retries| {
        let failures = Mutex::new(3);
        let flaky = Remote::new(6, move |indices| {
            let mut left = failures.lock().unwrap();
            let fails = indices == [2, 3] && *left > 0;
            *left -= u32::from(fails);
            async move { if fails { Err("503".into()) } else { Ok(indices) } }
        });
        let builder = Loader::builder(flaky).sampler(Global::eval()).batch_size(2);
        builder.lazy_epochs(true).retry_fetches(retries, Duration::from_millis(1))
    };
    let (batches, text) = traced(|| epoch(&mut builder(3).build().unwrap()));
    assert_eq!((rows(&batches), text.matches("fetch again").count()), (numbers(6), 3));
    let (batches, error) = until_error(&mut builder(2).build().unwrap());
    assert_eq!(batches.len(), 1);
    assert_mentions(&error, &["fetch failed on samples [2, 3]", "after 2 retries", "503"]);
}

#[test]
fn a_dropped_pass_does_not_wait_for_its_retries() {
    let _watchdog = watchdog();
    let asked = Counter::default();
    let counter = asked.clone();
    let failing_once = Remote::new(1, move |indices| {
        counter.bump();
        let fails = counter.get() == 1;
        async move { if fails { Err("503".into()) } else { Ok(indices) } }
    });
    let builder = Loader::builder(failing_once).workers(1).lazy_epochs(true);
    let mut loader = builder.retry_fetches(1, Duration::from_secs(3600)).build().unwrap();
    let pass = loader.epoch();
    asked.wait_for(1);
    drop(pass);
    assert_eq!(epoch(&mut loader).len(), 1);
}
