//! Every command takes URLs, and the cache outlives whatever happens to its processes.

use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::Value;

use crate::rig::{Request, s3};
use crate::*;

pub fn prepared(mut command: Command, site: &Site, endpoint: &str, arguments: &str) -> Command {
    for (name, _) in std::env::vars().filter(|(name, _)| is_of_a_cloud(name)) {
        command.env_remove(name);
    }
    command.envs(variables(endpoint)).env("BATCHLINE_CACHE_DIR", site.path("cache"));
    command.current_dir(site.file("")).args(arguments.split(' '));
    command
}

fn command(site: &Site, endpoint: &str, arguments: &str) -> Command {
    prepared(Command::new(env!("CARGO_BIN_EXE_batchline")), site, endpoint, arguments)
}

/// What it printed to stdout and to stderr.
#[track_caller]
fn outputs(mut command: Command) -> [String; 2] {
    let output = command.output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {texts:?}");
    texts
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn pictures(site: &Site) {
    for number in 0..40u8 {
        let file = site.file(&format!("photos/class-{}/{number}.jpg", number / 10));
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        let pixel = |x: u32, y: u32| image::Rgb([number * 5, (x * 3) as u8, (x * y) as u8]);
        image::RgbImage::from_fn(96, 80, pixel).save(file).unwrap();
    }
}

#[test]
fn pictures_go_into_a_bucket_and_every_command_reads_them_there() {
    let site = Site::new();
    let bucket = site.bucket();
    let run = |arguments: &str| outputs(command(&site, &bucket.endpoint, arguments));
    pictures(&site);
    assert_says(
        &run("pack photos --shard-size 20K -o sorted.bl")[1],
        &["sorted by class", "--shuffle"],
    );
    for output in ["a.bl", &format!("{}/a.bl", bucket.url)] {
        let packed =
            json(&run(&format!("pack photos --shard-size 20K --shuffle --json -o {output}"))[0]);
        assert!(packed["records"] == 40 && packed["shards"].as_u64() > Some(2));
    }
    run(&format!("pack a.bl -o {}/whole/a.bl", bucket.url));
    for arguments in ["cat", "cat --index 33", "inspect --json", "verify"] {
        let of = |path: &str| run(&format!("{arguments} {path}"));
        assert_eq!(of(&format!("{}/a.bl", bucket.url)), of("a.bl"), "{arguments}");
        assert_eq!(of(&format!("{}/*.bl", bucket.url)), of("a.bl"), "{arguments}");
    }
    let [shuffled, sorted] =
        ["a.bl", "sorted.bl"].map(|path| run(&format!("cat {path}"))[0].clone());
    assert_eq!(run(&format!("cat {}/whole", bucket.url))[0], shuffled);
    let lines = |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(String::from));
    assert!(shuffled != sorted && lines(&shuffled) == lines(&sorted));

    let bench = |path: &str| {
        json(
            &run(&format!("bench {path} --samples 40 --size 32 --batch-size 8 --checksum --json"))
                [0],
        )
    };
    let (remote, local) =
        (bench(&format!("{}/a.bl --cache own --cache-size 1G", bucket.url)), bench("a.bl"));
    assert!(remote["checksum"] == local["checksum"] && remote["workload"] == "images");
    assert!(
        remote["downloaded_bytes"].as_u64() > Some(40_000) && remote["requests"].as_u64() > Some(3)
    );
    assert!(local["requests"] == 0 && site.file("own").is_dir());
    run(&format!("preview {}/a.bl -o remote.png", bucket.url));
    run("preview a.bl -o local.png");
    assert!(
        std::fs::read(site.file("remote.png")).unwrap()
            == std::fs::read(site.file("local.png")).unwrap()
    );
}

#[test]
fn every_format_is_imported_by_url_as_it_is_from_a_disk() {
    let Some(data) = common::shared("data") else { return };
    let (site, server) = (Site::new(), Server::s3(data.parent().unwrap()));
    let proxy = faulty(&server.url(), &[Fault::Unavailable, Fault::Reset, Fault::CutBody]);
    for input in [
        "csv/penguins.csv",
        "jsonl/gsm8k_*.jsonl",
        "parquet/hf_tos_train.parquet",
        "webdataset/sample.tgz",
        "webdataset/image1.tar",
        "npy/uint8_fortran.npy",
        "idx/mnist/t10k*",
        "photos/group_0{0,1}/",
    ] {
        for (root, output) in [("s3://data", "remote.bl"), (&data.to_string_lossy(), "local.bl")] {
            let mut pack =
                command(&site, &proxy.url(), &format!("pack --no-check-images -o {output}"));
            pack.arg(format!("{root}/{input}"));
            outputs(pack);
        }
        assert!(
            std::fs::read(site.file("remote.bl")).unwrap()
                == std::fs::read(site.file("local.bl")).unwrap(),
            "{input}"
        );
    }
}

#[test]
fn remote_folders_follow_the_rules_of_local_ones() {
    let (site, write) = (Site::new(), |file: PathBuf, text: &str| {
        std::fs::create_dir_all(file.parent().unwrap())
            .and_then(|()| std::fs::write(file, text))
            .unwrap()
    });
    let server = site.s3();
    write(site.file("table/year=2020/a.jsonl"), "{\"n\":1}\n");
    write(site.file("table/year=2021/a.jsonl"), "{\"n\":2}\n");
    write(site.file("table/_temporary/a.jsonl"), "{\"n\":3}\n");
    let run = |arguments: &str| outputs(command(&site, &server.url(), arguments))[0].clone();
    assert_eq!(run("cat s3://test/table"), "{\"n\":1,\"year\":2020}\n{\"n\":2,\"year\":2021}\n");

    pictures(&site);
    write(
        site.file("labels.csv"),
        &String::from_iter((0..40).map(|n| format!("{n}.jpg,{}\n", n % 3))),
    );
    assert_eq!(
        run("cat s3://test/photos --labels s3://test/labels.csv"),
        run("cat photos --labels labels.csv")
    );

    write(site.file("splits/train.jsonl"), "{}");
    write(site.file("splits/test.jsonl"), "{}");
    run("pack table --shard-size 1 -o s3://test/a.bl");
    assert_says(run("pack s3://test/*.bl -o b.bl"), &["2 records"]);
    for (arguments, part) in [
        ("cat s3://test/splits/", "different splits"),
        ("pack s3://test/a.bl -o s3://test/a.bl", "is an input"),
        ("pack s3://test/a.bl -o s3://test/a-00001.bl", "is an input"),
        ("pack a.bl -o a-00001.bl", "is an input"),
        ("cat s3://test/a.bl --cache s3://test/cache", "on a disk"),
        ("preview photos -o s3://test/a.png", "to a disk"),
        ("pack a-00000.bl --shard-size 1M -o ./a.bl", "is an input"),
    ] {
        assert_says(
            String::from_utf8_lossy(
                &command(&site, &server.url(), arguments).output().unwrap().stderr,
            ),
            &[part],
        );
    }
    run("pack table -o s3://test/a.bl");
    assert!(!site.file("a-00000.bl").exists(), "a single list replaces the shards too");
}

const BENCH: &str = "bench s3://test/a.bl --samples 1000 --batch-size 50 --checksum --json";

#[test]
fn a_process_that_is_killed_in_mid_download_holds_nobody_up() {
    let site = Site::new();
    site.pack("a.bl", 1000, 20_000, 8 * MIB);
    let (files, (asked, requests)) = (s3(&site.path("root")), mpsc::channel());
    let server = Server::new(move |request: &Request| {
        let answer = files(request);
        let _ = asked.send(answer.body.len());
        answer
    });
    // Slow, so that it dies with segments claimed and half written.
    let proxy = Proxy::new(&server.url(), Shape { link_rate: Some(8 * MIB), ..Shape::default() });
    let mut doomed = command(&site, &proxy.url(), BENCH).stdout(Stdio::null()).spawn().unwrap();
    let mut asked_for = 0;
    while asked_for < 12 * MIB {
        asked_for += requests.recv().unwrap() as u64;
    }
    doomed.kill().and_then(|()| doomed.wait()).unwrap();
    assert!(cache::size_of(&site.path("cache")) > 0);

    let checksum = |arguments: &str| {
        json(&outputs(command(&site, &proxy.url(), arguments))[0])["checksum"].clone()
    };
    assert_eq!(checksum(BENCH), checksum(&BENCH.replace("s3://test/", "")));
}

#[cfg(unix)]
#[test]
fn a_disk_that_takes_no_more_is_a_warning() {
    let site = Site::new();
    let (_, server) = (site.pack("a.bl", 1000, 20_000, 8 * MIB), site.s3());
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 4096; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_batchline")]);
    let [report, warnings] = outputs(prepared(limited, &site, &server.url(), BENCH));
    assert_says(warnings, &["cannot write to the cache"]);
    let local = outputs(command(&site, &server.url(), &BENCH.replace("s3://test/", "")));
    assert_eq!(json(&report)["checksum"], json(&local[0])["checksum"]);
}
