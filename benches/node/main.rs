//! The ranks of one machine beside their baselines: `cargo bench --bench node [barrier|broadcast|memory]`.
//!
//! The program starts copies of itself as ranks, and rank 0 prints.

#[cfg(target_os = "linux")]
mod barrier;
#[cfg(target_os = "linux")]
mod broadcast;
#[cfg(target_os = "linux")]
mod memory;

use std::process::Command;

use batchline::{BoxError, Node};

#[cfg(target_os = "linux")]
fn main() -> Result<(), BoxError> {
    if let Ok(case) = std::env::var("BENCH_CASE") {
        let node = Node::blocking_from_env()?;
        return match case.as_str() {
            "barrier" => barrier::run(&node),
            "broadcast" => broadcast::run(&node),
            "memory shared" => memory::shared(&node),
            _ => memory::private(&node),
        };
    }
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let cases = [
        ("barrier", 2),
        ("barrier", 8),
        ("broadcast", 4),
        ("memory shared", 8),
        ("memory private", 8),
    ];
    for (case, ranks) in cases {
        if case.contains(filter.as_deref().unwrap_or_default()) {
            launch(case, ranks)?;
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("a Node of several processes needs Linux");
}

fn launch(case: &str, size: u32) -> Result<(), BoxError> {
    let start = |rank: u32| {
        Command::new(std::env::current_exe()?)
            .env("BENCH_CASE", case)
            .envs(
                [
                    ("RANK", rank),
                    ("LOCAL_RANK", rank),
                    ("WORLD_SIZE", size),
                    ("LOCAL_WORLD_SIZE", size),
                ]
                .map(|(name, value)| (name, value.to_string())),
            )
            .spawn()
    };
    for mut rank in (0..size).map(start).collect::<Result<Vec<_>, _>>()? {
        if !rank.wait()?.success() {
            return Err(format!("a rank of `{case}` failed").into());
        }
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
