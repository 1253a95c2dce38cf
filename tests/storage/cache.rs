//! The cache stays within its size, and nothing that happens to it changes a batch.

use batchline::sampler::Global;

use crate::*;

pub fn size_of(folder: &Path) -> u64 {
    let files = folder.read_dir().into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

#[test]
fn damaged_chunks_are_fetched_again() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 1000, 10_000, 4 * MIB), site.s3());
    let run =
        || epoch(builder(&site.storage(&server.url()).list("s3://test/a.bl").unwrap())).unwrap();
    let expected = run().0;
    assert_eq!(expected, batches(&local));
    let damages: [&dyn Fn(&Path); 5] = [
        &|file| flip_a_bit(file, |len| len / 2),
        &|file| flip_a_bit(file, |_| 1),
        &|file| flip_a_bit(file, |_| 9),
        &|file| std::fs::write(file, vec![0xff; file.metadata().unwrap().len() as usize]).unwrap(),
        &|file| std::fs::write(file, &std::fs::read(file).unwrap()[..20]).unwrap(),
    ];
    for damage in damages {
        files_in(&site.path("cache"))
            .iter()
            .for_each(|name| damage(&site.path("cache").join(name)));
        let (batches, stats) = run();
        assert_eq!(batches, expected);
        assert!(stats.downloaded_bytes() > MIB);
        assert!(run().1.downloaded_bytes() < 4096, "it has been mended");
    }
}

#[test]
fn any_size_is_kept_and_only_our_own_files_go() {
    let site = Site::new();
    let (local, server, cache) =
        (site.pack("a.bl", 2000, 20_000, 16 * MIB), site.s3(), site.path("cache"));
    std::fs::create_dir(&cache).unwrap();
    std::fs::write(cache.join("thesis.blcache"), "mine").unwrap();
    for size in [20 * MIB, 3 * MIB, 0] {
        let list = site.storage(&server.url()).cache(&cache, size).list("s3://test/a.bl").unwrap();
        let (mut loader, mut most) =
            (builder(&list).workers(32).lazy_epochs(true).build().unwrap(), 0);
        for (batch, expected) in loader.epoch().into_iter().zip(batches(&local)) {
            assert_eq!(*batch.unwrap(), expected);
            most = size_of(&cache).max(if size == 20 * MIB { most } else { 0 });
        }
        // A look through the folder can count both a file and the one that takes its place.
        assert!(
            size == 0 || most <= size + 8 * MIB && size_of(&cache) <= size + 100,
            "{most} in {size}"
        );
    }
    assert_eq!(std::fs::read(cache.join("thesis.blcache")).unwrap(), b"mine");
}

#[test]
fn a_cache_far_below_the_working_set_is_only_slow() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 300, 700_000, 64 * MIB), site.s3());
    let list = site
        .storage(&server.url())
        .cache(site.path("cache"), 4 * MIB)
        .list("s3://test/a.bl")
        .unwrap();
    let shuffled =
        |list: Builder<u64>| epoch(list.sampler(Global::train()).batch_size(150)).unwrap();
    let (batches, stats) = shuffled(builder(&list));
    assert_eq!(batches, shuffled(builder(&local)).0);
    assert!(stats.downloaded_bytes() > local.size() * 5 / 4, "the cache was too small");
}

#[test]
fn a_folder_that_cannot_be_written_is_done_without() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 500, 10_000, 2 * MIB), site.s3());
    let storage = site.storage(&server.url()).cache(site.file("a.bl/cache"), 1 << 30);
    let (found, stats) = epoch(builder(&storage.list("s3://test/a.bl").unwrap())).unwrap();
    assert_eq!(found, batches(&local));
    assert!(stats.downloaded_bytes() < 2 * local.size());
}

#[test]
fn a_new_version_is_not_taken_from_the_cache() {
    let site = Site::new();
    let (web, file) = (site.web(), site.file("a.bl"));
    for content in [b"old", b"new"] {
        let mut writer = batchline::list::ListWriter::<Bytes>::create(&file, Codec::Raw).unwrap();
        writer.push_encoded(content).unwrap();
        let _kept_so_that_the_inode_differs = std::fs::File::open(&file);
        writer.finish().unwrap();
        let list = site.storage(&web.url()).list(format!("{}/a.bl", web.url())).unwrap();
        assert_eq!(*list.encoded(0).unwrap(), *content);
    }
}

#[test]
fn records_can_be_read_inside_any_executor() {
    let site = Site::new();
    let (_, server) = (site.pack("a.bl", 500, 1000, 20_000), site.s3());
    let read = || {
        let list =
            site.storage(&server.url()).cache(site.path("none"), 0).list("s3://test/a.bl").unwrap();
        assert!(
            (0..).zip(list.iter_encoded()).all(|(number, it)| *it.unwrap() == record(number, 1000))
        );
    };
    futures::executor::block_on(async { read() });
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { read() });
}
