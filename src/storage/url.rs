//! Telling a URL from a path, and showing it without its secrets.

use std::path::Path;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scheme {
    S3,
    Google,
    Azure,
    Hub,
    Web,
}

const SCHEMES: [(&str, Scheme); 8] = [
    ("s3", Scheme::S3),
    ("s3a", Scheme::S3),
    ("gs", Scheme::Google),
    ("gcs", Scheme::Google),
    ("az", Scheme::Azure),
    ("hf", Scheme::Hub),
    ("http", Scheme::Web),
    ("https", Scheme::Web),
];

/// A URL, cut where its bucket, repository or server ends.
pub(super) struct Url<'a> {
    pub(super) scheme: Scheme,
    pub(super) root: &'a str,
    pub(super) key: &'a str,
}

impl<'a> Url<'a> {
    /// `None` for a path.
    pub(super) fn parse(path: &'a Path) -> Result<Option<Self>> {
        let Some((text, name)) = path.to_str().and_then(|text| Some((text, scheme_of(text)?)))
        else {
            return Ok(None);
        };
        let wrong = |why: &str| Error::config(format!("{}: {why}", shown(path)));
        let Some(&(_, scheme)) = SCHEMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
        else {
            return Err(wrong("a URL starts with s3://, gs://, az://, hf://, http:// or https://"));
        };
        let Some(rest) = text[name.len()..].strip_prefix("://") else {
            return Err(wrong(&format!("a URL has two slashes after `{name}:`")));
        };
        if scheme != Scheme::Web && rest.split('/').next().is_some_and(|first| first.contains(':'))
        {
            return Err(wrong("keys and the endpoint go in environment variables, not in the URL"));
        }
        let (parts, form) = match scheme {
            Scheme::Hub => {
                (2 + usize::from(rest.starts_with("datasets/")), "hf://datasets/OWNER/NAME/PATH")
            }
            Scheme::Web => (1, "https://HOST/PATH"),
            _ => (1, "s3://BUCKET/KEY"),
        };
        let mut names = rest.splitn(parts + 1, '/');
        if names.by_ref().take(parts).filter(|name| !name.is_empty()).count() < parts {
            return Err(wrong(&format!("it is not of the form {form}")));
        }
        let key = names.next().unwrap_or_default();
        Ok(Some(Self { scheme, root: text[..text.len() - key.len()].trim_end_matches('/'), key }))
    }
}

/// Two letters or more, since `C://` starts a path on Windows. With one slash, only those that we know.
fn scheme_of(text: &str) -> Option<&str> {
    let (name, rest) = text.split_once(":/")?;
    let is_word = name.len() > 1 && name.chars().all(|c| c.is_ascii_alphanumeric());
    let is_known = SCHEMES.iter().any(|(known, _)| *known == name);
    (is_word && rest.starts_with('/') || is_known).then_some(name)
}

pub(crate) fn is_url(path: &Path) -> bool {
    path.to_str().and_then(scheme_of).is_some()
}

/// A path or a URL for messages. A URL loses its password and its query, however it is mistyped.
pub(crate) fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    let Some(name) = scheme_of(&text) else { return text.into_owned() };
    let rest = text[name.len() + 1..].trim_start_matches('/');
    let start = &text[..text.len() - rest.len()];
    // In a bucket, `?` is also a wildcard.
    let is_query =
        |(_, query): &(&str, &str)| name.to_lowercase().starts_with("ht") || query.contains('=');
    let rest = rest.split_once('?').filter(is_query).map_or(rest, |(before, _)| before);
    let first = rest.split('/').next().unwrap_or_default();
    // A password may hold a slash.
    let has_password = first
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_err() && !port.ends_with(']'));
    let user = first.rfind('@').or_else(|| rest.find('@').filter(|_| has_password));
    format!("{start}{}", &rest[user.map_or(0, |at| at + 1)..])
}
