//! Sending batches to a device.

use super::messages::{Handover, Payload};
use super::prefetch_actor::Transfer;
use super::{Builder, Host, Loader};
use crate::batch::Ticket;
use crate::device::{Device, Upload, upload_batch};
use crate::{Collator, Error, Result};

const DEFAULT_DEPTH: usize = 2;

/// Batches go to the device `D`; see [`Builder::prefetch_to`].
#[derive(Debug)]
pub struct ToDevice<D> {
    device: D,
    depth: usize,
}

impl<Item, C> Builder<Item, C> {
    /// Uploads each payload to `device` before the trainer asks for it. The payload must be an
    /// [`Upload`], and its device memory counts against the [`memory_limit`](Self::memory_limit).
    pub fn prefetch_to<D: Device>(self, device: D) -> Builder<Item, C, ToDevice<D>> {
        self.with_destination(ToDevice { device, depth: DEFAULT_DEPTH }).0
    }
}

impl<Item: 'static, C: Collator<Item>, D: Device> Builder<Item, C, ToDevice<D>>
where
    C::Output: Upload<D>,
{
    /// Sets how many of the [`prefetch`](Self::prefetch) batches may wait on the device; 2 by
    /// default.
    pub fn device_prefetch(self, batches: usize) -> Self {
        let (builder, destination) = self.with_destination(Host);
        builder.with_destination(ToDevice { depth: batches, ..destination }).0
    }

    /// Checks the settings and starts loading.
    pub fn build(self) -> Result<Loader<<C::Output as Upload<D>>::Output>> {
        let (builder, ToDevice { mut device, depth }) = self.with_destination(Host);
        if depth == 0 {
            return Err(Error::config("`device_prefetch` must be at least 1"));
        }
        let host_memory = device.pinned_memory().map(|pinned| pinned.0);
        let upload = Box::new(move |payload, valid: &[bool], ticket: &mut Ticket| {
            let deliver = upload_batch(&mut device, typed::<C::Output>(payload)?, valid, ticket)?;
            Ok(erased(deliver))
        });
        builder.build_through(Transfer { depth, host_memory, upload })
    }
}

#[cfg(feature = "burn")]
impl<T: 'static> super::Recipe<T> {
    /// Starts a loader whose prefetch actor passes each payload and its mask through `convert`.
    pub(crate) fn start_converting<U: Send + 'static>(
        &self,
        convert: impl Fn(T, &[bool]) -> U + Send + 'static,
    ) -> Result<Loader<U>> {
        let upload = Box::new(move |payload, valid: &[bool], _: &mut Ticket| {
            let converted = convert(typed(payload)?, valid);
            Ok(erased(|| Ok(converted)))
        });
        self.launch(Some(Transfer { depth: DEFAULT_DEPTH, host_memory: None, upload }))
    }
}

fn typed<T: 'static>(payload: Payload) -> Result<T> {
    Ok(*payload.downcast().map_err(|_| Error::config("wrong payload type"))?)
}

fn erased<T: Send + 'static>(deliver: impl FnOnce() -> Result<T> + Send + 'static) -> Handover {
    Box::new(|| Ok(Box::new(deliver()?) as Payload))
}
