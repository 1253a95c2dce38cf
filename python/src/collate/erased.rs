//! A collator of any samples, and how the typed ones become one.

use std::sync::Arc;

use batchline::batch::Rows;
use batchline::device::{Cuda, Upload};
use batchline::{BoxError, Collator, Result};

use crate::error::config;
use crate::manner::Manner;
use crate::payload::{IntoPayload, Payload};
use crate::sample::{FromSample, Sample};

type Collate = dyn Fn(&mut Rows<'_, Sample>) -> Result<Payload, BoxError> + Send + Sync;
pub type CheckDevice = fn(&mut Cuda) -> Result<(), BoxError>;

#[derive(Clone)]
pub struct AnyCollator {
    collate: Arc<Collate>,
    checked: Result<()>,
    /// One for each part that works only with a device.
    pub device_checks: Vec<CheckDevice>,
}

impl AnyCollator {
    pub fn new(
        collate: impl Fn(&mut Rows<'_, Sample>) -> Result<Payload, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { collate: Arc::new(collate), checked: Ok(()), device_checks: Vec::new() }
    }

    /// `prepare` makes the collator's item, without the GIL, of what the sample gives.
    pub fn adapted<Given: FromSample, Item: 'static, C: Collator<Item>>(
        collator: C,
        manner: &Manner,
        prepare: fn(Given) -> Result<Item>,
        finish: fn(C::Output) -> Result<Payload>,
    ) -> Self {
        let (checked, turns) = (collator.check(), manner.turns.clone());
        let collate = move |rows: &mut Rows<'_, Sample>| {
            let convert = |sample: Sample| Ok(prepare(sample.into_item(&turns)?)?);
            Ok(finish(rows.convert(convert, |rows| collator.collate(rows))?)?)
        };
        Self { checked, ..Self::new(collate) }
    }

    pub fn on_host<Item: FromSample, C>(collator: C, manner: &Manner) -> Self
    where
        C: Collator<Item, Output: IntoPayload>,
    {
        Self::adapted(collator, manner, Ok, IntoPayload::into_payload)
    }

    /// For a collator that leaves the rest of its work to the GPU.
    pub fn on_device<Item: FromSample, C>(collator: C, manner: &Manner) -> Self
    where
        C: Collator<Item, Output: Upload<Cuda, Output: IntoPayload>>,
    {
        let mut this = Self::adapted(collator, manner, Ok, |batch| Ok(Payload::unfinished(batch)));
        if !manner.has_device {
            this.checked =
                Err(config("a collator that works on the device needs `device=\"cuda\"`"));
        }
        Self { device_checks: vec![C::Output::check_device], ..this }
    }

    /// Takes over the checks of the collators that this one is made of.
    pub fn made_of(self, parts: &[Self]) -> Self {
        Self {
            checked: parts.iter().try_for_each(Self::check),
            device_checks: parts.iter().flat_map(|part| part.device_checks.clone()).collect(),
            ..self
        }
    }
}

impl Collator<Sample> for AnyCollator {
    type Output = Payload;

    fn collate(&self, rows: &mut Rows<'_, Sample>) -> Result<Payload, BoxError> {
        (self.collate)(rows)
    }

    fn check(&self) -> Result<()> {
        self.checked.clone()
    }
}
