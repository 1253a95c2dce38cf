//! The kinds of server that we speak to.

mod bucket;
mod hub;
mod providers;
mod web;

use super::service::Service;
use super::url::Scheme;
use super::variables::Variables;
use crate::Result;

/// Sends nothing yet.
pub(super) fn connect(scheme: Scheme, root: &str, set: &Variables) -> Result<Box<dyn Service>> {
    let name = root.split_once("://").map_or(root, |(_, name)| name);
    let bucket = |provider| Box::new(bucket::Bucket::new(provider, name, set));
    Ok(match scheme {
        Scheme::S3 => bucket(&providers::AMAZON),
        Scheme::Google => bucket(&providers::GOOGLE),
        Scheme::Azure => bucket(&providers::AZURE),
        Scheme::Hub => Box::new(hub::Hub::new(name, set)?),
        Scheme::Web => Box::new(web::Web::new(root, None, "check the URL and its signature")?),
    })
}
