//! Sharded lists and token files give the same, wherever they are.

use batchline::batch::DType;
use batchline::dataset::{Concat, Subset};
use batchline::list::ListWriter;
use batchline::sampler::{Global, Lanes};
use batchline::text::TokenWindows;
use batchline::{Dataset, ErrorKind, SerializedList};

use crate::*;

#[test]
fn with_a_fifth_of_all_requests_failing_the_batches_are_the_local_ones() {
    let site = Site::new();
    let (local, web, bucket) =
        (site.pack("a.bl", 3000, 10_000, 3 * MIB), site.web(), site.bucket());
    write(
        &site.storage(&bucket.endpoint),
        format!("{}/a.bl", bucket.url),
        0..3000,
        10_000,
        3 * MIB,
    )
    .unwrap();
    for (upstream, workers) in [(web.url(), 32), (bucket.endpoint.clone(), 2)] {
        let proxy = faulty(&upstream, &Fault::ALL);
        let folder = if upstream == web.url() { proxy.url() } else { bucket.url.clone() };
        let remote = site.storage(&proxy.url()).list(format!("{folder}/a.bl")).unwrap();
        assert_eq!(epoch(builder(&remote).workers(workers)).unwrap().0, batches(&local));
        assert!(proxy.faults() >= 5, "each kind of fault has come");
    }
}

#[test]
fn a_manifest_a_folder_braces_and_globs_name_the_same_list() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 2000, 100, 2048), site.s3());
    let last = local.shard_count() - 1;
    assert!(last > 100);
    for root in ["s3://test".to_owned(), site.file("").to_string_lossy().into_owned()] {
        for name in ["a.bl", "", "*.bl", "a-*.bl", &format!("a-{{00000..{last:05}}}.bl")] {
            let before = server.requests().len();
            let list = site.storage(&server.url()).list(format!("{root}/{name}")).unwrap();
            assert!(server.requests().len() - before <= 10, "{name} is opened by its manifest");
            assert_eq!((list.len(), list.fingerprint()), (2000, local.fingerprint()), "{name}");
            assert_eq!(*list.encoded(1999).unwrap(), record(1999, 100));
        }
    }

    std::fs::remove_file(site.file("a.bl")).unwrap();
    let open = |url: &str| site.storage(&server.url()).list(url);
    let list = open("s3://test/*.bl").unwrap();
    assert_eq!(batches(&list), batches(&local));
    list.verify().unwrap();

    // As a `pack` that is killed leaves it.
    std::fs::remove_file(site.file(&format!("a-{last:05}.bl"))).unwrap();
    for url in ["s3://test/*.bl", "s3://test/"] {
        assert_says(open(url).unwrap_err(), &["may not have finished"]);
    }
    assert_eq!(open("s3://test/a-0000{0..3}.bl").unwrap().shard_count(), 4);
}

#[test]
fn more_shards_than_can_be_mapped_are_read_in_any_order() {
    let site = Site::new();
    let list = site.pack("a.bl", 600, 1000, 1);
    assert_eq!(list.shard_count(), 600);
    let mut loader =
        Loader::builder(list).sampler(Global::train()).batch_size(50).workers(8).build().unwrap();
    for batch in loader.epoch() {
        let batch = batch.unwrap();
        assert!(
            batch
                .indices()
                .iter()
                .zip(batch.iter())
                .all(|(&index, it)| **it == record(index, 1000))
        );
    }
}

#[test]
fn stored_lists_are_read_in_place() {
    let (site, fixtures) =
        (Site::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/list/fixtures"));
    let server = Server::web(&fixtures);
    let open = |name| site.storage(&server.url()).list(format!("{}/{name}", server.url())).unwrap();
    for name in ["v1-messagepack.bl", "v1-postcard.bl", "v1-raw.bl"] {
        let (remote, local) =
            (open(name), SerializedList::<()>::open(fixtures.join(name)).unwrap());
        assert_eq!((remote.fingerprint(), remote.codec()), (local.fingerprint(), local.codec()));
        assert!(
            (0..local.len())
                .all(|index| *remote.encoded(index).unwrap() == *local.encoded(index).unwrap())
        );
        assert_eq!(remote.metadata("classes").unwrap(), Some(["cat", "dog"].map(String::from)));
        remote.verify().unwrap();
    }
    for list in [open("sharded.bl"), ShardedList::open(fixtures.join("sharded.bl")).unwrap()] {
        let numbers = list
            .cast::<serde_json::Value>()
            .iter()
            .map(|it| it.unwrap()["n"].as_u64().unwrap())
            .collect::<Vec<_>>();
        assert_eq!(
            (numbers, list.shard_count(), list.fingerprint()),
            (vec![1, 9, 5, 8, 7, 4, 6, 3, 0, 2], 5, Some(0xa75f_1263_aa4d_99d4))
        );
    }
}

/// The file is never to be written again. Its order is the one that sharded lists have by default.
#[test]
fn a_stored_state_resumes_on_stored_shards() {
    let _watchdog = common::watchdog();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/list/fixtures");
    let list = ShardedList::<serde_json::Value>::open(fixtures.join("sharded.bl")).unwrap();
    let builder = || {
        let builder = Loader::builder(list.clone()).topology(Topology::single()).seed(7);
        builder.map(|record, _| record["n"].as_u64().unwrap()).batch_size(2)
    };
    let stored = std::fs::read(fixtures.join("sharded-state.json")).unwrap();
    let (state, rest): (batchline::State, Vec<Vec<u64>>) = serde_json::from_slice(&stored).unwrap();
    assert_eq!(epoch(builder().resume(state)).unwrap().0, rest);
}

#[test]
fn a_run_resumes_from_a_local_copy_on_other_ranks() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 1000, 2000, 300_000), site.s3());
    let remote = site.storage(&server.url()).list("s3://test/a.bl").unwrap();
    let mut loader = builder(&remote).build().unwrap();
    let state = loader.epoch().into_iter().nth(9).unwrap().unwrap().state().clone();
    assert_says(serde_json::to_string(&state).unwrap(), &["lanes(lanes=16"]);

    let of_rank = |rank| {
        let builder = builder(&local).topology(Topology::new(rank, 2).unwrap()).batch_size(16);
        epoch(builder.resume(state.clone())).unwrap().0.concat()
    };
    let in_turn = Vec::from_iter(of_rank(0).into_iter().zip(of_rank(1)).flat_map(<[u64; 2]>::from));
    assert_eq!(in_turn, batches(&local)[10..].concat());
}

#[test]
fn one_file_has_one_order_however_it_is_opened() {
    let site = Site::new();
    let mut writer = ListWriter::<Bytes>::create(site.file("a.bl"), Codec::Raw).unwrap();
    (0..300).for_each(|number| writer.push_encoded(&record(number, 100)).unwrap());
    let (local, server) = (writer.finish().unwrap(), site.web());
    let url = format!("{}/a.bl", server.url());
    assert_eq!(batches(&site.storage(&server.url()).list(&url).unwrap()), batches(&local.into()));
    assert_says(SerializedList::<Bytes>::open(url).unwrap_err(), &["ShardedList"]);
}

#[test]
fn an_image_list_still_infers_the_type_of_a_mapped_list() -> batchline::Result<()> {
    use batchline::vision::ImageList;
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/list/fixtures/v1-raw.bl");
    let of_mapped: fn(SerializedList<u8>) -> batchline::Result<ImageList> = ImageList::new;
    let named = ImageList::new::<()>(SerializedList::open(&path)?)?;
    assert_eq!(named.classes(), of_mapped(SerializedList::open(&path)?)?.classes());
    Ok(())
}

#[test]
fn parts_of_sharded_lists_keep_their_lanes_unless_they_are_scattered() {
    fn order(dataset: impl Dataset<Item = Bytes>) -> String {
        serde_json::to_string(&Loader::builder(dataset).build().unwrap().state()).unwrap()
    }
    let site = Site::new();
    let list = site.pack("a.bl", 500, 100, 8000);
    assert_says(order(Subset::range(list.clone(), 100..400).unwrap()), &["lanes("]);
    assert_says(order(Subset::new(list.clone(), (0..500).step_by(3)).unwrap()), &["lanes("]);
    assert_says(order(Concat::new([list.clone(), list.clone()])), &["lanes("]);
    assert_says(order(Subset::split(list, 0.1, 0).unwrap().0), &["global("]);
}

#[test]
fn shards_that_do_not_belong_together_are_refused() {
    let site = Site::new();
    let list = |name: &str, codec, classes: [&str; 2]| {
        let mut writer = ListWriter::<u8>::create(site.file(name), codec).unwrap();
        writer.set_metadata("classes", &classes).unwrap();
        writer.finish().unwrap();
    };
    let refusal = |name| ShardedList::<u8>::open(site.file(name)).unwrap_err();
    list("train.bl", Codec::MessagePack, ["cat", "dog"]);
    list("test.bl", Codec::MessagePack, ["dog", "cat"]);
    list("raw.bl", Codec::Raw, ["cat", "dog"]);
    assert_says(refusal("{train,test}.bl"), &["test.bl and", "train.bl differ in their `classes`"]);
    assert_says(refusal("{train,raw}.bl"), &["differ in their codec"]);
    assert_says(refusal(""), &["may be different lists"]);
    assert_says(refusal("x*.bl"), &["no file matches"]);

    site.pack("a.bl", 100, 100, 4000);
    assert_says(SerializedList::<Bytes>::open(site.file("a.bl")).unwrap_err(), &["manifest"]);
    std::fs::copy(site.file("a-00000.bl"), site.file("a-00077.bl")).unwrap();
    assert_eq!(refusal("a-*.bl").kind(), ErrorKind::Mismatch);
    std::fs::remove_file(site.file("a-00001.bl")).unwrap();
    assert_says(refusal("a.bl"), &["cannot open", "a-00001.bl"]);
    ListWriter::<u8>::create(site.file("a.bl"), Codec::Raw).unwrap().finish().unwrap();
    assert_says(refusal("a*.bl"), &["left over", "has replaced"]);
}

#[test]
fn token_files_give_the_same_windows_by_url() {
    let site = Site::new();
    for (name, count) in [("a-0.bin", 1_500_000u32), ("a-1.bin", 700_001)] {
        let tokens = (0..count).flat_map(|at| ((at % 50_021) as u16).to_le_bytes());
        std::fs::write(site.file(name), Vec::from_iter(tokens)).unwrap();
    }
    let server = site.s3();
    let proxy = faulty(&server.url(), &Fault::ALL);
    let storage = site.storage(&proxy.url());
    let remote = storage.token_windows(&["s3://test/a-*.bin"], DType::U16, 4096).unwrap();
    let local = TokenWindows::open(&[site.file("a-{0,1}.bin")], DType::U16, 4096).unwrap();
    assert_eq!(remote.fingerprint(), local.fingerprint());
    let windows = |dataset: TokenWindows| {
        let builder = Loader::builder(dataset).sampler(Lanes::new(4, 100)).batch_size(16);
        let mut loader = builder.map(|window, _| window.to_vec().unwrap()).build().unwrap();
        Vec::from_iter(loader.epoch().into_iter().map(|batch| batch.unwrap().to_vec()))
    };
    assert!(windows(remote) == windows(local));

    let index = [&b"MMIDIDX\0\0"[..], &1u64.to_le_bytes(), &[4], &[0; 16]].concat();
    std::fs::write(site.file("a-0.idx"), index).unwrap();
    assert_says(
        storage.token_windows(&["s3://test/a-0.bin"], DType::U16, 8).unwrap_err(),
        &["I32"],
    );
}
