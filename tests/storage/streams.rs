//! Shards by URL.

use batchline::Shards;
use batchline::import::Import;

use crate::*;

#[derive(serde::Deserialize)]
struct Line {
    text: String,
}

/// Four shards of about 3 MiB.
fn write_shards(site: &Site) {
    for shard in 0..4 {
        let line = |number| format!("{shard}-{number}-{}\n", "x".repeat(1000));
        std::fs::write(site.file(&format!("{shard}.txt")), String::from_iter((0..3000).map(line)))
            .unwrap();
    }
}

fn lines(pattern: impl Into<PathBuf>, storage: Storage) -> Builder<u64> {
    let shards = Shards::<Line>::new(Import::new(pattern).storage(storage)).unwrap();
    let builder = Loader::from_shards(shards).topology(Topology::single()).batch_size(100);
    builder.shuffle_window(200).map(|line, _| twox_hash::XxHash3_64::oneshot(line.text.as_bytes()))
}

#[test]
fn broken_connections_go_on_from_their_offsets() {
    let site = Site::new();
    write_shards(&site);
    let wanted = epoch(lines(site.file("*.txt"), Storage::new())).unwrap().0;
    let server = site.web();
    let shape =
        Shape { faults: vec![Fault::CutBody, Fault::Reset], fail_one_in: 2, ..Shape::default() };
    let proxy = Proxy::new(&server.url(), shape);
    let url = format!("{}/{{0..3}}.txt", proxy.url());
    let (found, stats) = epoch(lines(url, site.storage(&proxy.url()))).unwrap();
    assert!(found == wanted && proxy.faults() > 0);
    let size = 4 * site.file("0.txt").metadata().unwrap().len();
    assert!((size..size + size / 10).contains(&stats.downloaded_bytes()), "{stats}");
}

#[test]
fn a_local_run_resumes_by_url_and_a_rank_downloads_only_its_lanes() {
    let site = Site::new();
    write_shards(&site);
    let of_rank = |builder: Builder<u64>| {
        builder.topology(Topology::new(1, 4).unwrap()).lazy_epochs(true).steps_per_epoch(10)
    };
    let mut local = of_rank(lines(site.file("*.txt"), Storage::new())).build().unwrap();
    let whole = Vec::from_iter(local.epoch().into_iter().map(Result::unwrap));
    let server = site.s3();
    let remote = of_rank(lines("s3://test/*.txt", site.storage(&server.url())));
    let (rest, stats) = epoch(remote.resume(whole[3].state())).unwrap();
    assert_eq!(rest, Vec::from_iter(whole[4..].iter().map(|batch| batch.to_vec())));
    assert!(stats.downloaded_bytes() < 4 * MIB, "{stats}");
}

#[test]
fn an_outage_is_no_bad_shard() {
    let site = Site::new();
    write_shards(&site);
    let server = site.web();
    let storage = site.storage(&server.url()).retry_for(std::time::Duration::from_millis(50));
    let builder = lines(format!("{}/{{0..3}}.txt", server.url()), storage).skip_bad_samples(100);
    drop(server);
    let error = epoch(builder).unwrap_err();
    assert_eq!(error.kind(), batchline::ErrorKind::Disconnected);
    assert_says(error, &[".txt"]);
}

#[test]
fn a_corpus_is_written_to_a_bucket_and_mixed_from_there() {
    use batchline::text::{CorpusWriter, Tokens};
    use batchline::{Dataset, Mix};

    let site = Site::new();
    let server = site.s3();
    let storage = site.storage(&server.url());
    let mut writer = CorpusWriter::create(&storage, "s3://test/web", 50_000).unwrap();
    (0..3000).for_each(|number| writer.push(&vec![number; 1 + number as usize % 900]).unwrap());
    let remote = writer.finish().unwrap();
    let local = storage.corpus(&[site.file("web")]).unwrap();
    assert_eq!(
        (remote.get(777).unwrap(), remote.fingerprint()),
        (vec![777; 778], local.fingerprint())
    );

    let batches = |corpus: &batchline::text::Corpus| {
        let mix = Mix::new().source("web", corpus.windows(512), 1.0);
        let builder =
            Loader::builder(mix).topology(Topology::new(1, 2).unwrap()).lanes(2).batch_size(8);
        let mut loader = builder.collate(Tokens::<u32>::new().segments(true)).build().unwrap();
        let batches = loader.epoch().into_iter().take(20).map(|batch| batch.unwrap().into_data());
        (Vec::from_iter(batches), loader.stats().downloaded_bytes())
    };
    let ((found, downloaded), (wanted, _)) =
        (batches(&storage.corpus(&["s3://test/*"]).unwrap()), batches(&local));
    assert!(found == wanted && downloaded > 0);
    let documents = Loader::builder(remote)
        .topology(Topology::single())
        .batch_size(100)
        .map(|it, _| it.len() as u64);
    assert_eq!(epoch(documents).unwrap().0.concat().iter().sum::<u64>(), local.token_count());
}
