//! Pictures that a device renders. A [`Draft`] holds one, and a [`Program`] a batch of them.
//!
//! A device copies a program's bytes and runs its launches, and needs to know nothing more.

#![cfg_attr(not(feature = "cuda"), allow(dead_code))]

mod draft;

mod program;

pub(crate) use draft::{Draft, Reason};
#[cfg(feature = "cuda")]
pub(crate) use program::Launch;
pub(crate) use program::{Mixing, Program};
