//! Servers on loopback for the storage tests, and a proxy that slows and breaks their answers.
//! It uses `std` alone, so that the peer benchmark can build it with plain `rustc`.

#![allow(dead_code, unused_imports, reason = "the tests and the peer benchmark each use a part")]

mod http;
mod proxy;
mod server;

pub use http::{Request, Response, serve_file};
pub use proxy::{Fault, Proxy, Shape};
pub use server::{Server, s3};
