//! One list, built by the leader and mapped by all.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::Serialize;

use super::barrier::Cause;
use super::message::{Message, SLOT_BYTES};
use super::operation::Operation;
use super::session::Session;
use super::threads::{spawn_detached, stopped};
use crate::error::catch;
use crate::list::SerializedList;
use crate::sys::clock::Timer;
use crate::sys::ipc::Parcel;
use crate::{BoxError, Error, Result};

/// What the closure of [`Node::share`](super::Node::share) may give: records, as a `Vec` or any
/// other `IntoIterator`, or a finished [`SerializedList`].
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "give a SerializedList, or a Vec or an iterator of records that implement Serialize"
)]
pub trait IntoList: sealed::Sealed {
    /// One record of the list.
    type Record;

    /// The list, built in memory if it is not one already.
    fn into_list(self) -> Result<SerializedList<Self::Record>>;
}

mod sealed {
    pub trait Sealed {}
    impl<I: IntoIterator> Sealed for I {}
    impl<T> Sealed for crate::list::SerializedList<T> {}
}

impl<I: IntoIterator<Item: Serialize>> IntoList for I {
    type Record = I::Item;

    fn into_list(self) -> Result<SerializedList<I::Item>> {
        SerializedList::from_records(self)
    }
}

impl<T> IntoList for SerializedList<T> {
    type Record = T;

    fn into_list(self) -> Result<Self> {
        Ok(self)
    }
}

/// A build with its types erased. The message has the list's bytes, settings and path.
pub(super) type Build = Box<dyn FnOnce() -> Result<Message, BoxError> + Send>;

pub(super) fn erase<L: IntoList, E: Into<BoxError>>(
    build: impl FnOnce() -> Result<L, E> + Send + 'static,
) -> Build {
    Box::new(move || {
        let list = build().map_err(Into::into)?.into_list()?;
        let path = list.path().and_then(Path::to_str).filter(|path| path.len() + 2 <= SLOT_BYTES);
        let inline = [&list.settings(), path.unwrap_or_default().as_bytes()].concat();
        Ok(Message { inline, parcel: Some(Parcel::new(list.descriptor()?, list.path())) })
    })
}

pub(super) fn share<T>(session: &mut Session, build: Build) -> Result<SerializedList<T>> {
    session.check()?;
    let building = (session.member.topology.local_rank() == 0).then(|| start(build));
    // This round finds a wrong call or a missing rank now, rather than after an hour's work.
    session.meet(Operation::Share.call(0))?;
    session.set_timeout(session.member.timeouts.build);
    let built = building.map(|building| finish(session, &building?));
    let Message { inline, parcel } = session.spread(Operation::Share, 0, built)?;
    let (settings, path) = inline.split_first_chunk().ok_or_else(stopped)?;
    let path = str::from_utf8(path).ok().filter(|path| !path.is_empty()).map(Path::new);
    let mapped = parcel.ok_or_else(stopped)?.open();
    Ok(SerializedList::from_mapping(mapped, path)?.with_settings(*settings))
}

/// The build has a thread of its own, so that the leader too can report a death at once.
fn start(build: Build) -> Result<Receiver<Result<Message, BoxError>>> {
    let (done, built) = mpsc::sync_channel(1);
    spawn_detached("batchline-build", move || drop(done.send(catch(build))))?;
    Ok(built)
}

fn finish(session: &Session, built: &Receiver<Result<Message, BoxError>>) -> Result<Message> {
    let mut timer = Timer::start(session.member.timeouts.build.unwrap_or(Duration::MAX));
    loop {
        let wait = timer.next_wait();
        match built.recv_timeout(wait.unwrap_or_default()) {
            Ok(built) => return built.map_err(|cause| Error::wrap("cannot build the list", cause)),
            Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
            Err(RecvTimeoutError::Timeout) if wait.is_none() => {
                return Err(session.member.fail(Cause::Timeout { waiter: 0, late: 0 }));
            }
            Err(RecvTimeoutError::Timeout) => session.check()?,
        }
    }
}
