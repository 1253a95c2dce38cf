//! Collects the library's warnings.

use std::sync::mpsc::{self, Sender};

use tracing::span::{Attributes, Id, Record};

struct Warnings(Sender<String>);

impl tracing::Subscriber for Warnings {
    fn enabled(&self, about: &tracing::Metadata<'_>) -> bool {
        *about.level() == tracing::Level::WARN
    }

    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            self.0.send(format!("{value:?}\n")).unwrap();
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// What `run` returns, and the warnings that it gave on this thread.
pub fn traced<T>(run: impl FnOnce() -> T) -> (T, String) {
    let (sender, warnings) = mpsc::channel();
    let outcome = tracing::subscriber::with_default(Warnings(sender), run);
    (outcome, warnings.try_iter().collect())
}
