//! What a kind of server can do, and how it fails.

#![cfg_attr(not(feature = "storage"), allow(dead_code))]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;

use crate::{Bytes, Error, ErrorKind};

pub(super) type Attempt<'a, T> = BoxFuture<'a, Result<T, Fault>>;

/// One bucket, repository or web server. Its errors hold no URL, since that may be signed.
pub(super) trait Service: Send + Sync {
    /// One request for `range`, or for as much of it as the object has.
    fn get<'a>(
        &'a self,
        key: &'a str,
        range: Range<u64>,
        tag: Option<&'a str>,
    ) -> Attempt<'a, Body>;

    /// The keys below the folder `key`, at any depth, with their sizes.
    fn list<'a>(&'a self, key: &'a str) -> Attempt<'a, Vec<(String, u64)>>;

    /// Makes `file` the object, whole or not at all; with `None`, deletes it.
    fn replace<'a>(&'a self, _key: &'a str, _file: Option<&'a File>) -> Attempt<'a, ()> {
        Box::pin(async { Err(read_only().into()) })
    }

    /// What tells this service from another that goes by the same URLs.
    fn endpoint(&self) -> &str {
        ""
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Version {
    pub(super) size: u64,
    /// `None` if the server tells none.
    pub(super) tag: Option<String>,
}

pub(super) struct Body {
    pub(super) version: Version,
    pub(super) frames: BoxStream<'static, Result<Bytes, Fault>>,
}

impl Body {
    /// What a refused range stands for: no byte of an empty object can be asked for.
    pub(super) fn empty() -> Self {
        Self { version: Version::default(), frames: Box::pin(futures::stream::empty()) }
    }
}

pub(super) struct Fault {
    pub(super) error: Error,
    pub(super) retry: Retry,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    Never,
    Soon,
    /// Soon, but not for long unless the server has answered before.
    IfKnown,
    /// The server has asked for a pause.
    After(Duration),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, retry: Retry::Never }
    }
}

impl Fault {
    pub(super) fn broken(why: impl Into<String>) -> Self {
        Self { error: Error::new(ErrorKind::Disconnected, why), retry: Retry::Soon }
    }

    /// A failed connection, in the words of its deepest cause, which knows no URL.
    pub(super) fn of_connection(error: &(dyn std::error::Error + 'static), is_new: bool) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last();
        let cause = cause.unwrap_or(error);
        match is_new {
            true => {
                Self { retry: Retry::IfKnown, ..Self::broken(format!("cannot connect: {cause}")) }
            }
            false => Self::broken(format!("the connection broke: {cause}")),
        }
    }

    /// `code` is the server's own word for what is wrong, and `keys` says how to get access.
    pub(super) fn of_status(status: u16, code: Option<&str>, keys: &str) -> Self {
        let is_word = |code: &&str| code.len() < 60 && code.chars().all(char::is_alphanumeric);
        let said =
            code.filter(is_word).map_or(status.to_string(), |code| format!("{status} {code}"));
        let refused = |what, kind, why| Error::io(what, io::Error::new(kind, why)).into();
        match status {
            401 | 403 => refused(
                "access is denied",
                io::ErrorKind::PermissionDenied,
                format!("{said}; {keys}"),
            ),
            404 | 410 => refused("not found", io::ErrorKind::NotFound, said),
            412 => replaced().into(),
            408 | 429 | 500 | 502.. => Self::broken(format!("the server answered {said}")),
            _ => Error::new(ErrorKind::Io, format!("the server answered {said}")).into(),
        }
    }
}

pub(super) fn replaced() -> Error {
    Error::data("the object has been replaced or changed since it was first seen")
}

pub(super) fn read_only() -> Error {
    Error::new(ErrorKind::Unsupported, "only s3://, gs:// and az:// can be written to")
}

/// Whether a file or an object is not there.
pub(crate) fn is_missing(error: &Error) -> bool {
    kind_of_cause(error) == Some(io::ErrorKind::NotFound)
}

pub(crate) fn is_denied(error: &Error) -> bool {
    kind_of_cause(error) == Some(io::ErrorKind::PermissionDenied)
}

fn kind_of_cause(error: &Error) -> Option<io::ErrorKind> {
    Some(std::error::Error::source(error)?.downcast_ref::<io::Error>()?.kind())
}
