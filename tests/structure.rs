//! The modules' imports follow the rows of docs/architecture.md, and a module's files form no cycle.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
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

/// A path such as `list::store::Store`. A file goes by its module's path from `src`.
type Name<'a> = Vec<&'a str>;

/// Words, `::` and single marks. A literal is one token, and comments are dropped.
fn tokens(mut code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while let Some(first) = code.chars().next() {
        let past = |from: usize, end: &str| from + code[from..].find(end).unwrap() + end.len();
        let word = code.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(code.len());
        let hashes = code[word..].bytes().take_while(|&byte| byte == b'#').count();
        let length = match first {
            '/' if code.starts_with("//") => past(2, "\n"),
            '/' if code.starts_with("/*") => past(2, "*/"),
            ':' if code.starts_with("::") => 2,
            '\'' if code[1..].starts_with('\\') => past(3, "'"),
            '\'' if code.chars().nth(2) == Some('\'') => past(1, "'"),
            '"' => {
                let mut end = 1;
                while code.as_bytes()[end] != b'"' {
                    end += 1 + usize::from(code.as_bytes()[end] == b'\\');
                }
                end + 1
            }
            _ if ["r", "br"].contains(&&code[..word]) && code[word + hashes..].starts_with('"') => {
                past(word + hashes + 1, &format!("\"{}", "#".repeat(hashes)))
            }
            _ => word.max(first.len_utf8()),
        };
        if !first.is_whitespace() && (first != '/' || length == 1) {
            found.push(&code[..length]);
        }
        code = &code[length..];
    }
    found
}

#[derive(Default)]
struct File<'a> {
    /// What each name of a `use` stands for.
    aliases: HashMap<&'a str, Name<'a>>,
    /// The paths that it imports or mentions. A re-export alone is not among them.
    paths: Vec<Name<'a>>,
}

/// The paths of one `use` or expression at the start of `rest`, each with the name that it gets.
fn paths<'a>(rest: &mut &[&'a str], mut path: Name<'a>) -> Vec<(&'a str, Name<'a>)> {
    while let Some(&token) = rest.split_off_first() {
        if token == "{" {
            let mut found = Vec::new();
            while rest[0] != "}" {
                found.extend(paths(rest, path.clone()));
                *rest = rest.strip_prefix(&[","]).unwrap_or(rest);
            }
            *rest = &rest[1..];
            return found;
        }
        path.extend((token != "self" || path.is_empty()).then_some(token));
        match *rest {
            ["::", tail @ ..] => *rest = tail,
            ["as", alias, tail @ ..] => {
                *rest = tail;
                return vec![(alias, path)];
            }
            _ => break,
        }
    }
    vec![(path[path.len() - 1], path)]
}

fn parse(code: &str) -> File<'_> {
    let (tokens, mut file) = (tokens(code), File::default());
    let (mut rest, mut is_public) = (&tokens[..], false);
    // For each open brace, the name of the inline module that it starts.
    let mut open: Vec<Option<&str>> = Vec::new();
    while let Some(&token) = rest.first() {
        let was_public = std::mem::replace(&mut is_public, token == "pub");
        let mut skip = 1;
        match rest {
            ["pub", "(", ..] => skip += rest.iter().position(|&token| token == ")").unwrap(),
            ["mod", name, "{", ..] => (skip, ()) = (3, open.push(Some(name))),
            ["mod" | "." | "fn", name, ..] if words(name).next() == Some(name) => skip = 2,
            ["{", ..] => open.push(None),
            ["}", ..] => drop(open.pop()),
            _ if words(token).next() == Some(token) => {
                let is_use = token == "use";
                (rest, skip) = (&rest[usize::from(is_use)..], 0);
                for (alias, mut path) in paths(&mut rest, Vec::new()) {
                    if path[0] == "super" && open.iter().any(Option::is_some) {
                        path[0] = "self";
                    }
                    if open.contains(&Some("tests")) {
                        continue;
                    } else if is_use && (open.is_empty() || path[0] != "self") {
                        file.aliases.insert(alias, path.clone());
                    }
                    file.paths.extend((!(is_use && was_public)).then_some(path));
                }
            }
            _ => {}
        }
        rest = &rest[skip..];
    }
    file
}

/// The file that defines what `path` means in the file `at`.
fn resolve<'a>(
    files: &BTreeMap<Name<'a>, File<'a>>,
    mut at: Name<'a>,
    path: &[&'a str],
) -> Name<'a> {
    for (place, &name) in path.iter().enumerate() {
        let child = [&at[..], &[name]].concat();
        let alias = files.get(&at).and_then(|file| file.aliases.get(name));
        match name {
            "crate" => at.truncate(if at.first() == Some(&"bin") { 2 } else { 0 }),
            "super" => drop(at.pop()),
            "self" => {}
            // A function may have the name of its module, and so may a variable.
            _ if files.contains_key(&child) && place + 1 < path.len() => at = child,
            _ if let Some(alias) = alias.filter(|alias| {
                alias[0] != name || files.contains_key(&child) && alias.len() > 1
            }) =>
            {
                return resolve(files, at, &[alias, &path[place + 1..]].concat());
            }
            _ if files.contains_key(&child) && place > 0 => at = child,
            _ => break,
        }
    }
    at
}

/// The shortest cycle through each file or sub-folder, among its siblings and their `mod.rs`.
fn cycles(sources: &[(String, String)]) -> Vec<String> {
    let module = |path| words(path).filter(|part| !["mod", "lib", "main", "rs"].contains(part));
    let files = sources.iter().map(|(path, code)| (Vec::from_iter(module(path)), parse(code)));
    let files = BTreeMap::from_iter(files);
    let mut edges = BTreeMap::<String, BTreeMap<String, String>>::new();
    for (from, file) in &files {
        for path in &file.paths {
            let to = resolve(&files, from.clone(), path);
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let node = |file: &Name| [&file[..], &["mod"]].concat()[..=shared].join("/");
            if to != *from {
                let cause = format!("{} uses {}", from.join("/"), path.join("::"));
                edges.entry(node(from)).or_default().entry(node(&to)).or_insert(cause);
            }
        }
    }
    let mut found = BTreeMap::new();
    for start in edges.keys() {
        let (mut queue, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(trail) = queue.pop_front() {
            if let [_, .., last] = trail[..]
                && last == start
            {
                let step =
                    |pair: &[&String]| format!("\n  -> {} ({})", pair[1], edges[pair[0]][pair[1]]);
                let steps = String::from_iter(trail.windows(2).map(step));
                found.entry(BTreeSet::from_iter(trail)).or_insert(format!("{start}{steps}"));
                break;
            }
            let next = edges.get(trail[trail.len() - 1]).into_iter().flat_map(BTreeMap::keys);
            queue.extend(
                next.filter(|&next| seen.insert(next)).map(|next| [&trail[..], &[next]].concat()),
            );
        }
    }
    found.into_values().collect()
}

#[test]
fn the_files_of_a_module_form_no_cycle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        (name, std::fs::read_to_string(path).unwrap())
    };
    let cycles = cycles(&Vec::from_iter(sources(&root).into_iter().map(read)));
    assert!(cycles.is_empty(), "{} cycles:\n{}", cycles.len(), cycles.join("\n"));
}

#[test]
fn a_made_up_cycle_is_found() {
    let with = |low: &str| {
        let files = [
            ("lib.rs", "pub mod m; pub use m::High;"),
            ("m/mod.rs", "mod high; mod low; pub use high::High; fn make() -> High {}"),
            ("m/high/mod.rs", "mod inner; pub(crate) use inner::Inner as High;"),
            ("m/high/inner.rs", "use crate::m::{low::{self, Low}}; struct Inner;"),
            ("m/low.rs", low),
        ];
        cycles(&files.map(|(path, code)| (path.to_owned(), code.to_owned()))).join("\n")
    };
    assert_eq!(
        with("use crate::High;"),
        "m/high\n  -> m/low (m/high/inner uses crate::m::low)\n  -> m/high (m/low uses crate::High)"
    );
    assert!(with("fn f() { super::make() }").contains("-> m/high (m uses High)"));
    assert!(with("mod sealed { use crate::m::high; }").contains("m/low uses crate::m::high"));
    assert_eq!(with("// use super::High;\nconst A: (char, &str) = ('\"', \"super::High\");"), "");
    assert_eq!(with("mod tests { use crate::High; } mod sealed { use super::Low; }"), "");
}
