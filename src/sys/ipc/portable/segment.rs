//! A small piece of shared memory, seen as words that ranks can sleep on.
//!
//! These systems have no futex between processes. A sleeper puts its doorbell's port behind the
//! words instead, and a wake rings all that are there. A ring is kept until heard, so none is lost.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, fence};
use std::time::Duration;

use super::doorbell::Doorbell;
use super::parcel::Parcel;
use super::region::Region;
use crate::sys::ipc::poll::{Event, first_ready};

/// In place of a port. Zero is for a place that no rank has taken.
const AWAKE: u32 = u32::MAX;
/// A system that is short of memory may drop a datagram even on loopback.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// A mapped segment, on which one thread may sleep at a time.
pub(crate) struct Segment {
    region: Arc<Region>,
    words: usize,
    doorbell: Doorbell,
    /// Which of the ports is ours.
    place: usize,
}

impl Segment {
    /// Makes a zeroed segment of `words` words, for each of `ranks` ranks to map once.
    pub(crate) fn create(words: usize, ranks: u32) -> io::Result<Parcel> {
        Parcel::in_region((words + ranks as usize) * size_of::<AtomicU32>(), |_| Ok(()))
    }

    pub(crate) fn map(parcel: &Parcel, words: usize) -> io::Result<Self> {
        let wrong_size = || io::Error::other("the segment has the wrong size");
        let (region, doorbell) =
            (Arc::clone(parcel.region().ok_or_else(wrong_size)?), Doorbell::new()?);
        let take = |port: &AtomicU32| port.compare_exchange(0, AWAKE, SeqCst, SeqCst);
        let place = region.words().iter().skip(words).position(|port| take(port).is_ok());
        Ok(Self { place: place.ok_or_else(wrong_size)?, region, words, doorbell })
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU32] {
        &self.region.words()[..self.words]
    }

    fn ports(&self) -> &[AtomicU32] {
        &self.region.words()[self.words..]
    }

    pub(crate) fn wait(&self, index: usize, expected: u32, timeout: Duration) {
        let port = &self.ports()[self.place];
        // In this order, so that either we see the changed word or the waker sees our port.
        self.doorbell.clear();
        port.store(self.doorbell.port.into(), SeqCst);
        if self.words()[index].load(SeqCst) == expected {
            let _ =
                first_ready(&[Event::readable(&self.doorbell)], Some(timeout.min(LONGEST_SLEEP)));
        }
        port.store(AWAKE, SeqCst);
    }

    pub(crate) fn wake_all(&self, _index: usize) {
        fence(SeqCst);
        for port in self.ports() {
            if let Ok(port @ 1..) = u16::try_from(port.load(SeqCst)) {
                self.doorbell.ring_at(port);
            }
        }
    }
}
