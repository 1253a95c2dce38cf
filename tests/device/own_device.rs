//! A device and a payload that are built on the public traits alone.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use batchline::batch::Element;
use batchline::device::{Device, Fence, Normalization, Upload, Uploader};
use batchline::{Array, BoxError, ErrorKind};

use crate::conformance::{Backend, Pending, SMALL, builder};

/// Copies slowly, each array on a thread of its own.
#[derive(Default)]
pub struct Threads(Vec<JoinHandle<()>>);

type Copied<T> = (Arc<OnceLock<Vec<T>>>, Vec<usize>);

impl Device for Threads {
    type Array<T: Element> = Copied<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Copied<T>, BoxError> {
        let copy = (Arc::new(OnceLock::new()), array.shape().to_vec());
        let target = Arc::clone(&copy.0);
        self.0.push(thread::spawn(move || {
            thread::sleep(Duration::from_millis(1));
            target.get_or_init(|| array.to_vec());
        }));
        Ok(copy)
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        let copies = std::mem::take(&mut self.0);
        Ok(Fence::new(|| {
            copies.into_iter().try_for_each(JoinHandle::join).map_err(|_| "a copy panicked".into())
        }))
    }
}

impl Backend for Threads {
    type Device = Self;

    fn device(&self) -> Self {
        Self::default()
    }

    fn shape<T: Element>(array: &Copied<T>) -> Vec<usize> {
        array.1.clone()
    }

    fn read<T: Element>(&self, array: &Copied<T>) -> Pending<T> {
        let values = array.0.get().expect("delivered before its copy finished").clone();
        Box::new(|| values)
    }
}

fn run(test: fn(&Threads)) {
    test(&Threads::default());
}

crate::conformance_suite!(run);

#[test]
#[cfg(feature = "image")]
fn ready_made_images() {
    run(crate::ready_made::images);
}

#[test]
#[cfg(feature = "cli")]
fn simulation() {
    crate::simulation::run(&Threads::default(), false);
}

/// Reports each finished batch, and passes through `fault` at every stage.
struct Probe<F> {
    finished: mpsc::Sender<()>,
    fault: F,
}

impl<F: Fn(&str) -> Result<(), BoxError> + Clone + Send + 'static> Device for Probe<F> {
    type Array<T: Element> = ();

    fn upload<T: Element>(&mut self, _: Array<T>) -> Result<(), BoxError> {
        (self.fault)("upload")
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        let _ = self.finished.send(());
        (self.fault)("finish")?;
        let fault = self.fault.clone();
        Ok(Fence::new(move || fault("fence")))
    }
}

#[test]
fn uploads_run_ahead_of_the_trainer_to_the_set_depth() {
    let _watchdog = crate::common::watchdog();
    for depth in [1, 2, 5] {
        let (finished, uploads) = mpsc::channel();
        let trainer = thread::current().id();
        let fault = move |stage: &str| {
            assert_eq!(thread::current().id() == trainer, stage == "fence", "{stage}");
            Ok(())
        };
        let to_probe = builder(400).collate(SMALL).prefetch_to(Probe { finished, fault });
        let mut loader = to_probe.device_prefetch(depth).build().unwrap();
        let mut epoch = loader.epoch().into_iter();
        for batch in epoch.by_ref().take(3) {
            batch.unwrap();
        }
        assert_eq!(uploads.iter().take(3 + depth).count(), 3 + depth);
        assert!(uploads.recv_timeout(Duration::from_millis(50)).is_err(), "deeper than {depth}");
    }
}

#[test]
fn a_failing_or_panicking_device_ends_the_pass_with_its_cause() {
    let _watchdog = crate::common::watchdog();
    for (bad_stage, good_calls) in [("upload", 7), ("finish", 2), ("fence", 2)] {
        for kind in [ErrorKind::Device, ErrorKind::Panic] {
            let calls = Arc::new(AtomicUsize::new(0));
            let fault = move |stage: &str| {
                if stage == bad_stage && calls.fetch_add(1, Ordering::Relaxed) == good_calls {
                    assert!(kind != ErrorKind::Panic, "cable unplugged");
                    return Err("cable unplugged".into());
                }
                Ok(())
            };
            let probe = Probe { finished: mpsc::channel().0, fault };
            let mut loader = builder(40).collate(SMALL).prefetch_to(probe).build().unwrap();
            let results: Vec<_> = loader.epoch().into_iter().collect();
            let [Ok(_), Ok(_), Err(error)] = &results[..] else {
                panic!("{bad_stage}: {} results", results.len())
            };
            assert_eq!(error.kind(), kind, "{error}");
            assert!(error.to_string().contains("cable unplugged"), "{error}");
            assert_eq!(loader.epoch().into_iter().map(Result::unwrap).count(), 10);
        }
    }
}

#[test]
fn a_payload_of_ones_own_keeps_its_host_side_details() {
    struct Named<Ids> {
        ids: Ids,
        names: Vec<String>,
    }

    impl<D: Device> Upload<D> for Named<Array<u64>> {
        type Output = Named<D::Array<u64>>;

        fn upload(self, to: &mut Uploader<'_, D>) -> batchline::Result<Self::Output> {
            Ok(Named { ids: self.ids.upload(to)?, names: self.names })
        }
    }

    let collate = |ids: Vec<u64>| Named {
        ids: Array::from_slice(&ids, &[ids.len()]).unwrap(),
        names: ids.iter().map(u64::to_string).collect(),
    };
    let mut loader = builder(8).collate(collate).prefetch_to(Threads::default()).build().unwrap();
    let batch = loader.epoch().into_iter().next().unwrap().unwrap();
    assert_eq!(batch.ids.0.get().unwrap(), batch.indices());
    assert_eq!(batch.names[3], batch.indices()[3].to_string());
}

#[test]
fn bad_settings_are_errors() {
    let cases: [(&[f32], &[f32]); 5] = [
        (&[], &[]),
        (&[0.5], &[1.0, 1.0]),
        (&[0.5], &[0.0]),
        (&[0.5], &[-1.0]),
        (&[f32::NAN], &[1.0]),
    ];
    for (mean, std) in cases {
        assert_eq!(Normalization::new(mean, std).unwrap_err().kind(), ErrorKind::Config);
    }
    let gray = Normalization::new(&[0.5], &[0.5]).unwrap();
    for axis in [0, 2] {
        let error = gray.apply(Array::from_slice(&[0; 3], &[3, 1]).unwrap(), axis).unwrap_err();
        assert!(error.to_string().contains("does not have 1 channels"), "{error}");
    }
    let no_slots = builder(8).collate(SMALL).prefetch_to(Threads::default()).device_prefetch(0);
    assert_eq!(no_slots.build().unwrap_err().kind(), ErrorKind::Config);
}
