//! What goes wrong is said soon, by name, and without secrets.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use batchline::ErrorKind;
use batchline::import::Import;

use crate::rig::{Response, serve_file};
use crate::*;

#[test]
fn refusals_name_the_url_and_the_cause_and_are_not_repeated() {
    let site = Site::new();
    let xml = |status, inner: &str| Response::new(status).body(format!("<Error>{inner}</Error>"));
    let echo = "<Code>SignatureDoesNotMatch</Code><AWSAccessKeyId>secret</AWSAccessKeyId>";
    let region = "<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region>";
    let whole = || {
        Response::new(200)
            .header("etag", "\"1\"")
            .header("last-modified", "Tue, 01 Dec 2026 00:00:00 GMT")
    };
    let cases: [(&str, Response, &[&str]); 8] = [
        (
            "s3",
            xml(403, echo),
            &["access is denied", "403 SignatureDoesNotMatch", "AWS_ACCESS_KEY_ID"],
        ),
        ("s3", xml(404, "<Code>NoSuchBucket</Code>"), &["not found", "404 NoSuchBucket"]),
        ("s3", xml(400, region), &["AWS_REGION=eu-west-1"]),
        ("s3", xml(301, "<Code>PermanentRedirect</Code>"), &["another region", "AWS_REGION"]),
        ("s3", whole().body(vec![0; 100_000]), &["range"]),
        ("http", Response::new(403).body("secret"), &["access is denied", "403"]),
        ("http", Response::new(404), &["not found", "404"]),
        ("http", whole().body(vec![0; 100_000]), &["does not serve byte ranges"]),
    ];
    for (scheme, answer, parts) in cases {
        let server = Server::new(move |_| answer.clone());
        let (url, shown) = match scheme {
            "s3" => ("s3://test/a.bl".to_owned(), "s3://test/a.bl".to_owned()),
            _ => (
                server.url().replace("://", "://me:secret@") + "/a.bl?sig=secret",
                server.url() + "/a.bl",
            ),
        };
        let storage = site.storage(&server.url());
        let import = Import::new(&url).storage(storage.clone());
        assert!(!format!("{import:?} {storage:?}").contains("secret"));
        for error in [storage.list(&url).unwrap_err(), import.to_list::<()>().unwrap_err()] {
            assert_says(&error, &[&[&*shown], parts].concat());
            assert!(!format!("{error:?}").contains("secret"), "{error:?}");
        }
        // One each, a listing in case it is a folder, and room for a hedge.
        assert!(server.requests().len() <= 6);
    }
}

#[test]
fn urls_that_cannot_work_are_explained() {
    let site = Site::new();
    let storage = site.storage("http://127.0.0.1:1").retry_for(Duration::from_millis(100));
    for (url, part) in [
        ("ftp://127.0.0.1/a.bl", "s3://, gs://"),
        ("s3:///a.bl", "s3://BUCKET/KEY"),
        ("hf://datasets/name", "OWNER/NAME"),
        ("http://127.0.0.1:1/a.bl", "cannot connect"),
        ("s3://test/a.bl", "cannot connect"),
    ] {
        assert_says(storage.list(url).unwrap_err(), &[url, part]);
    }
    assert_says(
        storage.list("http://127.0.0.1:1/*.bl").unwrap_err(),
        &["cannot be listed", "braces"],
    );
    for (url, part) in [
        ("htp://me:secret@127.0.0.1:1/a.bl?sig=secret", "htp://127.0.0.1:1/a.bl: a URL starts"),
        ("http:/127.0.0.1:1/a.bl?sig=secret", "two slashes"),
        ("s3://key:secret/secret@test/a.bl", "s3://test/a.bl: keys"),
        ("s3://test/a.bl?sig=secret", "s3://test/"),
        ("http://127.0.0.1:1/folder/", "cannot be listed"),
    ] {
        let error = storage.list(url).unwrap_err().to_string();
        assert!(error.contains(part) && !error.contains("secret"), "{error}");
    }
    std::fs::write(site.file("empty.bl"), "").unwrap();
    let (web, s3) = (site.web(), site.s3());
    for url in [format!("{}/empty.bl", web.url()), "s3://test/empty.bl".into()] {
        assert_says(site.storage(&s3.url()).list(&url).unwrap_err(), &[&url, "empty"]);
    }
}

#[test]
fn a_signed_query_reaches_every_shard_and_no_state() {
    let site = Site::new();
    let (local, server) = (site.pack("a b%.bl", 100, 100, 4000), site.web());
    let url = format!("{}/a%20b%25.bl?sig=secret", server.url());
    let list = site.storage(&server.url()).list(url).unwrap();
    assert_eq!(batches(&list), batches(&local));
    assert!(
        server.requests().iter().all(|request| request.query("sig").as_deref() == Some("secret"))
    );
    let loader = builder(&list).build().unwrap();
    assert!(!format!("{list:?} {loader:?} {}", loader.stats()).contains("secret"));
}

#[test]
fn an_object_that_is_replaced_is_an_error_that_names_it() {
    for (scheme, is_pinned) in [("s3", true), ("s3", false), ("http", true), ("http", false)] {
        let site = Site::new();
        site.pack("a.bl", 600, 10_000, 4 * MIB);
        let server = if scheme == "s3" { site.s3() } else { site.web() };
        let folder = if scheme == "s3" { "s3://test".into() } else { server.url() };
        let list = site.storage(&server.url()).list(format!("{folder}/a.bl")).unwrap();
        // Of the same size, and sound in itself.
        let mut other = std::fs::read(site.file("a-00000.bl")).unwrap();
        if is_pinned {
            list.encoded(0).unwrap();
        } else {
            other = std::fs::read(site.file("a-00001.bl")).unwrap();
        }
        common::replace_unseen(&site.file("a-00000.bl"), &other);
        let error = epoch(builder(&list).skip_bad_samples(1000)).unwrap_err();
        assert_says(&error, &[&format!("{folder}/a-00000.bl"), "replaced"]);
    }
}

#[test]
fn a_damaged_record_is_a_bad_sample() {
    let site = Site::new();
    let (_, server) = (site.pack("a.bl", 100, 1000, 30_000), site.s3());
    flip_a_bit(&site.file("a-00001.bl"), |_| 100);
    let remote = site.storage(&server.url()).list("s3://test/a.bl").unwrap();
    for list in [remote, ShardedList::open(site.file("a.bl")).unwrap()] {
        let error = epoch(builder(&list)).unwrap_err();
        assert_says(&error, &["a-00001.bl: record 0", "fails its checksum"]);
        assert_eq!(list.verify().unwrap_err().sample(), error.sample());
        assert_eq!(epoch(builder(&list).skip_bad_samples(1)).unwrap().1.skipped(), 1);
    }
}

#[test]
fn a_server_that_stays_away_ends_the_pass_which_goes_on_once_it_is_back() {
    let site = Site::new();
    let (local, folder, is_down) =
        (site.pack("a.bl", 200, 100, 4000), site.file(""), Arc::new(AtomicBool::new(false)));
    let switch = Arc::clone(&is_down);
    let server = Server::new(move |request| match switch.load(SeqCst) {
        true => Response::new(503),
        false => serve_file(request, &folder.join(&request.path()[1..])),
    });
    let storage = site.storage(&server.url()).retry_for(Duration::from_millis(300));
    let list = storage.list(format!("{}/a.bl", server.url())).unwrap();
    is_down.store(true, SeqCst);
    let error = epoch(builder(&list)).unwrap_err();
    assert_says(&error, &[&server.url(), "gave up after", "503"]);
    assert_eq!(error.kind(), ErrorKind::Disconnected);
    is_down.store(false, SeqCst);
    assert_eq!(batches(&list), batches(&local));
}

#[test]
fn requests_that_come_late_in_an_outage_do_not_wait_it_out_again() {
    let (site, server) = (Site::new(), Server::new(|_| Response::new(503)));
    let storage = site.storage(&server.url()).retry_for(Duration::from_secs(4));
    let requests = [(); 2].map(|()| {
        storage.list(format!("{}/a.bl", server.url())).unwrap_err();
        server.requests().len()
    });
    assert!(requests[0] > 4 && requests[1] - requests[0] <= 2, "{requests:?}");
}

#[test]
fn a_request_that_hangs_is_hedged() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 100, 1000, 30_000), site.s3());
    for fault in [Fault::Stall, Fault::StallBody] {
        let proxy = Proxy::new(
            &server.url(),
            Shape { faults: vec![fault], fail_one_in: 3, ..Shape::default() },
        );
        let list = site.storage(&proxy.url()).list("s3://test/a.bl").unwrap();
        // Less than a connection may be silent for.
        let found = epoch(builder(&list).timeout(Duration::from_secs(18))).unwrap().0;
        assert!(found == batches(&local) && proxy.faults() > 1);
    }
}
