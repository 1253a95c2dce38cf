//! What a cluster needs of an engine.

use std::time::Duration;

use crate::{BoxError, Bytes, Topology};

/// The most bytes that an engine carries in one operation.
pub(super) const DEFAULT_LIMIT: u64 = 1 << 30;
/// How long a machine that leaves or fails spends on telling the others.
pub(super) const FAREWELL: Duration = Duration::from_secs(1);

/// An engine that carries messages between the machines of a job.
///
/// Only each machine's leader uses its transport, one call at a time; the other ranks drop theirs
/// unused. A method may block, but not past its timeout. After an error it is not called again.
///
/// The ready-made transports leave out of a timeout the time for which the process is suspended.
pub trait Transport: Send + 'static {
    /// Gets in touch with the other machines. It is called once, before anything else.
    fn connect(&mut self, topology: Topology, timeout: Duration) -> Result<(), BoxError> {
        let _ = (topology, timeout);
        Ok(())
    }

    /// Sends this machine's message, and returns every machine's, this one's too, in any order.
    fn all_gather(&mut self, message: &[u8], timeout: Duration) -> Result<Vec<Bytes>, BoxError>;
}
