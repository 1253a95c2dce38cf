//! A stand-in for the Hugging Face hub, whose files are on another server.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::{Request, Response, serve_file};
use crate::*;

#[derive(Default)]
struct State {
    /// The folder that `main` stands for.
    commit: Mutex<&'static str>,
    /// Signatures from before this one have expired.
    signature: AtomicU64,
    limited_until: Mutex<Option<Instant>>,
    refused: AtomicU64,
}

struct Hub {
    hub: Server,
    files: Server,
    state: Arc<State>,
}

impl Hub {
    fn new(site: &Site) -> Self {
        let (state, root) =
            (Arc::new(State { commit: "one".into(), ..State::default() }), site.file(""));
        let (own, own_root) = (Arc::clone(&state), root.clone());
        let files = Server::new(move |request| {
            match request.query("sig") == Some(own.signature.load(SeqCst).to_string()) {
                true => serve_file(request, &own_root.join(&request.path()[1..])),
                false => Response::new(403),
            }
        });
        let (own, files_url) = (Arc::clone(&state), files.url());
        Self {
            hub: Server::new(move |request| answer(request, &own, &root, &files_url)),
            files,
            state,
        }
    }
}

fn answer(request: &Request, state: &State, root: &Path, files_url: &str) -> Response {
    if state.limited_until.lock().unwrap().is_some_and(|end| Instant::now() < end) {
        state.refused.fetch_add(1, SeqCst);
        return Response::new(429).header("RateLimit", "\"api\";r=0;t=2");
    } else if request.header("authorization") != Some("Bearer hf_secret") {
        return Response::new(401).header("X-Error-Code", "GatedRepo");
    }
    let path = request.path();
    match Vec::from_iter(path.split('/').skip(1))[..] {
        ["api", "datasets", "org", "name", "revision", revision] => {
            let commit = if revision == "main" { *state.commit.lock().unwrap() } else { revision };
            Response::new(200).body(json!({"sha": commit}).to_string())
        }
        ["api", "datasets", "org", "name", "tree", commit, "data"] => {
            let page: usize = request.query("cursor").map_or(0, |page| page.parse().unwrap());
            let names = files_in(&root.join(commit).join("data"));
            let entries = names.iter().skip(2 * page).take(2);
            let entries = entries
                .map(|name| json!({"type": "file", "path": format!("data/{name}"), "size": 1}));
            let answer = Response::new(200).body(serde_json::Value::from_iter(entries).to_string());
            let next = format!(
                "<http://{}{path}?cursor={}>; rel=\"next\"",
                request.header("host").unwrap(),
                page + 1
            );
            if 2 * page + 2 < names.len() { answer.header("Link", next) } else { answer }
        }
        ["datasets", "org", "name", "resolve", commit, "data", name] => {
            let signature = state.signature.load(SeqCst);
            Response::new(302)
                .header("Location", format!("{files_url}/{commit}/data/{name}?sig={signature}"))
        }
        _ => Response::new(404).header("X-Error-Code", "RepoNotFound"),
    }
}

fn commit(site: &Site, name: &str, count: u64) -> ShardedList<Bytes> {
    std::fs::create_dir_all(site.file(name).join("data")).unwrap();
    site.pack(&format!("{name}/data/a.bl"), count, 1000, 30_000)
}

#[test]
fn a_repository_stays_at_its_commit_and_the_token_with_the_hub() {
    let site = Site::new();
    let (one, two, Hub { hub, files, state }) =
        (commit(&site, "one", 200), commit(&site, "two", 90), Hub::new(&site));
    let list = site.storage(&hub.url()).list("hf://datasets/org/name/data/a-*.bl").unwrap();
    *state.commit.lock().unwrap() = "two";
    assert_eq!(batches(&list), batches(&one));
    assert!(files.requests().iter().all(|request| request.header("authorization").is_none()));
    let resolved =
        hub.requests().iter().filter(|request| request.target.contains("resolve")).count();
    assert!(resolved < files.requests().len() * 2 / 3, "redirects are kept");

    let open = |url| batches(&site.storage(&hub.url()).list(url).unwrap());
    assert_eq!(open("hf://datasets/org/name/data/a.bl"), batches(&two));
    assert_eq!(open("hf://datasets/org/name@one/data"), batches(&one));
}

#[test]
fn an_expired_redirect_is_asked_for_again() {
    let site = Site::new();
    std::fs::create_dir_all(site.file("one/data")).unwrap();
    let (_, Hub { hub, files: _files, state }) =
        (site.pack("one/data/a.bl", 40, 100_000, 8 * MIB), Hub::new(&site));
    let list = site.storage(&hub.url()).list("hf://datasets/org/name/data/a.bl").unwrap();
    list.encoded(0).unwrap();
    state.signature.fetch_add(1, SeqCst);
    assert_eq!(*list.encoded(20).unwrap(), record(20, 100_000));
}

#[test]
fn the_rate_limit_is_waited_out() {
    let site = Site::new();
    let (local, Hub { hub, files: _files, state }) = (commit(&site, "one", 20), Hub::new(&site));
    *state.limited_until.lock().unwrap() = Some(Instant::now() + Duration::from_secs(2));
    // Less patience than the pause takes, which does not count against it.
    let storage = site.storage(&hub.url()).retry_for(Duration::from_millis(1500));
    assert_eq!(
        batches(&storage.list("hf://datasets/org/name/data/a.bl").unwrap()),
        batches(&local)
    );
    assert!(state.refused.load(SeqCst) <= 2);
}

#[test]
fn refusals_say_what_the_hub_wants() {
    let site = Site::new();
    let Hub { hub, .. } = Hub::new(&site);
    let storage = site.storage(&hub.url());
    assert_says(
        storage.list("hf://datasets/org/other/a.bl").unwrap_err(),
        &["org/other/a.bl", "RepoNotFound"],
    );
    let stranger = storage.variable("HF_TOKEN", "wrong").list("hf://datasets/org/name/data/a.bl");
    assert_says(stranger.unwrap_err(), &["401 GatedRepo", "HF_TOKEN"]);
}
