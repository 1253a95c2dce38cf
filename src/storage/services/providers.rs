//! How each cloud is set up from its environment variables.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use crate::storage::variables::Variables;

/// A client, and a look for its credentials.
type Built = object_store::Result<(Arc<dyn ObjectStore>, BoxFuture<'static, bool>)>;

pub(super) struct Provider {
    prefix: &'static str,
    /// Variables of the cloud's own tools, and the names by which object_store knows them.
    aliases: &'static [(&'static str, &'static str)],
    /// The ends of the names of variables that say who we are, and where the server is.
    keys: &'static [&'static str],
    endpoints: &'static [&'static str],
    /// What a private bucket answers a stranger.
    pub(super) refusals: &'static [u16],
    pub(super) advice: &'static str,
    pub(super) build: fn(&str, &Options, RetryConfig) -> Built,
}

/// A provider's variables, with their names in lower case.
#[derive(Clone)]
pub(super) struct Options(pub(super) Vec<(String, String)>);

macro_rules! build {
    ($builder:ident, $with_bucket:ident) => {
        |bucket, options, retry| {
            // Reads are timed by their progress instead.
            let client = ClientOptions::new().with_timeout(Duration::from_secs(600));
            let builder = $builder::new().with_client_options(client.with_allow_http(true));
            let known =
                options.0.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
            let builder =
                known.fold(builder, |builder, (key, value)| builder.with_config(key, value));
            let store = builder.$with_bucket(bucket).with_retry(retry).build()?;
            let credentials = Arc::clone(store.credentials());
            Ok((
                Arc::new(store),
                Box::pin(async move { credentials.get_credential().await.is_ok() }),
            ))
        }
    };
}

pub(super) const AMAZON: Provider = Provider {
    prefix: "AWS_",
    aliases: &[("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT")],
    keys: &["access_key_id", "secret_access_key", "token_file", "credentials_relative_uri"],
    endpoints: &["aws_endpoint", "endpoint_url", "endpoint_url_s3"],
    refusals: &[401, 403],
    advice: "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (profiles are not read; `aws \
             configure export-credentials --format env` prints a profile's keys)",
    build: build!(AmazonS3Builder, with_bucket_name),
};

pub(super) const GOOGLE: Provider = Provider {
    prefix: "GOOGLE_",
    aliases: &[("STORAGE_EMULATOR_HOST", "GOOGLE_BASE_URL")],
    keys: &["service_account", "account_path", "account_key", "credentials", "bearer_token"],
    endpoints: &["base_url"],
    refusals: &[401, 403],
    advice: "check GOOGLE_APPLICATION_CREDENTIALS",
    build: build!(GoogleCloudStorageBuilder, with_bucket_name),
};

pub(super) const AZURE: Provider = Provider {
    prefix: "AZURE_",
    aliases: &[
        ("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"),
        ("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"),
        // The parts of a connection string.
        ("AccountName", "AZURE_STORAGE_ACCOUNT_NAME"),
        ("AccountKey", "AZURE_STORAGE_ACCOUNT_KEY"),
        ("SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN"),
        ("BlobEndpoint", "AZURE_STORAGE_ENDPOINT"),
    ],
    keys: &[
        "account_key",
        "access_key",
        "sas_key",
        "sas_token",
        "storage_token",
        "client_secret",
        "token_file",
        "azure_cli",
        "use_emulator",
    ],
    endpoints: &["storage_endpoint", "azure_endpoint"],
    refusals: &[401, 403, 404, 409],
    advice: "check AZURE_STORAGE_ACCOUNT, and AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN",
    build: build!(MicrosoftAzureBuilder, with_container_name),
};

impl Provider {
    pub(super) fn options(&self, variables: &Variables) -> Options {
        let connection = variables.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
        let all = (connection.split(';').filter_map(|part| part.split_once('=')))
            .chain(variables.0.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let own = all.filter_map(|(name, value)| {
            let name =
                self.aliases.iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1);
            (name.starts_with(self.prefix) && !value.is_empty())
                .then(|| (name.to_lowercase(), value.to_owned()))
        });
        Options(own.collect())
    }

    pub(super) fn has_keys(&self, options: &Options) -> bool {
        options.find(self.keys).is_some()
    }

    pub(super) fn endpoint(&self, options: &Options) -> String {
        let parts = [options.find(self.endpoints), options.find(&["account_name"])];
        parts.map(Option::unwrap_or_default).concat()
    }

    /// The machine's own identity means nothing to a server outside its cloud.
    pub(super) fn may_ask_machine(&self, options: &Options) -> bool {
        !options.is_on("metadata_disabled")
            && (options.find(self.endpoints).is_none()
                || options.find(&["metadata_endpoint"]).is_some())
    }
}

impl Options {
    fn find(&self, ends: &[&str]) -> Option<&str> {
        let found = self.0.iter().rfind(|(name, _)| ends.iter().any(|end| name.ends_with(end)));
        found.map(|(_, value)| value.as_str())
    }

    pub(super) fn is_on(&self, end: &str) -> bool {
        self.find(&[end]).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }
}
