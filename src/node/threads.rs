//! Starting a node's threads, and awaiting their results.

use std::future::poll_fn;
use std::io;
use std::thread::{self, JoinHandle};

use async_channel::Receiver;

use crate::sys::detach;
use crate::sys::fork::Owner;
use crate::{Error, ErrorKind, Result};

pub(super) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    start(name, |builder| builder.spawn(run))
}

pub(super) fn spawn_detached(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    start(name, |builder| detach::spawn_detached(builder, run))
}

fn start<T>(name: &str, spawn: impl FnOnce(thread::Builder) -> io::Result<T>) -> Result<T> {
    // As much as a main thread has, since a build is the user's code. Only what is used is spent.
    spawn(thread::Builder::new().name(name.to_owned()).stack_size(8 << 20))
        .map_err(|error| Error::io(format!("cannot start the thread {name}"), error))
}

/// What the thread sends. A child that inherits the future gets an error, as it has no such thread.
pub(super) fn awaited<T: Send>(
    owner: &Owner,
    reply: Receiver<Result<T>>,
) -> impl Future<Output = Result<T>> + Send + use<T> {
    let mut reply = owner.bind(Box::pin(async move { reply.recv().await.map_err(|_| stopped())? }));
    poll_fn(move |context| {
        reply.owner().check("Node")?;
        reply.as_mut().poll(context)
    })
}

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Disconnected, "a thread of this Node has stopped")
}
