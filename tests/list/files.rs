//! Lists as files, large lists, and the memory that building one takes.

use std::fs;
use std::path::Path;

use batchline::list::{Codec, ListWriter};
use batchline::{ErrorKind, SerializedList};

fn write(path: &Path, records: impl IntoIterator<Item = u64>) -> ListWriter<u64> {
    let mut writer = ListWriter::create(path, Codec::Postcard).unwrap();
    records.into_iter().for_each(|record| writer.push(&record).unwrap());
    writer
}

#[test]
fn a_descriptor_opens_the_same_list_without_its_path() {
    let folder = tempfile::tempdir().unwrap();
    let in_file = write(&folder.path().join("a.bl"), 0..9).finish().unwrap();
    drop(folder);
    for list in [in_file, SerializedList::from_records(0..9).unwrap()] {
        let again = SerializedList::<u64>::from_descriptor(list.descriptor().unwrap()).unwrap();
        drop(list);
        assert!(again.iter().map(Result::unwrap).eq(0..9));
    }
}

#[test]
fn a_file_is_replaced_only_by_a_finished_list() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.bl");
    let old = write(&path, [1, 2]).finish().unwrap();
    drop(write(&path, 0..100_000));
    assert_eq!(SerializedList::<u64>::open(&path).unwrap().len(), 2);

    write(&path, 0..100_000).finish().unwrap();
    let new = SerializedList::<u64>::open(&path).unwrap();
    new.verify().unwrap();
    assert!(new.iter().map(Result::unwrap).eq(0..100_000));
    assert_eq!(old.get(1).unwrap(), 2);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn wrong_paths_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let (missing, text) = (folder.path().join("no/such.bl"), folder.path().join("a.txt"));
    fs::write(&text, "hello").unwrap();
    for (path, kind) in
        [(&*missing, ErrorKind::Io), (folder.path(), ErrorKind::Config), (&text, ErrorKind::Data)]
    {
        let error = SerializedList::<u8>::open(path).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
    for path in [&missing, folder.path()] {
        let error = ListWriter::<u8>::create(path, Codec::Raw).unwrap_err();
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn a_link_is_written_through_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real.bl"), folder.path().join("link.bl"));
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    write(&link, [5]).finish().unwrap();
    assert!(link.is_symlink());
    assert_eq!(SerializedList::<u64>::open(&real).unwrap().get(0).unwrap(), 5);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
#[ignore = "writes over 4 GiB"]
fn a_list_over_4_gib_works() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut writer =
        ListWriter::<String>::create(folder.path().join("big.bl"), Codec::Raw).unwrap();
    let filler = vec![b'x'; 64 << 20];
    (0..65).for_each(|_| writer.push_encoded(&filler).unwrap());
    writer.push(&"last".to_owned()).unwrap();
    let list = writer.finish().unwrap();
    assert!(list.size() > 1 << 32);
    assert_eq!(list.get(65).unwrap(), "last");
    list.verify().unwrap();
}

#[cfg(target_os = "linux")]
mod linux {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use batchline::{Dataset, Loader};

    use super::*;

    #[test]
    fn only_a_file_outside_the_page_cache_is_read_ahead() {
        let _guard = crate::common::watchdog();
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = folder.path().join("a.bl");
        assert!(write(&path, 0..1_000_000).finish().unwrap().fetch(&[1, 500_000]).is_none());

        let (file, list) =
            (fs::File::open(&path).unwrap(), SerializedList::<u64>::open(&path).unwrap());
        const TMPFS: i64 = 0x0102_1994;
        if rustix::fs::fstatfs(&file).unwrap().f_type == TMPFS as rustix::fs::FsWord {
            return eprintln!("skipped: the target folder is in memory");
        }
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        assert!(list.fetch(&[1, 500_000]).is_some());
        let mut loader = Loader::builder(list).batch_size(100).build().unwrap();
        for batch in loader.epoch().into_iter().take(20).map(Result::unwrap) {
            assert_eq!(batch.indices(), &batch[..]);
        }
    }

    /// This process's anonymous memory and its lists in memory.
    fn memory_held() -> u64 {
        let is_list = |path: &Path| {
            fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains("batchline-list"))
        };
        let descriptors =
            fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
        let lists = descriptors.filter(|path| is_list(path)).flat_map(fs::metadata);
        // Offsets move from anonymous memory to the list, so the other order could count some twice.
        let lists: u64 = lists.map(|list| list.len()).sum();
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        lists + 1024 * line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    }

    /// Tiny records are the worst case, since the list is then mostly offsets.
    #[test]
    fn building_takes_little_more_memory_than_the_list() {
        // The other tests allocate too, so this one runs again in a process of its own.
        if std::env::var_os("BATCHLINE_ALONE").is_none() {
            let name = std::thread::current().name().unwrap().to_owned();
            let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
            let output =
                alone.args(["--exact", &name]).env("BATCHLINE_ALONE", "1").output().unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            return assert!(report.contains("1 passed"), "{report}");
        }
        let (before, done) = (memory_held(), AtomicBool::new(false));
        let (size, peak) = std::thread::scope(|scope| {
            let samples = std::iter::repeat_with(memory_held).take_while(|_| !done.load(Relaxed));
            let watcher = scope.spawn(|| samples.max().unwrap());
            let list = SerializedList::from_records((0..2_000_000).map(|n| n as u8));
            done.store(true, Relaxed);
            let peak = watcher.join().unwrap();
            (list.unwrap().size(), peak - before)
        });
        assert!(peak > size / 2 && peak < size + size / 5, "{peak} bytes for a list of {size}");
    }
}
