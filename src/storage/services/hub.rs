//! A repository on the Hugging Face hub, at the commit that was first seen.

use std::ops::Range;
use std::path::PathBuf;

use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::web::{Web, broken, header, parse};
use crate::storage::service::{Attempt, Body, Fault, Service};
use crate::storage::variables::Variables;
use crate::{Error, Result};

const ADVICE: &str = "check the name; a private or gated repository needs HF_TOKEN";

pub(super) struct Hub {
    web: Web,
    is_dataset: bool,
    /// `OWNER/NAME`.
    repository: String,
    revision: String,
    commit: OnceCell<String>,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Entry {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
}

impl Hub {
    /// `name` is `[datasets/]OWNER/NAME[@REVISION]`.
    pub(super) fn new(name: &str, variables: &Variables) -> Result<Self> {
        let dataset = name.strip_prefix("datasets/");
        let name = dataset.unwrap_or(name);
        let (repository, revision) = name.split_once('@').unwrap_or((name, "main"));
        let endpoint = variables.get("HF_ENDPOINT").unwrap_or("https://huggingface.co");
        Ok(Self {
            web: Web::new(endpoint, token(variables), ADVICE)?,
            is_dataset: dataset.is_some(),
            repository: repository.to_owned(),
            revision: revision.replace("%2F", "/").replace("~parquet", "refs/convert/parquet"),
            commit: OnceCell::new(),
        })
    }

    /// The repository's URL below `kind`, and then `action`, `revision` and `path`.
    fn url(&self, kind: &str, action: &str, revision: &str, path: &str) -> Url {
        let names = (kind.split('/').chain(self.repository.split('/')).chain([action, revision]))
            .chain(path.split('/'));
        let mut url = self.web.root.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(names.filter(|name| !name.is_empty()));
        }
        url
    }

    fn api(&self, action: &str, revision: &str, path: &str) -> Url {
        self.url(
            if self.is_dataset { "api/datasets" } else { "api/models" },
            action,
            revision,
            path,
        )
    }

    /// An answer of the API, and the URL of its next page.
    async fn ask<T: DeserializeOwned>(&self, url: &Url) -> Result<(T, Option<Url>), Fault> {
        let answer = self.web.send(url, &[]).await?;
        let links = header(&answer, "link").unwrap_or_default().split(',');
        let next = links
            .filter(|link| link.contains("rel=\"next\""))
            .find_map(|link| Some(parse(link.split_once('<')?.1.split_once('>')?.0)));
        let value = serde_json::from_slice(&answer.bytes().await.map_err(broken)?)
            .map_err(|cause| Error::data("the answer is not the hub's").with_source(cause))?;
        Ok((value, next.transpose()?))
    }

    async fn commit(&self) -> Result<&str, Fault> {
        let ask = || async {
            let (Revision { sha }, _) = self.ask(&self.api("revision", &self.revision, "")).await?;
            Ok::<_, Fault>(sha)
        };
        Ok(self.commit.get_or_try_init(ask).await?)
    }
}

impl Service for Hub {
    fn get<'a>(&'a self, key: &'a str, range: Range<u64>, _: Option<&'a str>) -> Attempt<'a, Body> {
        Box::pin(async move {
            let (kind, commit) =
                (if self.is_dataset { "datasets" } else { "" }, self.commit().await?);
            let mut body = self.web.range(self.url(kind, "resolve", commit, key), range).await?;
            body.version.tag = Some(commit.to_owned());
            Ok(body)
        })
    }

    fn list<'a>(&'a self, key: &'a str) -> Attempt<'a, Vec<(String, u64)>> {
        Box::pin(async move {
            let mut first = self.api("tree", self.commit().await?, key);
            first.set_query(Some("recursive=true"));
            let (mut next, mut found) = (Some(first), Vec::new());
            while let Some(url) = next {
                let entries: Vec<Entry>;
                (entries, next) = self.ask(&url).await?;
                let files = entries.into_iter().filter(|entry| entry.r#type == "file");
                found.extend(files.map(|file| (file.path, file.size)));
            }
            Ok(found)
        })
    }

    fn endpoint(&self) -> &str {
        self.web.root.as_str()
    }
}

/// From the environment, or from where `hf auth login` keeps it.
fn token(variables: &Variables) -> Option<String> {
    let path = |name| variables.get(name).map(PathBuf::from);
    let home = || path("HF_HOME").unwrap_or_else(|| variables.cache_home().join("huggingface"));
    let stored = || std::fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home().join("token")));
    let given = variables.get("HF_TOKEN").or(variables.get("HUGGING_FACE_HUB_TOKEN"));
    let token = given.map(String::from).or_else(|| stored().ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}
