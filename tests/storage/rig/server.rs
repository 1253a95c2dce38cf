//! A server for any handler, and handlers that stand in for a web server and for S3.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use super::http::{Listener, Modified, Request, Response, etag, serve_file};

pub struct Server {
    listener: Listener,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn new(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let log = Arc::new(Mutex::new(Vec::new()));
        let seen = log.clone();
        let listener = Listener::new(move |mut client| {
            loop {
                let mut request = Request::read(&mut client)?;
                let body = std::mem::take(&mut request.body);
                seen.lock().unwrap().push(request.clone());
                request.body = body;
                handler(&request).write(client.get_mut(), &request)?;
                if request.is_last() {
                    return Ok(());
                }
            }
        });
        Self { listener, log }
    }

    /// Serves the files under `root`.
    pub fn web(root: &Path) -> Self {
        let root = root.to_owned();
        Self::new(move |request| match (&*request.method, inside(&root, &request.path())) {
            ("GET" | "HEAD", Some(file)) => serve_file(request, &file),
            ("GET" | "HEAD", None) => Response::new(404),
            _ => Response::new(405),
        })
    }

    /// Serves [`s3`].
    pub fn s3(root: &Path) -> Self {
        Self::new(s3(root))
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Every request so far, without its body.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }
}

fn inside(root: &Path, path: &str) -> Option<PathBuf> {
    path.split('/').all(|part| part != "..").then(|| root.join(path.trim_start_matches('/')))
}

/// Path-style S3 on the files `root/BUCKET/KEY`. A bucket's folder must exist. Signatures are not
/// checked.
pub fn s3(root: &Path) -> impl Fn(&Request) -> Response + Send + Sync + use<> {
    let store = Store { root: root.to_owned(), uploads: Mutex::default() };
    move |request| store.answer(request).unwrap_or_else(|_| error(500, "InternalError"))
}

const PAGE: usize = 100;

struct Store {
    root: PathBuf,
    /// The parts of each unfinished upload, by their numbers.
    uploads: Mutex<HashMap<String, BTreeMap<String, Vec<u8>>>>,
}

impl Store {
    fn answer(&self, request: &Request) -> io::Result<Response> {
        let path = request.path();
        let (bucket, key) = path[1..].split_once('/').unwrap_or((&path[1..], ""));
        let Some(file) = inside(&self.root, &path) else { return Ok(error(400, "InvalidURI")) };
        if !self.root.join(bucket).is_dir() {
            return Ok(error(404, "NoSuchBucket"));
        } else if let Some(id) = request.query("uploadId") {
            return self.upload(request, &id, &file);
        }
        Ok(match (&*request.method, key) {
            ("GET", "") => list(request, &file)?,
            ("POST", "") if request.query("delete").is_some() => {
                let deleted = values(&request.body, "Key").into_iter().map(|key| {
                    _ = inside(&file, &key).map(fs::remove_file);
                    element("Deleted", text("Key", key))
                });
                xml("DeleteResult", String::from_iter(deleted))
            }
            ("GET" | "HEAD", _) => match serve_file(request, &file) {
                Response { status: 404, .. } => error(404, "NoSuchKey"),
                Response { status: 412, .. } => error(412, "PreconditionFailed"),
                Response { status: 416, headers, .. } => {
                    Response { headers, ..error(416, "InvalidRange") }
                }
                response => response,
            },
            ("PUT", _) if request.header("x-amz-copy-source").is_none() => {
                Response::new(200).header("ETag", self.put(&file, &request.body)?)
            }
            ("POST", _) if request.query("uploads").is_some() => {
                let id = unique();
                self.uploads.lock().unwrap().insert(id.clone(), BTreeMap::new());
                xml("InitiateMultipartUploadResult", text("UploadId", id))
            }
            ("DELETE", _) => {
                _ = fs::remove_file(file);
                Response::new(204)
            }
            _ => error(501, "NotImplemented"),
        })
    }

    fn upload(&self, request: &Request, id: &str, file: &Path) -> io::Result<Response> {
        let mut uploads = self.uploads.lock().unwrap();
        let Some(parts) = uploads.get_mut(id) else { return Ok(error(404, "NoSuchUpload")) };
        Ok(match (&*request.method, request.query("partNumber")) {
            ("PUT", Some(number)) => {
                parts.insert(number.clone(), request.body.clone());
                Response::new(200).header("ETag", format!("\"{number}\""))
            }
            // The upload is kept: as on S3, a client that lost this answer may ask again.
            ("POST", _) => {
                let numbers = values(&request.body, "PartNumber");
                let named = numbers.iter().map(|number| Some(&parts.get(number)?[..]));
                let Some(named) = named.collect::<Option<Vec<_>>>() else {
                    return Ok(error(400, "InvalidPart"));
                };
                xml("CompleteMultipartUploadResult", text("ETag", self.put(file, &named.concat())?))
            }
            ("DELETE", _) => {
                uploads.remove(id);
                Response::new(204)
            }
            _ => error(501, "NotImplemented"),
        })
    }

    /// Gives the new ETag. The draft lies outside the buckets, so that no listing shows it.
    fn put(&self, file: &Path, bytes: &[u8]) -> io::Result<String> {
        let draft = self.root.join(format!(".draft-{}", unique()));
        fs::write(&draft, bytes)?;
        let tag = etag(&draft.metadata()?);
        fs::create_dir_all(file.parent().unwrap())?;
        fs::rename(draft, file).map(|()| tag)
    }
}

fn unique() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed).to_string()
}

/// ListObjectsV2. A page's token is its last name.
fn list(request: &Request, bucket: &Path) -> io::Result<Response> {
    let query = |name| request.query(name).unwrap_or_default();
    let (prefix, delimiter) = (query("prefix"), query("delimiter"));
    let after = query("continuation-token").max(query("start-after"));
    // Each name, and whether it is a common prefix.
    let mut names = BTreeSet::new();
    for key in keys(bucket, "")? {
        let Some(rest) = key.strip_prefix(&prefix) else { continue };
        names.insert(match rest.split_once(&delimiter).filter(|_| !delimiter.is_empty()) {
            Some((folder, _)) => (format!("{prefix}{folder}{delimiter}"), true),
            None => (key, false),
        });
    }
    let names = Vec::from_iter(names.into_iter().filter(|name| name.0 > after));
    let mut page = text("IsTruncated", names.len() > PAGE);
    if names.len() > PAGE {
        page += &text("NextContinuationToken", &names[PAGE - 1].0);
    }
    let (folders, files): (Vec<_>, Vec<_>) = names.iter().take(PAGE).partition(|name| name.1);
    for (key, _) in files {
        let file = bucket.join(key).metadata()?;
        let fields = [
            text("Key", key),
            text("Size", file.len()),
            text("LastModified", Modified::of(&file).iso()),
            text("ETag", etag(&file)),
        ];
        page += &element("Contents", fields.concat());
    }
    page.extend(folders.iter().map(|name| element("CommonPrefixes", text("Prefix", &name.0))));
    Ok(xml("ListBucketResult", page))
}

fn keys(folder: &Path, prefix: &str) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let key = format!("{prefix}{}", entry.file_name().display());
        match entry.file_type()?.is_dir() {
            true => found.extend(keys(&entry.path(), &format!("{key}/"))?),
            false => found.push(key),
        }
    }
    Ok(found)
}

const ESCAPES: [(&str, &str); 5] =
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&apos;")];

fn element(name: &str, inner: String) -> String {
    format!("<{name}>{inner}</{name}>")
}

fn text(name: &str, value: impl ToString) -> String {
    element(
        name,
        ESCAPES.iter().fold(value.to_string(), |text, (raw, code)| text.replace(raw, code)),
    )
}

/// The text of each element called `name`.
fn values(xml: &[u8], name: &str) -> Vec<String> {
    let value = |rest: &str| {
        let text = rest.split('<').next().unwrap().to_owned();
        ESCAPES.iter().rfold(text, |text, (raw, code)| text.replace(code, raw))
    };
    String::from_utf8_lossy(xml).split(&format!("<{name}>")).skip(1).map(value).collect()
}

fn xml(name: &str, inner: String) -> Response {
    let body = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}", element(name, inner));
    Response::new(200).header("Content-Type", "application/xml").body(body)
}

fn error(status: u16, code: &str) -> Response {
    Response { status, ..xml("Error", text("Code", code) + &text("Message", code)) }
}
