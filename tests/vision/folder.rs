//! Folders as people really keep them.

use std::path::Path;

use batchline::vision::ImageFolder;
use batchline::{Dataset, ErrorKind, Node};
use tempfile::TempDir;

use crate::support::*;

/// Each file holds its own name.
fn folder_of(names: &[&str]) -> TempDir {
    let root = TempDir::new().unwrap();
    names.iter().for_each(|name| write_file(root.path(), name, name.as_bytes()));
    root
}

fn contents(folder: &ImageFolder) -> Vec<(String, Option<i64>)> {
    let samples = (0..folder.len()).map(|index| folder.get(index).unwrap());
    samples
        .map(|s| (String::from_utf8(s.encoded().unwrap().to_vec()).unwrap(), s.label()))
        .collect()
}

fn labelled(expected: &[(&str, i64)]) -> Vec<(String, Option<i64>)> {
    expected.iter().map(|&(name, label)| (name.to_owned(), Some(label))).collect()
}

#[test]
fn sorted_folders_are_classes_and_strays_are_counted() {
    let images = [("ant/1.JPEG", 0), ("ant/deep/er/2.Png", 0), ("bee/a.webp", 1), ("cow/z.gif", 2)];
    let strays =
        [".DS_Store", "ant/._1.JPEG", "bee/Thumbs.db", "__MACOSX/ant/1.jpg", ".git/x.png", "a.txt"];
    let names: Vec<_> = images.iter().rev().map(|image| image.0).chain(strays).collect();
    let root = folder_of(&names);
    let folder = ImageFolder::open(root.path()).unwrap();
    assert_eq!(folder.classes(), ["ant", "bee", "cow"]);
    assert_eq!(contents(&folder), labelled(&images));
    assert_eq!(folder.passed_over(), 6);
    assert!(folder.get(4).is_err());
}

#[test]
fn images_outside_class_folders_have_no_label() {
    let flat = folder_of(&["b.jpg", "a.bmp", "notes/readme.txt"]);
    let folder = ImageFolder::open(flat.path()).unwrap();
    assert_eq!(contents(&folder), [("a.bmp".into(), None), ("b.jpg".into(), None)]);
    assert!(folder.classes().is_empty());
    let mixed = folder_of(&["cat/1.jpg", "sheet.png"]);
    let expected = [("cat/1.jpg".into(), Some(0)), ("sheet.png".into(), None)];
    assert_eq!(contents(&ImageFolder::open(mixed.path()).unwrap()), expected);
}

#[test]
fn a_missing_or_imageless_folder_is_named() {
    let root = folder_of(&["cat/1.heic"]);
    let error = ImageFolder::open(root.path()).unwrap_err().to_string();
    assert!(error.contains("no images in") && error.contains("passed over: 1"), "{error}");
    let error = ImageFolder::open(root.path().join("trian")).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("trian"), "{error}");
}

#[test]
fn a_validation_set_takes_the_training_sets_numbers() {
    let root = folder_of(&["bee/1.jpg", "dog/1.jpg", "logs/run.txt"]);
    let own = ImageFolder::open(root.path()).unwrap();
    let folder = own.clone().with_classes(&["dog", "ant", "bee"]).unwrap();
    assert_eq!(contents(&folder), labelled(&[("bee/1.jpg", 2), ("dog/1.jpg", 0)]));
    assert_eq!(folder.classes(), ["dog", "ant", "bee"]);
    assert_ne!(folder.fingerprint(), own.fingerprint());
    let error = own.clone().with_classes(&["ant", "bee"]).unwrap_err();
    assert!(error.to_string().contains(r#""dog" is not among"#), "{error}");
    assert!(own.with_classes(&["bee", "dog", "bee"]).is_err());

    // As ImageNet's validation set comes.
    let flat = ImageFolder::open(root.path().join("dog")).unwrap();
    let error = flat.clone().with_classes(&["bee", "dog"]).unwrap_err();
    assert!(error.to_string().contains("no image is in a class folder"), "{error}");
    flat.clone().with_classes(flat.classes()).unwrap();
}

#[test]
fn the_fingerprint_follows_names_and_sizes_alone() {
    let fingerprint = |root: &Path| ImageFolder::open(root).unwrap().fingerprint().unwrap();
    let (here, there) =
        (folder_of(&["a/1.jpg", "b/2.jpg"]), folder_of(&["b/2.jpg", "a/1.jpg", ".DS_Store"]));
    assert_eq!(fingerprint(here.path()), fingerprint(there.path()));
    assert_ne!(fingerprint(here.path()), fingerprint(folder_of(&["a/1.jpg", "b/3.jpg"]).path()));
    write_file(there.path(), "a/1.jpg", b"longer than before");
    assert_ne!(fingerprint(here.path()), fingerprint(there.path()));
}

#[test]
fn a_file_over_the_limit_is_a_bad_sample() {
    let root = folder_of(&["a/1.jpg"]);
    let folder = ImageFolder::open(root.path()).unwrap();
    assert!(folder.clone().max_file_size(7).get(0).is_ok());
    assert!(
        folder.clone().max_file_size(6).get(0).unwrap_err().to_string().contains("max_file_size")
    );
    write_file(root.path(), "a/1.jpg", b"grown since the scan");
    assert!(folder.clone().max_file_size(7).get(0).is_err());
}

#[cfg(unix)]
#[test]
fn a_file_that_changed_since_the_scan_is_a_bad_sample() {
    let names = ["a/1.jpg", "a/2.jpg", "a/3.jpg", "a/4.jpg"];
    let (root, copy) = (folder_of(&names), folder_of(&names));
    let scan = ImageFolder::scan(&root).unwrap();
    let folder = ImageFolder::from_scan(&root, scan.clone()).unwrap();
    let at = |index: usize| root.path().join(names[index]);
    crate::common::replace_unseen(&at(0), b"another");
    write_file(root.path(), names[1], b"another");
    std::fs::File::open(at(1)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    write_file(root.path(), names[2], b"grown since the scan");
    for (index, how) in (0..).zip(["replaced", "modified", "size"]) {
        let error = folder.get(index).unwrap_err().to_string();
        assert!(error.contains(names[index as usize]) && error.contains(how), "{error}");
    }
    // As a backup does.
    std::fs::hard_link(at(3), root.path().join("linked")).unwrap();
    folder.get(3).unwrap();

    let copied = ImageFolder::from_scan(&copy, scan).unwrap();
    assert_eq!(contents(&copied).len(), 4);
    write_file(copy.path(), names[0], b"short");
    assert!(copied.get(0).is_err());
}

#[test]
fn a_scan_can_be_shared() {
    let root = folder_of(&["a/1.jpg", "b/2.jpg"]);
    let (node, path) = (Node::blocking_from_env().unwrap(), root.path().to_owned());
    let scan = node.blocking_share(move || ImageFolder::scan(path)).unwrap();
    let folder = ImageFolder::from_scan(root.path(), scan).unwrap();
    assert_eq!(contents(&folder), labelled(&[("a/1.jpg", 0), ("b/2.jpg", 1)]));
    assert_eq!(folder.classes(), ["a", "b"]);
}

#[cfg(target_os = "linux")]
#[test]
fn links_are_followed_but_not_in_circles() {
    use std::os::unix::fs::symlink;

    let _watchdog = crate::common::watchdog();
    let (root, elsewhere) = (folder_of(&["a/1.jpg"]), folder_of(&["2.jpg"]));
    let at = |name| root.path().join(name);
    symlink(elsewhere.path(), at("b")).unwrap();
    symlink(elsewhere.path().join("2.jpg"), at("a/linked.jpg")).unwrap();
    symlink(root.path(), elsewhere.path().join("back")).unwrap();
    symlink("..", at("up")).unwrap();
    symlink(".", at("a/self")).unwrap();
    symlink("knot", at("a/knot")).unwrap();
    let folder = ImageFolder::open(root.path()).unwrap();
    assert_eq!(contents(&folder), labelled(&[("a/1.jpg", 0), ("2.jpg", 0), ("2.jpg", 1)]));
    assert_eq!((folder.classes().len(), folder.passed_over()), (2, 4));

    symlink("gone.jpg", at("a/0.jpg")).unwrap();
    let error = ImageFolder::open(root.path()).unwrap().get(0).unwrap_err();
    assert!(error.to_string().contains("a/0.jpg"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn names_need_not_be_utf8() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let root = TempDir::new().unwrap();
    write_file(root.path(), OsStr::from_bytes(b"caf\xe9/\xff.jpg"), b"one");
    write_file(root.path(), OsStr::from_bytes(b"caf\xe8/\xff.jpg"), b"two");
    let folder = ImageFolder::open(root.path()).unwrap();
    assert_eq!(folder.classes(), [r"caf\xe8", r"caf\xe9"]);
    assert_eq!(contents(&folder), labelled(&[("two", 0), ("one", 1)]));
}
