//! Each cloud's variables, and who we say we are.

use crate::rig::{Response, s3};
use crate::*;

#[test]
fn google_and_azure_are_read_with_their_own_variables() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 100, 100, 4000), site.s3());
    let connection =
        format!("AccountName=me;SharedAccessSignature=sig=x;BlobEndpoint={}", server.url());
    let storage = site.storage(&server.url());
    let by_string =
        ["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ENDPOINT"]
            .into_iter()
            .fold(storage.clone(), |storage, name| storage.variable(name, ""))
            .variable("AZURE_STORAGE_CONNECTION_STRING", connection);
    for (storage, url, proof) in [
        (&storage, "gs://test/a.bl", "Bearer test"),
        (&storage, "az://test/a.bl", "SharedKey test:"),
        (&by_string, "az://test/a.bl", "sig=x"),
    ] {
        assert_eq!(batches(&storage.list(url).unwrap()), batches(&local));
        let last = server.requests().pop().unwrap();
        assert_says(format!("{} {:?}", last.target, last.header("authorization")), &[proof]);
    }
}

#[test]
fn without_keys_a_public_bucket_is_read_and_a_private_one_as_the_machine() {
    let site = Site::new();
    site.pack("public.bl", 10, 100, 4000);
    site.pack("private.bl", 10, 100, 4000);
    let files = s3(&site.path("root"));
    let server = Server::new(move |request| {
        let is_role =
            request.header("authorization").is_some_and(|it| it.contains("Credential=role/"));
        if is_role || request.path().contains("public") {
            files(request)
        } else {
            Response::new(403)
        }
    });
    let keys = r#"{"AccessKeyId":"role","SecretAccessKey":"s","Token":"t","Expiration":"2099-01-01T00:00:00Z"}"#;
    let metadata = Server::new(move |request| {
        Response::new(200).body(if request.path().ends_with("/name") { keys } else { "name" })
    });
    let storage = (site.storage(&server.url()).variable("AWS_METADATA_ENDPOINT", metadata.url()))
        .variable("AWS_ACCESS_KEY_ID", "")
        .variable("AWS_SECRET_ACCESS_KEY", "");

    assert_eq!(batches(&storage.list("s3://test/public.bl").unwrap()).concat().len(), 10);
    for name in ["AWS_EC2_METADATA_DISABLED", "AWS_SKIP_SIGNATURE"] {
        let refusal =
            storage.clone().variable(name, "true").list("s3://test/private.bl").unwrap_err();
        assert_says(refusal, &["access is denied"]);
    }
    assert!(metadata.requests().is_empty());
    assert_eq!(batches(&storage.list("s3://test/private.bl").unwrap()).concat().len(), 10);
}
