use batchline::loader::Builder;
use batchline::sampler::{LengthBuckets, Sampler};
use batchline::text::{Conversation, Overlong, Packed, Packing, Padding, Prompted, TokenColumn};
use batchline::{Collator, Dataset, Loader, SerializedList, Topology};
use serde_json::json;

use crate::recorder::traced;
use crate::{assert_says, common, in_order};

fn chats() -> Vec<Conversation> {
    let first = Conversation::new().turn(&[1, 2], false).turn(&[3], true).turn(&[4], false);
    vec![first.turn(&[5], true), Conversation::new().turn(&[6], false).turn(&[7], true)]
}

#[test]
fn labels_ignore_all_but_the_marked_turns() {
    let padded =
        Loader::builder(chats()).batch_size(2).collate(Padding::<i64>::new(0).labels(-100));
    let labels = [-100, -100, 3, -100, 5, -100, 7, -100, -100, -100];
    assert_eq!(**in_order(padded)[0].labels.as_ref().unwrap(), labels);

    let rows = Packed::new(chats(), [5, 2], 9, Overlong::Error).unwrap();
    let collator = Packing::<i64>::new(0).labels(-100).cumulative_lengths(true);
    let batch = in_order(Loader::builder(rows).collate(collator)).remove(0);
    assert_eq!(**batch.labels.as_ref().unwrap(), labels[..9]);
    assert_eq!(**batch.cumulative_lengths.as_ref().unwrap(), [0, 5, 7, 9]);
}

#[test]
fn a_column_of_ids_is_documents_with_targets() {
    let list = SerializedList::from_records([
        json!({"ids": [1, 2, 3, 4, 5], "mask": [0, 0, 1, 0, 1], "labels": [-100, -100, 3, -100, 5]}),
        json!({"ids": [6, 7], "mask": [false, true], "labels": [-1, 7]}),
        json!({"ids": [8, 9], "mask": [1], "labels": [9, -100]}),
    ]);
    let column = |name| TokenColumn::new(list.clone().unwrap(), name).unwrap();
    assert_eq!(column("ids").lengths().unwrap(), [5, 2, 2]);
    assert_eq!(column("ids").get(1).unwrap(), Conversation::new().turn(&[6, 7], true));
    for column in [column("ids").mask_field("mask"), column("ids").labels_field("labels")] {
        assert_eq!([0, 1].map(|index| column.get(index).unwrap()), *chats());
    }
    assert_says(column("ids").mask_field("mask").get(2).unwrap_err(), &["1 values for 2 tokens"]);
    assert_says(column("ids").labels_field("labels").get(2).unwrap_err(), &["`labels` differs"]);
    assert_says(
        column("input_ids").lengths().unwrap_err(),
        &["record 0", "`input_ids`", "\"ids\""],
    );
    assert!(column("labels").get(0).is_err());
}

/// The one kind of flaw in two epochs, with its count in each. It is warned of once.
fn flaw<Item: 'static, C: Collator<Item>>(builder: Builder<Item, C>) -> Option<(String, u64)> {
    let _watchdog = common::watchdog();
    let (stats, log) = traced(|| {
        let mut loader = builder.topology(Topology::single()).build().unwrap();
        (0..2).for_each(|_| loader.epoch().into_iter().for_each(|batch| drop(batch.unwrap())));
        loader.stats()
    });
    assert!(stats.flaws().count() <= 1 && log.matches("WARN").count() == stats.flaws().count());
    stats.flaws().next().map(|(what, count)| (what.to_owned(), count / 2))
}

#[test]
fn what_would_train_on_nothing_is_counted_and_warned_of() {
    let prompted = |len, prompt| Prompted::new(vec![1; len], prompt);
    let packed = |documents: Vec<Prompted>, lens: &[usize], overlong| {
        let rows = Packed::new(documents, lens.iter().copied(), 8, overlong).unwrap();
        flaw(Loader::builder(rows).collate(Packing::<u32>::new(0)))
    };
    let long = || vec![prompted(12, 9), prompted(12, 8), prompted(12, 0), prompted(5, 2)];
    let (what, count) = packed(long(), &[12, 12, 12, 5], Overlong::Truncate).unwrap();
    assert!(what.contains("Truncate") && count == 2, "{count} {what}");
    let (what, count) = packed(long(), &[12, 12, 12, 5], Overlong::Split).unwrap();
    assert!(what.contains("split from their prompts") && count == 2, "{count} {what}");

    let short = || vec![prompted(3, 7), prompted(3, 1), prompted(0, 0)];
    let padded = flaw(Loader::builder(short()).collate(Padding::<u32>::new(0)));
    assert!(padded.as_ref().is_some_and(|(what, count)| what.contains("no target") && *count == 1));
    assert_eq!(packed(short(), &[3, 3, 0], Overlong::Error), padded);
    assert_eq!(packed(vec![prompted(5, 2)], &[5], Overlong::Truncate), None);

    let buckets = || Loader::builder(vec![0; 4]).sampler(LengthBuckets::new([5; 4], 10).unwrap());
    let (what, count) = flaw(buckets().batch_size(4)).unwrap();
    assert!(what.contains("`batch_size`") && count == 2);
    assert_eq!(flaw(buckets()), None);
}

#[test]
fn the_token_budget_holds_under_a_multiple() {
    let documents = Vec::from_iter((0..200).map(|number| vec![1; 1 + number * 7 % 60]));
    let buckets = LengthBuckets::new(documents.iter().map(Vec::len), 256).unwrap();
    let largest = |buckets: LengthBuckets| {
        let builder =
            Loader::builder(documents.clone()).topology(Topology::single()).sampler(buckets);
        let mut loader = builder.collate(Padding::<u32>::new(0).multiple_of(16)).build().unwrap();
        loader.epoch().into_iter().map(|batch| batch.unwrap().tokens.len()).max().unwrap()
    };
    assert!(largest(buckets.clone()) > 256);
    assert_eq!(largest(buckets.clone().multiple_of(16).unwrap()), 256);
    assert_eq!(buckets.clone().multiple_of(1).unwrap().describe(), buckets.describe());
    assert_says(buckets.multiple_of(300).unwrap_err(), &["multiple of 300", "256"]);
}
