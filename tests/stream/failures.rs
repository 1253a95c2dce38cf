//! Damage, wrong settings, and ranks that fail.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use batchline::vision::ImageShards;
use batchline::{Cluster, ErrorKind, Loader, Topology};

use crate::recorder::traced;
use crate::*;

#[test]
fn a_cut_shard_is_an_error_that_names_it_and_the_place() {
    let examples = Vec::from_iter((0..300).map(|id| example(id, 1000)));
    for (kind, place) in [
        ("jsonl", "line "),
        ("jsonl.gz", "line "),
        ("jsonl.zst", "line "),
        ("json", "line "),
        ("tar", "member "),
        ("tar.gz", "member "),
        ("parquet", "truncated"),
        ("arrow", "row "),
        ("feather", "truncated"),
    ] {
        let (folder, content) = (Folder::new(), files::of_kind(kind, &examples));
        folder.write(&format!("0.{kind}"), &content);
        folder.write(&format!("1.{kind}"), &content[..content.len() * 2 / 3]);
        let mut loader = folder.ids().batch_size(10).shuffle_window(20).build().unwrap();
        let (before, error) = until_error(&mut loader);
        assert_says(&error, &[&format!("1.{kind}: "), place]);
        assert_eq!(error.kind(), ErrorKind::Data);
        assert!(before.last().is_none_or(|last| last.state() == loader.state()));

        let mut loader = folder.ids().batch_size(10).skip_bad_samples(1).build().unwrap();
        assert!((300..600).contains(&valid(&epoch(&mut loader)).len()), "{kind}");
        assert_eq!(loader.stats().skipped(), 1);
        assert_says(loader.stats().failures().next().unwrap(), &[&format!("1.{kind}: "), place]);
    }
}

#[test]
fn a_shard_that_is_cut_where_a_record_ends_is_noticed_too() {
    let examples = [example(1, 10)];
    let (tar, arrow) = (files::of_kind("tar", &examples), files::of_kind("arrow", &examples));
    for (name, content) in [
        ("a.tar", &tar[..2048]),
        ("a.arrow", &arrow[..arrow.len() - 8]),
        ("a.jsonl.gz", &[]),
        ("a.parquet", &[]),
    ] {
        let folder = Folder::new();
        folder.write(name, content);
        assert_says(until_error(&mut folder.ids().build().unwrap()).1, &[name, "truncated"]);
    }
}

#[test]
fn zeros_and_changes_are_not_taken_for_data() {
    let examples = Vec::from_iter((0..40).map(|id| example(id, 10)));
    let (folder, mut tar) = (Folder::new(), files::of_kind("tar", &examples));
    for record in [10 << 10, 128 << 10] {
        folder.write("a.tar", [&tar[..], &vec![0; record - tar.len() % record]].concat());
        assert_eq!(epoch(&mut folder.ids().build().unwrap()).len(), 40);
    }
    let half = files::of_kind("tar", &examples[..20]).len() - 1024;
    tar[half..].fill(0);
    folder.write("a.tar", &tar);
    assert_says(until_error(&mut folder.ids().build().unwrap()).1, &["a.tar", "bytes of zeros"]);

    let (folder, mut packed) = (Folder::new(), files::of_kind("jsonl.gz", &examples));
    *packed.iter_mut().nth_back(6).unwrap() ^= 1;
    folder.write("a.jsonl.gz", packed);
    assert_says(until_error(&mut folder.ids().build().unwrap()).1, &["a.jsonl.gz", "may be wrong"]);

    let folder = Folder::with(&[5]);
    let builder = folder.ids().skip_bad_samples(9);
    let file = std::fs::File::options().write(true).open(folder.path("0000.jsonl")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_says(until_error(&mut builder.build().unwrap()).1, &["0000.jsonl", "modified"]);
}

#[test]
fn in_order_all_before_a_bad_record_is_delivered() {
    let folder = Folder::with(&[3]);
    folder.write(
        "1.jsonl",
        "{\"id\":3,\"text\":\"\"}\n{oops\n{\"id\":\"five\"}\n{\"id\":6,\"text\":\"\"}\n",
    );
    let builder = || folder.ids().lanes(1).shuffle_window(0);
    let (before, error) = until_error(&mut builder().build().unwrap());
    assert_eq!(valid(&before), [0, 1, 2, 3]);
    assert_says(error, &["1.jsonl: line 2"]);

    let (before, error) = until_error(&mut builder().skip_bad_samples(1).build().unwrap());
    assert_eq!(valid(&before), [0, 1, 2, 3]);
    assert_says(error, &["more than the 1 bad samples", "record 2 of ", "1.jsonl", "Example"]);

    let mut loader = builder().skip_bad_samples(2).build().unwrap();
    for _ in 0..2 {
        let batches = epoch(&mut loader);
        assert_eq!((batches.len(), valid(&batches)), (6, vec![0, 1, 2, 3, 6]));
    }
    assert_eq!(loader.stats().skipped(), 4);
}

#[test]
fn a_resume_does_not_count_a_bad_record_again() {
    let folder = Folder::new();
    let good = files::of_kind("jsonl", &Vec::from_iter((0..6).map(|id| example(id, 1))));
    folder.write("a.jsonl", [b"{oops\n", &good[..]].concat());
    let builder = || folder.ids().shuffle_window(10).skip_bad_samples(1);
    let mut whole = builder().build().unwrap();
    let batches = epoch(&mut whole);
    assert_eq!((batches.len(), whole.stats().skipped()), (6, 1));

    let mut resumed = builder().resume(batches[2].state()).build().unwrap();
    assert_eq!((&epoch(&mut resumed)[..], resumed.stats().skipped()), (&batches[3..], 0));
}

#[test]
fn an_error_after_a_seek_has_the_right_line() {
    let folder = Folder::new();
    let good = files::of_kind("jsonl", &Vec::from_iter((0..600).map(|id| example(id, 3000))));
    folder.write("a.jsonl", [&good[..], b"{oops\n"].concat());
    let builder = || folder.ids().batch_size(100).shuffle_window(10);
    let (before, _) = until_error(&mut builder().build().unwrap());
    let mut resumed = builder().resume(before[4].state()).build().unwrap();
    assert_says(until_error(&mut resumed).1, &["a.jsonl: line 601"]);
}

#[test]
fn a_stream_with_nothing_in_it_is_an_error_and_not_a_hang() {
    let folder = Folder::with(&[0, 5, 0]);
    let nothing = || folder.ids().filter(|_, _| false);
    assert_says(until_error(&mut nothing().build().unwrap()).1, &["no samples"]);
    assert_says(
        until_error(&mut nothing().steps_per_epoch(3).build().unwrap()).1,
        &["found no sample"],
    );
    let short = folder.ids().batch_size(6).drop_last(true);
    assert_says(until_error(&mut short.build().unwrap()).1, &["too few samples"]);
    let all_bad = || {
        folder
            .ids()
            .try_map(|_, _| Err::<i64, _>("no".into()))
            .filter(|_, _| true)
            .steps_per_epoch(3)
    };
    let error = until_error(&mut all_bad().skip_bad_samples(50).build().unwrap()).1;
    assert_says(error, &["more than the 50", "map failed on record", "0001.jsonl: no"]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let folder = Folder::with(&[5, 5]);
    let (ids, two) = (|| folder.ids(), Topology::new(0, 2).unwrap());
    let node = Node::builder().threads(1).unwrap().remove(0);
    let of_dataset = || Loader::builder(vec![1i64]).topology(Topology::single());
    for (builder, parts) in [
        (ids().topology(two), &["2 ranks", "`steps_per_epoch(n)`", "`single_pass(&cluster)`"][..]),
        (ids().topology(two).single_pass(&node), &["`Cluster`"]),
        (ids().steps_per_epoch(2).single_pass(&node), &["one of"]),
        (ids().steps_per_epoch(0), &["`steps_per_epoch`"]),
        (ids().steps_per_epoch(3).accumulate(2), &["3 is no positive multiple of the 2"]),
        (ids().lanes(3), &["`lanes` is 3", "which is 2"]),
        (ids().lanes(0), &["`lanes` is 0"]),
        (ids().shuffle_bytes(0), &["`shuffle_bytes`"]),
        (ids().skip_bad_share(0.1), &["`skip_bad_samples`"]),
        (ids().sampler(batchline::sampler::Global::eval()), &["no `sampler`"]),
        (ids().map(|_, _| vec![1]).pack_tokens(0).map(|_, _| 0), &["0 tokens"]),
        (
            ids().map(|_, _| vec![1]).pack_tokens(4).flat_map(|_, _| [0]),
            &["`flat_map` must come before"],
        ),
        (
            Loader::from_iterator(0..5).topology(Topology::single()).shuffle_window(3),
            &["live source"],
        ),
        (of_dataset().filter(|_, _| true), &["`filter` is for a stream", "filter_map"]),
        (of_dataset().steps_per_epoch(4), &["`steps_per_epoch` is for a stream"]),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_says(error, parts);
    }
}

#[test]
fn labels_that_one_shard_cannot_number_are_refused() {
    let folder = Folder::new();
    folder
        .write("0.tar", files::tar(["cat/1.png", "dog/2.png"].map(|name| (name.into(), vec![1]))));
    let builder = Loader::from_shards(ImageShards::open(folder.path("0.tar")).unwrap());
    let mut loader = builder.topology(Topology::single()).skip_bad_samples(9).build().unwrap();
    assert_says(until_error(&mut loader).1, &["0.tar", "classes", "pack them"]);
}

#[test]
fn a_field_that_no_record_has_is_warned_of_or_is_an_error_that_lists_the_others() {
    #[derive(Deserialize)]
    struct Misspelt {
        txet: Option<String>,
    }
    let folder = Folder::with(&[3]);
    let ((), log) = traced(|| {
        let builder = Loader::from_shards(Shards::<Misspelt>::open(folder.path("*")).unwrap());
        assert!(
            epoch(&mut builder.topology(Topology::single()).build().unwrap())[0][0].txet.is_none()
        );
    });
    assert_says(log, &["WARN", "txet"]);

    folder.write("0000.jsonl", r#"{"id": 1, "body": "a"}"#);
    let error = until_error(&mut folder.ids().build().unwrap()).1;
    assert_says(error, &["missing field `text`", r#"has ["id", "body"]"#]);
}

#[test]
fn more_ranks_than_shards_work_with_a_warning() {
    let folder = Folder::with(&[11]);
    let ranks = on_ranks(3, |node| {
        let cluster = Cluster::blocking_join(node).unwrap();
        let builder = folder.ids().topology(node.topology()).batch_size(2).single_pass(&cluster);
        let (mut loader, log) = traced(|| builder.build().unwrap());
        assert_says(log, &["WARN", "by 3 ranks", "only 1 shard"]);
        // The trainer's own collectives go between the loader's.
        let step = |batch: batchline::Result<_>| cluster.blocking_barrier().and(batch).unwrap();
        [(); 2].map(|()| Vec::from_iter(loader.epoch().into_iter().map(step)))
    });
    for epoch in 0..2 {
        assert!(ranks.iter().all(|rank| rank[epoch].len() == 2));
        let all = ranks.iter().flat_map(|rank| valid(&rank[epoch])).collect();
        assert_eq!(sorted(all), Vec::from_iter(0..11));
    }
}

#[test]
fn one_ranks_failure_ends_the_pass_on_all() {
    let folder = Folder::with(&[10]);
    folder.write("1.jsonl", "{\"id\":3,\"text\":\"\"}\n{oops\n");
    let ranks = on_ranks(2, |node| {
        let builder = folder.ids().topology(node.topology()).shuffle_window(0).single_pass(node);
        until_error(&mut builder.build().unwrap())
    });
    assert!(ranks.iter().all(|rank| rank.0.len() == 1));
    assert_says(&ranks[0].1, &["rank 1's loader failed", "1.jsonl: line 2"]);
    assert_eq!(ranks[1].1.kind(), ErrorKind::Data);

    for error in on_ranks(2, |node| {
        let builder = folder.ids().topology(node.topology()).seed(node.topology().rank().into());
        until_error(&mut builder.skip_bad_samples(1).single_pass(node).build().unwrap()).1
    }) {
        assert_says(error, &["rank 1's loader has other shards or settings"]);
    }
}

#[test]
fn a_timeout_names_the_record_in_a_stuck_filter() {
    let (folder, (_release, stuck)) = (Folder::with(&[9]), mpsc::channel::<()>());
    let ((entered, has_entered), stuck) = (mpsc::channel(), Mutex::new(stuck));
    let builder = folder.ids().timeout(Duration::from_millis(100)).filter(move |&id, _| {
        id != 4 || entered.send(()).is_ok() && stuck.lock().unwrap().recv().is_ok()
    });
    let mut loader = builder.build().unwrap();
    has_entered.recv().unwrap();
    let error = until_error(&mut loader).1;
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_says(error, &["`filter`", "record 4 of", "0000.jsonl"]);
    drop(_release);
}
