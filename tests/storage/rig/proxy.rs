//! A proxy that adds latency, caps bandwidth and makes requests fail.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::http::{Connection, Listener, Request, Response, connection};

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// From a request to the first byte of its response, unless the server takes longer.
    pub latency: Duration,
    /// Bytes a second for each connection.
    pub connection_rate: Option<u64>,
    /// Bytes a second, shared fairly by all connections.
    pub link_rate: Option<u64>,
    pub faults: Vec<Fault>,
    /// Every Nth request fails, taking `faults` in turn. With 0, none does.
    pub fail_one_in: u64,
}

/// Only with `CutBody` and `StallBody` does the server see the request. If its response has no
/// body, the client sees `Reset` or `Stall`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// 503.
    Unavailable,
    /// The connection is closed with no answer.
    Reset,
    /// Half the body, and then the connection is closed.
    CutBody,
    /// No answer until the client hangs up.
    Stall,
    /// Half the body, and then nothing until the client hangs up.
    StallBody,
}

impl Fault {
    pub const ALL: [Self; 5] =
        [Self::Unavailable, Self::Reset, Self::CutBody, Self::Stall, Self::StallBody];
}

/// It answers `GET /__counts` itself, uncounted, with `{"requests":N,"bytes":N}`.
pub struct Proxy {
    listener: Listener,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn new(upstream_url: &str, shape: Shape) -> Self {
        let shared = Arc::new(Shared {
            upstream: upstream_url.trim_start_matches("http://").trim_end_matches('/').into(),
            link: shape.link_rate.map(Cap::new),
            shape,
            ..Shared::default()
        });
        let served = shared.clone();
        Self { listener: Listener::new(move |client| served.serve(client)), shared }
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    pub fn requests(&self) -> u64 {
        self.shared.requests.load(SeqCst)
    }

    /// The bytes of response bodies sent to clients.
    pub fn bytes(&self) -> u64 {
        self.shared.bytes.load(SeqCst)
    }

    pub fn faults(&self) -> u64 {
        self.shared.faults.load(SeqCst)
    }
}

const LARGEST_PIECE: u64 = 256 << 10;
/// How long reading and writing a piece may take before the rest counts as idle time.
const SLACK: Duration = Duration::from_millis(3);

#[derive(Default)]
struct Shared {
    upstream: String,
    shape: Shape,
    link: Option<Cap>,
    requests: AtomicU64,
    bytes: AtomicU64,
    faults: AtomicU64,
}

impl Shared {
    fn serve(&self, mut client: Connection) -> io::Result<()> {
        // A piece takes at most 5 ms, so that a slow body flows evenly.
        let rates = [self.shape.connection_rate, self.shape.link_rate].into_iter().flatten();
        let piece = rates.map(|rate| rate.div_ceil(200)).fold(LARGEST_PIECE, u64::min);
        let (mut server, mut buffer) = (None, vec![0; piece as usize]);
        loop {
            let request = Request::read(&mut client)?;
            if request.target == "/__counts" {
                let (requests, bytes) = (self.requests.load(SeqCst), self.bytes.load(SeqCst));
                let counts = format!(r#"{{"requests":{requests},"bytes":{bytes}}}"#);
                Response::new(200).body(counts).write(client.get_mut(), &request)?;
            } else {
                let fault = self.count();
                self.relay(&request, fault, &mut client, &mut server, &mut buffer)?;
                match fault {
                    None | Some(Fault::Unavailable) => {}
                    Some(Fault::Reset | Fault::CutBody) => return Ok(()),
                    Some(_) => return io::copy(&mut client, &mut io::sink()).map(drop),
                }
            }
            if request.is_last() {
                return Ok(());
            }
        }
    }

    /// Counts a request, and gives its fault.
    fn count(&self) -> Option<Fault> {
        let Shape { faults, fail_one_in, .. } = &self.shape;
        let number = self.requests.fetch_add(1, SeqCst) + 1;
        (number.is_multiple_of(*fail_one_in) && !faults.is_empty())
            .then(|| faults[self.faults.fetch_add(1, SeqCst) as usize % faults.len()])
    }

    /// Sends the client as much of the response as `fault` lets through.
    fn relay(
        &self,
        request: &Request,
        fault: Option<Fault>,
        client: &mut Connection,
        server: &mut Option<Connection>,
        buffer: &mut [u8],
    ) -> io::Result<()> {
        let due = Instant::now() + self.shape.latency;
        let (response, unread) = match fault {
            Some(Fault::Reset | Fault::Stall) => return Ok(()),
            Some(Fault::Unavailable) => (Response::new(503), 0),
            _ => self.ask(server, request).unwrap_or((Response::new(502), 0)),
        };
        sleep(due.saturating_duration_since(Instant::now()));
        let mut length = response.body.len() + unread;
        if let Some(Fault::CutBody | Fault::StallBody) = fault {
            if length == 0 {
                return Ok(());
            }
            length /= 2;
        }
        response.write_head(client.get_mut())?;
        match server {
            Some(server) if unread > 0 => self.send(server, length, client.get_mut(), buffer),
            _ => self.send(&response.body[..], length, client.get_mut(), buffer),
        }
    }

    fn ask(
        &self,
        server: &mut Option<Connection>,
        request: &Request,
    ) -> io::Result<(Response, usize)> {
        let exchange = |mut connection: Connection| {
            request.write(connection.get_mut())?;
            Ok((Response::read(&mut connection, request)?, connection))
        };
        // The server may have closed a kept connection.
        let kept: Option<io::Result<_>> = server.take().map(exchange);
        let (answer, connection) = match kept {
            Some(Ok(done)) => done,
            _ => exchange(connection(TcpStream::connect(&self.upstream)?)?)?,
        };
        *server = Some(connection);
        Ok(answer)
    }

    /// Sends each piece when it would have crossed both caps.
    fn send(
        &self,
        mut body: impl Read,
        length: usize,
        client: &mut TcpStream,
        buffer: &mut [u8],
    ) -> io::Result<()> {
        let own = self.shape.connection_rate.map(Cap::new);
        // Time lost to oversleeping is made up. Time lost to a slow client or server is not.
        let (start, mut overslept) = (Instant::now(), Duration::ZERO);
        for sent in (0..length).step_by(buffer.len()) {
            let size = buffer.len().min(length - sent);
            body.read_exact(&mut buffer[..size])?;
            let now = Instant::now();
            let earliest = start.max(now - overslept - SLACK);
            let caps = own.iter().chain(&self.link);
            let due = caps.map(|cap| cap.book(size, earliest)).max().unwrap_or(now);
            if due > now {
                sleep(due - now);
                overslept = due.elapsed();
            } else {
                overslept = overslept.min(now - due);
            }
            // Counted first, so that a client that has the bytes finds them in the count.
            self.bytes.fetch_add(size as u64, SeqCst);
            client.write_all(&buffer[..size])?;
        }
        Ok(())
    }
}

/// Carries one piece at a time. It is fair because no connection books two at once.
struct Cap {
    rate: u64,
    free_at: Mutex<Instant>,
}

impl Cap {
    fn new(rate: u64) -> Self {
        Self { rate, free_at: Mutex::new(Instant::now()) }
    }

    /// When `size` bytes will have passed, if they start no sooner than `earliest`.
    fn book(&self, size: usize, earliest: Instant) -> Instant {
        let mut free_at = self.free_at.lock().unwrap();
        *free_at = earliest.max(*free_at) + Duration::from_secs_f64(size as f64 / self.rate as f64);
        *free_at
    }
}
