//! As much of HTTP/1.1 as the servers and the proxy need.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

type Headers = Vec<(String, String)>;
pub(super) type Connection = BufReader<TcpStream>;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query, as sent.
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }

    /// Decoded, and without the query.
    pub fn path(&self) -> String {
        decode(self.target.split('?').next().unwrap())
    }

    /// Decoded. A name with no `=` has an empty value.
    pub fn query(&self, name: &str) -> Option<String> {
        let pairs = self.target.split_once('?')?.1.split('&');
        let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Some(decode(&pairs.find(|pair| decode(pair.0) == name)?.1.replace('+', " ")))
    }

    pub(super) fn read(from: &mut Connection) -> io::Result<Self> {
        let ([method, target], headers) = read_head(from)?;
        if find(&headers, "expect").is_some() {
            from.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let mut request = Self { method, target, headers, body: Vec::new() };
        if take_chunked(&mut request.headers) {
            request.body = read_chunks(from)?;
            request.headers.push(("Content-Length".into(), request.body.len().to_string()));
        } else if let Some(length) = content_length(&request.headers) {
            request.body = vec![0; length];
            from.read_exact(&mut request.body)?;
        }
        Ok(request)
    }

    pub(super) fn write(&self, to: &mut TcpStream) -> io::Result<()> {
        write_head(to, format!("{} {} HTTP/1.1", self.method, self.target), &self.headers)?;
        to.write_all(&self.body)
    }

    pub(super) fn is_last(&self) -> bool {
        self.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"))
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    /// Unless `Content-Length` is among them, the body's length is sent.
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Also gives the length of a body that is left to read from `from`. One that came without a
    /// length is in `body`.
    pub(super) fn read(from: &mut Connection, request: &Request) -> io::Result<(Self, usize)> {
        let ([_, status], headers) = read_head(from)?;
        let mut response = Self { headers, ..Self::new(status.parse().map_err(io::Error::other)?) };
        let is_chunked = take_chunked(&mut response.headers);
        match (response.status, content_length(&response.headers)) {
            (100, _) => return Self::read(from, request),
            (status, _) if request.method == "HEAD" || matches!(status, 204 | 304) => {}
            _ if is_chunked => response.body = read_chunks(from)?,
            (_, Some(length)) => return Ok((response, length)),
            (_, None) => _ = from.read_to_end(&mut response.body)?,
        }
        Ok((response, 0))
    }

    pub(super) fn write_head(&self, to: &mut TcpStream) -> io::Result<()> {
        let mut first = format!("HTTP/1.1 {} Status", self.status);
        if content_length(&self.headers).is_none() {
            first += &format!("\r\nContent-Length: {}", self.body.len());
        }
        write_head(to, first, &self.headers)
    }

    pub(super) fn write(&self, to: &mut TcpStream, request: &Request) -> io::Result<()> {
        self.write_head(to)?;
        to.write_all(if request.method == "HEAD" { &[] } else { &self.body })
    }
}

fn find<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    headers.iter().find(|header| header.0.eq_ignore_ascii_case(name)).map(|header| &*header.1)
}

fn content_length(headers: &Headers) -> Option<usize> {
    find(headers, "content-length")?.parse().ok()
}

/// Whether the body comes in chunks. The header goes, since a body is passed on whole.
fn take_chunked(headers: &mut Headers) -> bool {
    headers.extract_if(.., |header| header.0.eq_ignore_ascii_case("transfer-encoding")).count() > 0
}

fn decode(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece.bytes().skip(2))),
            None => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn read_line(from: &mut Connection) -> io::Result<String> {
    from.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}

/// The first two words, and the headers.
fn read_head(from: &mut Connection) -> io::Result<([String; 2], Headers)> {
    let first = read_line(from)?;
    let mut words = first.split(' ');
    let words = [(); 2].map(|()| words.next().unwrap_or_default().to_owned());
    let mut headers = Vec::new();
    while let Some((name, value)) = read_line(from)?.split_once(':') {
        headers.push((name.into(), value.trim().into()));
    }
    Ok((words, headers))
}

fn write_head(to: &mut TcpStream, first: String, headers: &Headers) -> io::Result<()> {
    let lines = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    to.write_all(format!("{first}\r\n{}\r\n", String::from_iter(lines)).as_bytes())
}

fn read_chunks(from: &mut Connection) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let size = u64::from_str_radix(&read_line(from)?, 16).map_err(io::Error::other)?;
        from.take(size).read_to_end(&mut body)?;
        while !read_line(from)?.is_empty() {}
        if size == 0 {
            return Ok(body);
        }
    }
}

/// Answers a GET or a HEAD with `file`, heeding `Range` and `If-Match`.
pub fn serve_file(request: &Request, file: &Path) -> Response {
    let opened = File::open(file).and_then(|file| Ok((file.metadata()?, file)));
    let Some((metadata, file)) = opened.ok().filter(|opened| opened.0.is_file()) else {
        return Response::new(404);
    };
    let (size, tag) = (metadata.len(), etag(&metadata));
    if request.header("if-match").is_some_and(|wanted| wanted != tag && wanted != "*") {
        return Response::new(412);
    }
    let (response, range) = match request.header("range").and_then(|text| range(text, size)) {
        None => (Response::new(200), 0..size),
        Some(range) if range.is_empty() => {
            return Response::new(416).header("Content-Range", format!("bytes */{size}"));
        }
        Some(range) => {
            let text = format!("bytes {}-{}/{size}", range.start, range.end - 1);
            (Response::new(206).header("Content-Range", text), range)
        }
    };
    let response = response
        .header("ETag", tag)
        .header("Last-Modified", Modified::of(&metadata).http())
        .header("Accept-Ranges", "bytes");
    if request.method == "HEAD" {
        return response.header("Content-Length", range.end - range.start);
    }
    let mut body = vec![0; (range.end - range.start) as usize];
    match file.read_exact_at(&mut body, range.start) {
        Ok(()) => response.body(body),
        Err(_) => Response::new(500),
    }
}

fn range(text: &str, size: u64) -> Option<Range<u64>> {
    Some(match text.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => size.saturating_sub(count.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}

pub(super) fn etag(file: &Metadata) -> String {
    format!("\"{:x}-{:x}.{:x}-{:x}\"", file.len(), file.mtime(), file.mtime_nsec(), file.ino())
}

/// A file's time of change, in UTC. Months count from 0.
pub(super) struct Modified {
    year: i64,
    month: usize,
    day: i64,
    weekday: &'static str,
    time: String,
}

impl Modified {
    pub(super) fn of(file: &Metadata) -> Self {
        let (mut days, seconds) = (file.mtime() / 86_400, file.mtime() % 86_400);
        let weekday = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"][days as usize % 7];
        let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        let (mut year, mut month) = (1970, 0);
        loop {
            let february = 28 + i64::from(year % 4 == 0); // Holds until 2100.
            let length = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month];
            if days < length {
                return Self { year, month, day: days + 1, weekday, time };
            }
            (days, year, month) = (days - length, year + i64::from(month == 11), (month + 1) % 12);
        }
    }

    fn http(&self) -> String {
        let Self { year, month, day, weekday, time } = self;
        let month = &"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * month..][..3];
        format!("{weekday}, {day:02} {month} {year} {time} GMT")
    }

    pub(super) fn iso(&self) -> String {
        format!("{}-{:02}-{:02}T{}.000Z", self.year, self.month + 1, self.day, self.time)
    }
}

/// A port on loopback with a thread for each connection. Dropping it closes them all.
pub(super) struct Listener {
    address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

type Open = Arc<Mutex<HashMap<usize, TcpStream>>>;

/// Closes a connection when its thread ends, also by a panic.
struct Closer(Open, usize);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.lock().unwrap().remove(&self.1);
    }
}

impl Listener {
    pub(super) fn new(
        serve: impl Fn(Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, serve) = (Arc::new(AtomicBool::new(false)), Arc::new(serve));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            let open = Open::default();
            let streams = listener.incoming().take_while(|_| !stopped.load(SeqCst));
            for (number, stream) in streams.flatten().enumerate() {
                open.lock().unwrap().insert(number, stream.try_clone().unwrap());
                let (serve, closer) = (serve.clone(), Closer(open.clone(), number));
                thread::spawn(move || {
                    let _closer = closer;
                    serve(connection(stream)?)
                });
            }
            for stream in open.lock().unwrap().values() {
                _ = stream.shutdown(Shutdown::Both);
            }
        });
        Self { address, stop, thread: Some(thread) }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        // Only a connection wakes `accept`.
        if TcpStream::connect(self.address).is_ok() {
            _ = self.thread.take().unwrap().join();
        }
    }
}

pub(super) fn connection(stream: TcpStream) -> io::Result<Connection> {
    stream.set_nodelay(true)?;
    Ok(BufReader::new(stream))
}
