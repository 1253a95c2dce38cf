//! A sharded list appears whole or not at all.

use batchline::list::ListWriter;

use crate::*;

#[test]
fn uploads_survive_a_faulty_server() {
    let site = Site::new();
    let bucket = site.bucket();
    let proxy = faulty(&bucket.endpoint, &[Fault::Unavailable, Fault::Reset]);
    let (storage, url) = (site.storage(&proxy.url()), format!("{}/a.bl", bucket.url));
    // The first shard goes in parts.
    let written = write(&storage, &url, 0..250, 100_000, 20 * MIB).unwrap();
    let expected = batches(&site.pack("a.bl", 250, 100_000, 20 * MIB));
    assert_eq!(batches(&written), expected);
    assert_eq!(batches(&storage.list(&bucket.url).unwrap()), expected);
    assert_eq!(batches(&storage.list(format!("{}/a-*.bl", bucket.url)).unwrap()), expected);
}

#[test]
fn the_old_list_stays_until_the_new_one_is_whole() {
    let site = Site::new();
    let bucket = site.bucket();
    let storage = site.storage(&bucket.endpoint);
    for folder in [bucket.url.clone(), site.path("").to_string_lossy().into_owned()] {
        let path = format!("{folder}/a.bl");
        // With any shard that is left over, the glob would be refused.
        let first_record =
            || storage.list(format!("{folder}/*.bl")).unwrap().encoded(0).unwrap().to_vec();
        write(&storage, &path, 0..100, 100, 2000).unwrap();
        let mut unfinished =
            ShardWriter::<Bytes>::create(&storage, &path, Codec::Raw, 2000).unwrap();
        (0..100).for_each(|_| unfinished.push_encoded(&[1; 100]).unwrap());
        assert_eq!(batches(&storage.list(&path).unwrap()).concat().len(), 100);
        drop(unfinished);
        assert_eq!(first_record(), record(0, 100));
        for first in [1, 2] {
            write(&storage, &path, first..50, 100, 2000).unwrap();
            assert_eq!(first_record(), record(first, 100));
        }
    }
}

#[test]
fn shards_keep_their_size_and_all_get_the_metadata() {
    let site = Site::new();
    let mut writer =
        ShardWriter::create(&Storage::new(), site.file("a.bl"), Codec::MessagePack, 1000).unwrap();
    writer.set_metadata("early", &1).unwrap();
    (0..500).for_each(|number| writer.push(&format!("record {number}")).unwrap());
    writer.set_metadata("late", &2).unwrap();
    writer.finish().unwrap();
    let shards = files_in(&site.file("")).into_iter().filter(|name| name != "a.bl");
    assert!(shards.map(|name| site.file(&name).metadata().unwrap().len()).all(|size| size <= 1000));
    let list = ShardedList::<String>::open(site.file("a.bl")).unwrap();
    assert_eq!(list.metadata_keys().unwrap(), ["early", "late"]);
    assert!(list.iter().map(Result::unwrap).eq((0..500).map(|number| format!("record {number}"))));
    assert_eq!(
        ShardedList::<()>::open(site.file("a-00003.bl")).unwrap().metadata("early").unwrap(),
        Some(1)
    );
    assert!(write(&Storage::new(), site.file("none.bl"), 0..0, 1, 1).unwrap().is_empty());
}

#[test]
fn an_output_that_is_not_named_like_a_list_is_a_folder() {
    let site = Site::new();
    let server = site.s3();
    let storage = site.storage(&server.url());
    for folder in ["s3://test/a/", "s3://test/b", &site.file("c/d").to_string_lossy()] {
        write(&storage, folder, 0..30, 100, 2000).unwrap();
        assert_eq!(storage.list(folder).unwrap().len(), 30);
    }
    assert!(["a", "b", "c/d"].iter().all(|folder| site.file(folder).join("list.bl").is_file()));
}

#[test]
fn other_lists_are_not_overwritten() {
    let site = Site::new();
    ListWriter::<u8>::create(site.file("a-00002.bl"), Codec::Raw).unwrap().finish().unwrap();
    let refusal = |name: &str| {
        write(&site.storage("http://127.0.0.1:1"), name, 0..100, 100, 1000).unwrap_err()
    };
    assert_says(refusal(&site.file("a.bl").to_string_lossy()), &["a-00002.bl is another list"]);
    assert_eq!(files_in(&site.file("")), ["a-00002.bl"]);
    assert_says(refusal(&site.file("a-00001.bl").to_string_lossy()), &["like `train.bl`"]);
    assert_says(refusal("hf://datasets/a/b/c.bl"), &["only s3://"]);
}
