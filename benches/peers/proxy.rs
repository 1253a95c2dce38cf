//! Runs the tests' proxy, and prints its URL. It ends when its standard input does.
//!
//! `proxy UPSTREAM_URL LATENCY_MS CONNECTION_RATE LINK_RATE`, in bytes a second; 0 is no cap.

#[path = "../../tests/storage/rig/mod.rs"]
mod rig;

use std::time::Duration;
use std::{env, io};

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let [upstream, latency, connection, link] = &arguments[..] else {
        panic!("usage: proxy UPSTREAM_URL LATENCY_MS CONNECTION_RATE LINK_RATE");
    };
    let number = |text: &str| text.parse::<u64>().expect("a whole number");
    let cap = |text| Some(number(text)).filter(|&rate| rate > 0);
    let shape = rig::Shape {
        latency: Duration::from_millis(number(latency)),
        connection_rate: cap(connection),
        link_rate: cap(link),
        ..rig::Shape::default()
    };
    let proxy = rig::Proxy::new(upstream, shape);
    println!("{}", proxy.url());
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
