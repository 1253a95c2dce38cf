//! Sending batches to a device.
