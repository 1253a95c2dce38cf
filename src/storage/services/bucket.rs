//! S3, Google Cloud Storage and Azure, through object_store.

use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::client::{HttpError, HttpErrorKind};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, RetryConfig, RetryError};
use tokio::sync::OnceCell;

use super::providers::{Options, Provider};
use crate::storage::service::{Attempt, Body, Fault, Retry, Service, Version};
use crate::storage::variables::Variables;
use crate::sys::memory::read_exact_at;
use crate::{Bytes, Error, ErrorKind, Result};

const LEAST_PART: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 8;

type Store = Arc<dyn ObjectStore>;

pub(super) struct Bucket {
    provider: &'static Provider,
    name: String,
    endpoint: String,
    options: Options,
    /// Without keys we first come as a stranger, so that a public bucket needs no setting.
    signs: AtomicBool,
    has_identity: OnceCell<bool>,
    /// By whether it signs, and by whether it retries by itself.
    stores: [[OnceLock<Result<Store>>; 2]; 2],
}

impl Bucket {
    pub(super) fn new(provider: &'static Provider, name: &str, variables: &Variables) -> Self {
        let options = provider.options(variables);
        let is_anonymous = options.is_on("skip_signature") || options.is_on("no_sign_request");
        let may_ask = !is_anonymous && provider.may_ask_machine(&options);
        Self {
            provider,
            name: name.to_owned(),
            endpoint: provider.endpoint(&options),
            signs: AtomicBool::new(!is_anonymous && provider.has_keys(&options)),
            has_identity: OnceCell::new_with((!may_ask).then_some(false)),
            stores: Default::default(),
            options,
        }
    }

    fn store(&self, signs: bool, retries: bool) -> Result<Store> {
        let build = || {
            let mut options = self.options.clone();
            options.0.push(("skip_signature".into(), (!signs).to_string()));
            let built = (self.provider.build)(&self.name, &options, retry_config(retries));
            let wrong = |cause| Error::config(format!("{cause}; {}", self.provider.advice));
            Ok(built.map_err(wrong)?.0)
        };
        self.stores[usize::from(signs)][usize::from(retries)].get_or_init(build).clone()
    }

    /// If a stranger is refused, `request` is made again as whoever this machine is.
    async fn send<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        retries: bool,
        request: impl Fn(Store) -> F,
    ) -> Result<object_store::Result<T>> {
        let signs = self.signs.load(Relaxed);
        let outcome = request(self.store(signs, retries)?).await;
        let look = || async {
            match (self.provider.build)(&self.name, &self.options, retry_config(false)) {
                Ok((_, look)) => look.await,
                Err(_) => false,
            }
        };
        let status = outcome.as_ref().err().and_then(status_of);
        let is_refused = status.is_some_and(|status| self.provider.refusals.contains(&status));
        if signs || !is_refused || !*self.has_identity.get_or_init(look).await {
            return Ok(outcome);
        }
        self.signs.store(true, Relaxed);
        Ok(request(self.store(true, retries)?).await)
    }
}

impl Service for Bucket {
    fn get<'a>(
        &'a self,
        key: &'a str,
        range: Range<u64>,
        tag: Option<&'a str>,
    ) -> Attempt<'a, Body> {
        Box::pin(async move {
            let (path, provider) = (&path_of(key)?, self.provider);
            let options = &GetOptions::new().with_range(Some(range)).with_if_match(tag);
            let get = |store: Store| async move { store.get_opts(path, options.clone()).await };
            let answer = match self.send(false, get).await? {
                Err(error) if status_of(&error) == Some(416) => return Ok(Body::empty()),
                answer => answer.map_err(|error| fault_of(&error, provider))?,
            };
            let version = Version { size: answer.meta.size, tag: answer.meta.e_tag.clone() };
            let frames = answer.into_stream().map_ok(Bytes::from_owner);
            Ok(Body { version, frames: frames.map_err(|error| fault_of(&error, provider)).boxed() })
        })
    }

    fn list<'a>(&'a self, key: &'a str) -> Attempt<'a, Vec<(String, u64)>> {
        Box::pin(async move {
            let path = path_of(key)?;
            let list = |store: Store| {
                let found = store.list(Some(&path));
                found.map_ok(|object| (object.location.into(), object.size)).try_collect()
            };
            self.send(true, list).await?.map_err(|error| fault_of(&error, self.provider))
        })
    }

    fn replace<'a>(&'a self, key: &'a str, file: Option<&'a File>) -> Attempt<'a, ()> {
        Box::pin(async move {
            let path = &path_of(key)?;
            let replace = |store: Store| async move {
                match file {
                    Some(file) => upload(&store, path, file).await,
                    None => store.delete(path).await,
                }
            };
            self.send(true, replace).await?.map_err(|error| fault_of(&error, self.provider))
        })
    }

    fn endpoint(&self) -> &str {
        &self.endpoint
    }
}

/// Only object_store can repeat a part of an upload or a page of a listing.
fn retry_config(retries: bool) -> RetryConfig {
    RetryConfig { max_retries: if retries { 4 } else { 0 }, ..RetryConfig::default() }
}

fn path_of(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|cause| Error::config("it is no object's name").with_source(cause))
}

async fn upload(store: &Store, path: &Path, file: &File) -> object_store::Result<()> {
    let unreadable = |cause: std::io::Error| object_store::Error::Generic {
        store: "file",
        source: cause.into(),
    };
    let size = file.metadata().map_err(unreadable)?.len();
    let part = size.div_ceil(MOST_PARTS).max(LEAST_PART);
    let read = |start: u64| {
        let mut bytes = vec![0; part.min(size - start) as usize];
        read_exact_at(file, &mut bytes, start).map(|()| bytes.into()).map_err(unreadable)
    };
    if size <= part {
        return store.put(path, read(0)?).await.map(drop);
    }
    let mut upload = store.put_multipart(path).await?;
    let parts = (0..size).step_by(part as usize).map(|start| Ok(upload.put_part(read(start)?)));
    let mut outcome = stream::iter(parts).try_for_each_concurrent(PARTS_AT_ONCE, |part| part).await;
    if outcome.is_ok() {
        outcome = upload.complete().await.map(drop);
    }
    if outcome.is_err() {
        // Parts are billed until then.
        let _ = upload.abort().await;
    }
    outcome
}

fn cause_of<T: std::error::Error + 'static>(error: &object_store::Error) -> Option<&T> {
    let first: &dyn std::error::Error = error;
    std::iter::successors(Some(first), |error| error.source())
        .find_map(|cause| cause.downcast_ref())
}

fn status_of(error: &object_store::Error) -> Option<u16> {
    Some(cause_of::<RetryError>(error)?.status()?.as_u16())
}

/// object_store's own words hold the URL and the whole answer, where a server may repeat keys.
fn fault_of(error: &object_store::Error, provider: &Provider) -> Fault {
    if let Some(cause) = cause_of::<HttpError>(error) {
        return match cause.kind() {
            HttpErrorKind::InvalidRequest => Error::config(
                "no request can be made: an endpoint such as AWS_ENDPOINT_URL must be like \
 https://HOST:PORT, and keys must have no stray characters",
            )
            .into(),
            kind => Fault::of_connection(cause, kind == HttpErrorKind::Connect),
        };
    }
    let Some(answer) = cause_of::<RetryError>(error) else {
        return Error::new(ErrorKind::Io, error.to_string()).into();
    };
    let element = |name: &str| answer.body()?.split_once(name)?.1.split('<').next();
    match (status_of(error), element("<Code>"), element("<Region>")) {
        (Some(400), _, Some(region)) => {
            Error::config(format!("the bucket is in another region; set AWS_REGION={region}"))
                .into()
        }
        (None | Some(301), ..) | (_, Some("IllegalLocationConstraintException"), _) => {
            Error::config("the bucket is in another region; set AWS_REGION to it").into()
        }
        (Some(status), Some("RequestTimeout"), _) => {
            Fault { retry: Retry::Soon, ..Fault::of_status(status, Some("RequestTimeout"), "") }
        }
        (Some(status), code, _) => Fault::of_status(status, code, provider.advice),
    }
}
