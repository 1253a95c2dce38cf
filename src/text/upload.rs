//! How the text batches go to a device.
