//! Any web server that serves ranges. object_store's client for these cannot keep a redirect, or
//! tell how long a server wants us to wait.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures::{StreamExt, stream};
use reqwest::{Client, Response, Url, redirect};

use crate::storage::service::{Attempt, Body, Fault, Retry, Service, Version};
use crate::sys::lock::Lock;
use crate::{Bytes, Error, ErrorKind, Result};

const MOST_REDIRECTS: usize = 10;
const KEPT_REDIRECTS: usize = 4096;

pub(super) struct Web {
    client: Client,
    pub(super) root: Url,
    /// It goes to the root's server and to no other.
    token: Option<String>,
    advice: &'static str,
    /// Where a URL last led. Going there at once spares the first server's quota.
    redirects: Mutex<HashMap<Url, Url>>,
}

impl Web {
    pub(super) fn new(root: &str, token: Option<String>, advice: &'static str) -> Result<Self> {
        let client = (Client::builder()
            .user_agent(concat!("batchline/", env!("CARGO_PKG_VERSION"))))
        .redirect(redirect::Policy::none())
        // Over HTTP/2 all ranges would share one connection, and its speed.
        .http1_only()
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate()
        .connect_timeout(Duration::from_secs(5))
        .build()
        .map_err(|cause| Error::config("cannot set up HTTPS").with_source(cause))?;
        Ok(Self { client, root: parse(root)?, token, advice, redirects: Mutex::default() })
    }

    fn redirects(&self) -> MutexGuard<'_, HashMap<Url, Url>> {
        self.redirects.locked()
    }

    /// The answer at the end of any redirects, if it is a success or a refused range.
    pub(super) async fn send(
        &self,
        url: &Url,
        headers: &[(&str, &str)],
    ) -> Result<Response, Fault> {
        let mut url = url.clone();
        for _ in 0..MOST_REDIRECTS {
            let mut request = self.client.get(url.clone());
            for (name, value) in headers {
                request = request.header(*name, *value);
            }
            if let Some(token) = self.token.as_ref().filter(|_| url.origin() == self.root.origin())
            {
                request = request.bearer_auth(token);
            }
            let answer = request.send().await.map_err(broken)?;
            match (answer.status().as_u16(), header(&answer, "location")) {
                (200..300 | 416, _) => return Ok(answer),
                (300..400, Some(target)) => url = url.join(target).map_err(malformed)?,
                (status, _) => {
                    let code = header(&answer, "x-error-code");
                    let fault = Fault::of_status(status, code, self.advice);
                    return Err(Fault { retry: pause(&answer).unwrap_or(fault.retry), ..fault });
                }
            }
        }
        Err(Error::new(ErrorKind::Io, "the server redirects in a circle").into())
    }

    pub(super) async fn range(&self, url: Url, range: Range<u64>) -> Result<Body, Fault> {
        let asked = format!("bytes={}-{}", range.start, range.end - 1);
        let kept = self.redirects().get(&url).cloned();
        let answer = match self.send(kept.as_ref().unwrap_or(&url), &[("range", &asked)]).await {
            // A signed target expires.
            Err(fault)
                if kept.is_some() && matches!(fault.retry, Retry::Never | Retry::IfKnown) =>
            {
                self.redirects().remove(&url);
                return Err(Fault { retry: Retry::Soon, ..fault });
            }
            answer => answer?,
        };
        if (answer.url().origin(), answer.url().path()) != (url.origin(), url.path()) {
            let mut redirects = self.redirects();
            if redirects.len() >= KEPT_REDIRECTS {
                redirects.clear();
            }
            redirects.insert(url, answer.url().clone());
        }
        body_of(answer, range)
    }
}

impl Service for Web {
    fn get<'a>(&'a self, key: &'a str, range: Range<u64>, _: Option<&'a str>) -> Attempt<'a, Body> {
        Box::pin(async move { self.range(parse(&format!("{}{key}", self.root))?, range).await })
    }

    fn list<'a>(&'a self, _: &'a str) -> Attempt<'a, Vec<(String, u64)>> {
        let why = "a web server cannot be listed; name its files with braces, as in {000..127}";
        Box::pin(async move { Err(Error::new(ErrorKind::Unsupported, why).into()) })
    }
}

fn body_of(answer: Response, range: Range<u64>) -> Result<Body, Fault> {
    let ranged_size = || {
        let given = header(&answer, "content-range")?.strip_prefix("bytes ")?;
        let (start, size) = (given.split_once('-')?.0, given.split_once('/')?.1);
        size.parse().ok().filter(|_| start.parse() == Ok(range.start))
    };
    let size = match answer.status().as_u16() {
        416 => return Ok(Body::empty()),
        206 => ranged_size(),
        _ => answer.content_length().filter(|&size| range.start == 0 && size <= range.end),
    };
    let no_ranges =
        "the server does not serve byte ranges; download the file, or use one that does";
    let size = size.ok_or_else(|| Error::new(ErrorKind::Unsupported, no_ranges))?;
    let tag = header(&answer, "etag").or(header(&answer, "last-modified")).map(String::from);
    let frames = stream::try_unfold(answer, |mut answer| async {
        Ok(answer.chunk().await.map_err(broken)?.map(|frame| (Bytes::from_owner(frame), answer)))
    });
    Ok(Body { version: Version { size, tag }, frames: frames.boxed() })
}

/// From the hub's `RateLimit: "resolvers";r=0;t=55`, or from `Retry-After`.
fn pause(answer: &Response) -> Option<Retry> {
    let until_reset = || {
        header(answer, "ratelimit")?.split([';', ',']).find_map(|it| it.trim().strip_prefix("t="))
    };
    let seconds = match answer.status().as_u16() {
        429 => until_reset().or(header(answer, "retry-after")),
        503 => header(answer, "retry-after"),
        _ => None,
    };
    Some(Retry::After(Duration::from_secs(seconds?.parse().ok()?)))
}

pub(super) fn header<'a>(answer: &'a Response, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}

pub(super) fn broken(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    match error.is_builder() {
        true => Error::config("the request cannot be made").with_source(error).into(),
        false => Fault::of_connection(&error, error.is_connect()),
    }
}

pub(super) fn parse(url: &str) -> Result<Url> {
    Url::parse(url).map_err(malformed)
}

fn malformed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::config("the URL is malformed").with_source(cause)
}
