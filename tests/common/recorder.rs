//! Collects what the library traces.

use std::sync::{Arc, Mutex};

use tracing::span::{Attributes, Id, Record};

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<String>>);

impl tracing::field::Visit for Recorder {
    fn record_debug(&mut self, field: &tracing::field::Field, value: &dyn std::fmt::Debug) {
        *self.0.lock().unwrap() += &format!("{field}={value:?}\n");
    }
}

impl tracing::Subscriber for Recorder {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        *self.0.lock().unwrap() += &format!("span {}\n", span.metadata().name());
        span.record(&mut self.clone());
        Id::from_u64(1)
    }

    fn event(&self, event: &tracing::Event<'_>) {
        *self.0.lock().unwrap() += &format!("{} ", event.metadata().level());
        event.record(&mut self.clone());
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// What `run` returns, and a line for each span and field that it and its loaders traced.
pub fn traced<T>(run: impl FnOnce() -> T) -> (T, String) {
    let recorder = Recorder::default();
    // With a single subscriber, tracing lets a thread that has none switch a call site off.
    let _second = tracing::Dispatch::new(Recorder::default());
    let outcome = tracing::subscriber::with_default(recorder.clone(), run);
    (outcome, recorder.0.lock().unwrap().clone())
}
