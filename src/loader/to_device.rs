//! Sending batches to a device.

use super::actors::Transfer;
use super::builder::{Builder, Host};
use super::handle::Loader;
use super::settings::MAX_COUNT;
use crate::device::{Device, Upload, check_device, upload_batch};
use crate::{Collator, Error, Result};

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
        self.with_destination(ToDevice { device, depth: Transfer::DEFAULT_DEPTH }).0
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
        check_device::<D, C::Output>(&mut device)?;
        let host_memory = device.pinned_memory().map(|pinned| pinned.0);
        let mut transfer = Transfer::new(move |payload: C::Output, valid, ticket| {
            upload_batch(&mut device, payload, valid, ticket)
        });
        (transfer.depth, transfer.host_memory) = (depth.min(MAX_COUNT), host_memory);
        builder.start(Some(transfer))
    }
}
