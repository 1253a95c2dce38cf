//! Each format as shards, read whole and from the middle.

use batchline::import::{Format, Import};
use batchline::list::{Codec, ShardWriter};
use batchline::text::{Packing, Padding};
use batchline::vision::{ImageList, ImageShards, Images, Recipe};
use batchline::{Loader, Shards, Storage, Topology};
use serde::Deserialize;

use crate::*;

#[test]
fn every_format_gives_each_record_once_and_resumes_anywhere() {
    // Enough bytes for several of the readers' jobs, and so for several seek points.
    let examples = Vec::from_iter((0..900).map(|id| example(id, 3000)));
    for kind in files::KINDS.into_iter().chain(["feather"]) {
        let folder = Folder::new();
        for (shard, range) in [0..500, 500..501, 501..900].into_iter().enumerate() {
            folder.write(&format!("{shard}.{kind}"), files::of_kind(kind, &examples[range]));
        }
        let builder =
            || Loader::from_shards(folder.shards()).topology(Topology::single()).batch_size(50);
        let in_order = epoch(&mut builder().lanes(1).shuffle_window(0).build().unwrap());
        assert!(valid(&in_order) == examples, "{kind}");
        let (shard, record) = folder.shards().locate(in_order[11].indices()[0]);
        assert!(shard.ends_with(&format!("2.{kind}")) && record == 49, "{shard} {record}");

        let shuffled = || builder().shuffle_window(30).map(|example, _| example.id);
        let whole = epoch(&mut shuffled().build().unwrap());
        assert_eq!(sorted(valid(&whole)), Vec::from_iter(0..900), "{kind}");
        for step in [2, 9, 13, 16] {
            let mut resumed =
                shuffled().resume(through_json(&whole[step].state())).build().unwrap();
            assert_eq!(epoch(&mut resumed), whole[step + 1..], "{kind} after step {step}");
        }
    }
}

#[test]
fn a_hint_spares_reading_what_lies_before_it() {
    let examples = Vec::from_iter((0..600).map(|id| example(id, 3000)));
    for kind in ["jsonl", "tar", "parquet"] {
        let (folder, mut content) = (Folder::new(), files::of_kind(kind, &examples));
        folder.write(&format!("0.{kind}"), &content);
        let builder = || folder.ids().batch_size(100).shuffle_window(10);
        let whole = epoch(&mut builder().build().unwrap());
        content[40_000..400_000].fill(b'\n');
        folder.write(&format!("0.{kind}"), &content);
        let resumed = |state| {
            Vec::from_iter(builder().resume(state).build().unwrap().epoch().into_iter().flatten())
        };
        assert_eq!(resumed(whole[4].state()), whole[5..], "{kind}");
        assert_ne!(resumed(without_hints(&whole[4].state())), whole[5..], "{kind}");
    }
}

#[test]
fn text_in_any_encoding_is_a_record_a_line() {
    #[derive(Deserialize, Clone)]
    struct Line {
        text: String,
    }
    let folder = Folder::new();
    let long = "x".repeat((1 << 20) - 2) + "é";
    folder.write("0.txt", b"caf\xe9 au lait\r\n\r\nlast");
    folder.write("1.txt", format!("\n{long}\n"));
    folder.write("2.txt", "old\rMac\r");
    let shards = Shards::<Line>::open(folder.path("*.txt")).unwrap();
    let builder =
        Loader::from_shards(shards).topology(Topology::single()).lanes(1).shuffle_window(0);
    let lines = valid(&epoch(&mut builder.map(|line, _| line.text).build().unwrap()));
    assert!(lines == ["café au lait", "", "last", "", &long, "old", "Mac"]);
}

#[test]
fn an_imports_settings_and_partitions_hold() {
    #[derive(Deserialize, Clone, Debug, PartialEq)]
    struct Row {
        code: String,
        year: u32,
    }
    let folder = Folder::new();
    for year in [2001, 2002] {
        std::fs::create_dir(folder.path(&format!("year={year}"))).unwrap();
        folder.write(&format!("year={year}/part.csv"), "code|n\n7|1\n");
    }
    let import =
        Import::new(folder.path("")).format(Format::Csv).delimiter('|').text_column("code");
    let builder =
        Loader::from_shards(Shards::<Row>::new(import).unwrap()).topology(Topology::single());
    let rows = valid(&epoch(&mut builder.shuffle_window(0).build().unwrap()));
    assert_eq!(rows, [2001, 2002].map(|year| Row { code: "7".into(), year }));
    let skipping = Shards::<Row>::new(Import::new(folder.path("")).skip_bad(true));
    assert_says(skipping.unwrap_err(), &["`skip_bad`", "`skip_bad_samples`"]);
}

#[test]
fn a_manifest_stands_for_its_shards_in_any_codec() {
    let folder = Folder::new();
    let mut writer =
        ShardWriter::create(&Storage::new(), folder.path("ids.bl"), Codec::Postcard, 8 << 10)
            .unwrap();
    (0..2000u32).for_each(|id| writer.push(&vec![id; 1 + id as usize % 5]).unwrap());
    let list = writer.finish().unwrap();
    let shards = Shards::<Vec<u32>>::open(folder.path("ids.bl")).unwrap();
    assert!(shards.shard_count() > 2 && shards.shard_count() == list.shard_count());
    let builder = Loader::from_shards(shards).topology(Topology::single()).batch_size(64);
    let batches = epoch(&mut builder.collate(Padding::<u32>::new(9999)).build().unwrap());
    let tokens = batches.iter().flat_map(|batch| batch.tokens.iter().copied());
    let all = list.iter().flat_map(Result::unwrap);
    assert_eq!(sorted(tokens.filter(|&token| token != 9999).collect()), sorted(all.collect()));
}

#[test]
fn packed_rows_know_their_documents() {
    let documents = [vec![1, 2, 3], vec![], vec![4, 5, 6, 7, 8, 9, 10], vec![11]];
    let builder = Loader::from_iterator(documents).topology(Topology::single()).batch_size(3);
    let mut loader = builder.pack_tokens(4).collate(Packing::<u32>::new(0)).build().unwrap();
    let [batch] = &epoch(&mut loader)[..] else { panic!("not one batch") };
    assert_eq!(*batch.tokens, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0]);
    assert_eq!(*batch.segment_ids, [1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 2, 0]);
    assert_eq!(*batch.loss_mask, [0, 1, 1, 0, 0, 1, 1, 1, 0, 1, 0, 0]);
    assert_eq!(batch.indices(), [0, 2, 2]);
}

#[test]
fn pictures_feed_the_collators_as_those_of_a_list_do() {
    let Some(tar) = common::shared("data/webdataset/sample.tgz") else { return };
    let _watchdog = common::watchdog();
    let list = || ImageList::new(Import::new(&tar).to_list::<()>().unwrap()).unwrap();
    let of_list = |size| Loader::builder(list()).topology(Topology::single()).batch_size(size);
    let in_order = batchline::sampler::Global::eval;
    let shards = || ImageShards::open(&tar).unwrap();

    let wanted = epoch(
        &mut of_list(45)
            .sampler(in_order())
            .collate(Recipe::cifar(32).classes(1000))
            .build()
            .unwrap(),
    );
    let builder = Loader::from_shards(shards()).topology(Topology::single()).batch_size(45);
    let found = epoch(
        &mut builder.shuffle_window(0).collate(Recipe::cifar(32).classes(1000)).build().unwrap(),
    );
    assert_eq!(found.len(), 2);
    for (found, wanted) in found.iter().zip(&wanted) {
        assert!(found.pixels == wanted.pixels && found.labels == wanted.labels);
    }

    let pairs = Loader::from_shards(shards().with::<i64>("cls")).topology(Topology::single());
    let collators = (Images::train(16), batchline::batch::Stack::new());
    let even = pairs.filter(|(_, class), _| class % 2 == 0).batch_size(90).collate(collators);
    let batches = epoch(&mut even.build().unwrap());
    let wanted =
        wanted.iter().flat_map(|batch| batch.labels.iter().copied()).filter(|it| it % 2 == 0);
    assert_eq!(sorted(batches[0].1.to_vec()), sorted(wanted.collect()));
    assert_eq!(*batches[0].0.labels, *batches[0].1);
}

#[test]
fn bench_streams_records_and_pictures() {
    let (folder, Some(tar)) =
        (Folder::with(&[50, 60]), common::shared("data/webdataset/sample.tgz"))
    else {
        return;
    };
    let bench = |paths: &[std::path::PathBuf], workers: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_batchline"));
        let flags =
            "bench --stream --json --checksum --samples 16 --batch-size 4 --size 16 --workers";
        let output = command.args(flags.split(' ')).arg(workers).args(paths).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        (report["workload"].clone(), report["checksum"].clone())
    };
    let several = ["0000.jsonl", "0001.jsonl"].map(|name| folder.path(name));
    assert_eq!(bench(&several, "1"), bench(&[folder.path("*.jsonl")], "32"));
    assert_eq!(bench(&several, "1").0, "records");
    assert_eq!(bench(&[tar], "2").0, "images");
}
