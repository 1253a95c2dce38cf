//! How fast JSON Lines and CSV are packed, at three sizes, beside a plain copy of the same file.
//!
//! `cargo bench --features import --bench pack`. It writes up to 3 GB under the target folder.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use batchline::KeyedRng;
use batchline::import::Import;

/// Writes the line of one record.
type Line = fn(&mut Vec<u8>, u64, &mut KeyedRng) -> io::Result<()>;

fn annotation(out: &mut Vec<u8>, id: u64, rng: &mut KeyedRng) -> io::Result<()> {
    let points = 10 + rng.next_u64() % 31;
    let mut numbers = |count| {
        let number = |_| ((rng.next_u64() % 64_000) as f64 / 100.0).to_string();
        (0..count).map(number).collect::<Vec<_>>().join(",")
    };
    let (polygon, area, bbox) = (numbers(2 * points), numbers(1), numbers(4));
    writeln!(
        out,
        r#"{{"segmentation":[[{polygon}]],"area":{area},"iscrowd":0,"bbox":[{bbox}],"id":{id}}}"#
    )
}

fn words(count: u64, rng: &mut KeyedRng) -> String {
    let words = ["the", "loader", "keeps", "every", "trainer", "fed", "with", "batches"];
    (0..count).map(|_| words[rng.next_u64() as usize % words.len()]).collect::<Vec<_>>().join(" ")
}

fn document(out: &mut Vec<u8>, id: u64, rng: &mut KeyedRng) -> io::Result<()> {
    let (first, second) = (words(40, rng), words(60, rng));
    writeln!(out, r#"{{"id": {id}, "text": "{first}\u2019s\n{second}", "source": "web"}}"#)
}

fn row(out: &mut Vec<u8>, id: u64, rng: &mut KeyedRng) -> io::Result<()> {
    writeln!(out, "{id},\"{}, too\",{},{}", words(12, rng), id % 77, id as f64 / 8.0)
}

/// Repeats 10 MB of generated lines.
fn generate(path: &Path, header: &str, line: Line, megabytes: usize) -> io::Result<()> {
    let (mut block, mut rng, mut id) = (Vec::new(), KeyedRng::new(0), 0);
    while block.len() < 10_000_000 {
        line(&mut block, id, &mut rng)?;
        id += 1;
    }
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(header.as_bytes())?;
    (0..megabytes / 10).try_for_each(|_| file.write_all(&block))?;
    file.into_inner()?.sync_all()
}

/// The most memory that the process has held, where Linux tells.
fn peak_memory() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().to_owned())
}

fn main() -> Result<(), batchline::BoxError> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let output = folder.path().join("out.bl");
    let cases: [(&str, &str, Line); 3] = [
        ("numbers.jsonl", "", annotation),
        ("text.jsonl", "", document),
        ("table.csv", "id,text,label,score\n", row),
    ];
    println!("input             MB   pack MB/s   copy and sync MB/s   peak memory so far");
    for (name, header, line) in cases {
        for megabytes in [10, 100, 1000] {
            let input = folder.path().join(name);
            generate(&input, header, line, megabytes)?;
            let rate = |start: Instant| megabytes as f64 / start.elapsed().as_secs_f64();

            let start = Instant::now();
            Import::new(&input).to_file::<()>(&output)?;
            let packed = rate(start);
            fs::remove_file(&output)?;

            let start = Instant::now();
            fs::copy(&input, &output)?;
            File::options().write(true).open(&output)?.sync_all()?;
            let copied = rate(start);

            let memory = peak_memory().unwrap_or_default();
            println!("{name:14} {megabytes:5} {packed:11.0} {copied:20.0}   {memory}");
            [&input, &output].into_iter().try_for_each(fs::remove_file)?;
        }
    }
    Ok(())
}
