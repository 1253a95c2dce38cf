//! The modules' imports follow the rows of docs/architecture.md.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|end| *end == "rs").map(|_| path.into())),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path after `crate::`.
fn imports(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next()).collect()
}

#[test]
fn every_import_points_to_a_lower_row() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).unwrap();
    let (page, lib) = (read("docs/architecture.md".as_ref()), read("src/lib.rs".as_ref()));
    let mut rows = HashMap::new();
    for cells in page.lines().map(|line| Vec::from_iter(line.split('|'))) {
        if let Some(Ok(row)) = cells.get(1).map(|cell| cell.trim().parse::<u8>()) {
            rows.extend(words(cells[2]).map(|module| (module, row)));
        }
    }
    let mut homes = HashMap::new();
    for export in lib.lines().filter_map(|line| line.strip_prefix("pub use ")) {
        homes.extend(words(export).map(|name| (name, words(export).next().unwrap())));
    }

    let mut wrong = Vec::new();
    for file in sources(&root.join("src")) {
        let relative = file.strip_prefix(root.join("src")).unwrap();
        let module = words(relative.to_str().unwrap()).next().unwrap();
        if ["bin", "lib"].contains(&module) {
            continue;
        }
        let text = read(&file);
        let code =
            Vec::from_iter(text.lines().filter(|line| !line.trim().starts_with("//"))).join("\n");
        for name in imports(&code) {
            let home = homes.get(name).copied().unwrap_or(name);
            if home != module && rows.get(home).is_some_and(|row| *row >= rows[module]) {
                wrong.push(format!("{} imports {name}", relative.display()));
            }
        }
    }
    assert!(rows.len() > 15 && wrong.is_empty(), "{wrong:#?}");
}
