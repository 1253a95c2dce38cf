use std::collections::BTreeSet;

use batchline::list::{Codec, ListWriter};
use batchline::loader::filter_map;
use batchline::sampler::LengthBuckets;
use batchline::text::{Document, Overlong, Packed, Packing, Padding, Prompted};
use batchline::{Dataset, Loader, SerializedList, Topology};

use crate::{common, in_order};

#[test]
fn padding_gives_tokens_and_both_masks() {
    let documents =
        vec![Prompted::new(vec![1, 2, 3], 2), Prompted::new(vec![4], 0), Prompted::new(vec![], 0)];
    let builder = || Loader::builder(documents.clone()).batch_size(2);
    let right = in_order(builder().collate(Padding::<i64>::new(9)));
    assert_eq!(*right[0].tokens, [1, 2, 3, 4, 9, 9]);
    assert_eq!(*right[0].attention_mask, [1, 1, 1, 1, 0, 0]);
    assert_eq!(*right[0].loss_mask, [0, 0, 1, 1, 0, 0]);
    assert_eq!((&*right[1].tokens, &*right[1].attention_mask), (&[9][..], &[0][..]));

    let left = builder().collate(Padding::<u32>::new(9).left(true).multiple_of(4));
    let left = in_order(left.topology(Topology::new(1, 2).unwrap())).remove(0);
    assert_eq!((left.valid(), &*left.tokens), (&[true, false][..], &[9, 9, 9, 4, 9, 1, 2, 3][..]));
    assert_eq!(*left.loss_mask, [0, 0, 0, 1, 0, 0, 0, 0]);
    assert!(builder().collate(Padding::<u32>::new(9).multiple_of(0)).build().is_err());
}

#[test]
fn packing_gives_segments_and_positions_and_treats_long_documents_as_told() {
    let documents = || vec![vec![1, 2], vec![], vec![3, 4, 5, 6, 7, 8, 9], vec![10]];
    let pack = |overlong| Packed::new(documents(), [2, 0, 7, 1], 5, overlong);
    let batch = |packed| {
        in_order(Loader::builder(packed).batch_size(9).collate(Packing::<u32>::new(99))).remove(0)
    };
    assert_eq!(pack(Overlong::Error).unwrap_err().sample(), Some(2));
    let truncated = batch(pack(Overlong::Truncate).unwrap());
    assert_eq!(*truncated.tokens, [3, 4, 5, 6, 7, 1, 2, 10, 99, 99]);
    assert_eq!(truncated.segment_ids.row(1), [1, 1, 2, 0, 0]);
    let split = batch(pack(Overlong::Split).unwrap());
    assert_eq!(*split.tokens, [3, 4, 5, 6, 7, 1, 2, 8, 9, 10]);
    assert_eq!(*split.segment_ids, [1, 1, 1, 1, 1, 1, 1, 2, 2, 3]);
    assert_eq!(*split.positions, [0, 1, 2, 3, 4, 0, 1, 0, 1, 0]);
    assert_eq!(*split.loss_mask, [0, 1, 1, 1, 1, 0, 1, 0, 1, 0]);

    assert!(Packed::new(documents(), [2], 5, Overlong::Split).is_err());
    let stale = Packed::new(documents(), [3, 0, 0, 0], 5, Overlong::Error).unwrap();
    assert!(stale.get(0).unwrap_err().to_string().contains("2 tokens, but it was packed as 3"));
}

#[test]
fn filter_map_keeps_the_order_converts_once_and_names_a_failure() {
    let _watchdog = common::watchdog();
    let writer = || ListWriter::in_memory(Codec::Postcard).unwrap();
    let seen = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(0));
    let count = seen.clone();
    let list = filter_map(Vec::from_iter(0..5000), writer(), move |number: u32| {
        count.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Ok(number.is_multiple_of(3).then_some(number))
    });
    assert!(list.unwrap().iter().map(Result::unwrap).eq((0..5000).step_by(3)));
    assert_eq!(seen.load(std::sync::atomic::Ordering::Relaxed), 5000);
    let failed = filter_map(vec!["1", "x"], writer(), |text| Ok(Some(text.parse()?)));
    assert_eq!(failed.unwrap_err().sample(), Some(1));
    assert!(filter_map(vec![], writer(), |number| Ok(Some(number))).unwrap().is_empty());
}

/// GSM8K with a token per byte, and each problem's length.
fn gsm8k() -> Option<(SerializedList<Prompted>, Vec<usize>)> {
    let text = std::fs::read_to_string(common::shared("data/jsonl/gsm8k_test.jsonl")?).unwrap();
    let lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let list = filter_map(lines, ListWriter::in_memory(Codec::Postcard).unwrap(), |line| {
        let problem: std::collections::HashMap<String, String> = serde_json::from_str(&line)?;
        let text = format!("{}\n{}", problem["question"], problem["answer"]);
        Ok(Some(Prompted::new(
            text.bytes().map(u32::from).collect(),
            problem["question"].len() + 1,
        )))
    });
    let list = list.unwrap();
    let lengths = list.iter().map(|problem| problem.unwrap().tokens().len()).collect();
    Some((list, lengths))
}

#[test]
fn buckets_pad_under_three_percent_change_companions_and_balance_ranks() {
    let _watchdog = common::watchdog();
    let Some((list, lengths)) = gsm8k() else { return };
    let epochs = |rank, world| {
        let mut loader = Loader::builder(list.clone())
            .sampler(LengthBuckets::new(lengths.clone(), 4096).unwrap())
            .topology(Topology::new(rank, world).unwrap())
            .collate(Padding::<u32>::new(0))
            .build()
            .unwrap();
        [(); 2].map(|()| loader.epoch().into_iter().map(Result::unwrap).collect::<Vec<_>>())
    };
    let companions = epochs(0, 1).map(|batches| {
        let padded: usize = batches.iter().map(|batch| batch.tokens.len()).sum();
        assert!(lengths.iter().sum::<usize>() as f64 / padded as f64 > 0.97);
        assert!(batches.iter().all(|batch| batch.tokens.len() <= 4096));
        BTreeSet::from_iter(
            batches.iter().map(|batch| BTreeSet::from_iter(batch.indices().to_vec())),
        )
    });
    assert!(companions[0].intersection(&companions[1]).count() < companions[0].len() / 10);

    let ranks = [0, 1, 2, 3].map(|rank| epochs(rank, 4).into_iter().next().unwrap());
    let costs = |step: usize| ranks.each_ref().map(|rank| rank[step].tokens.len());
    let slowest: usize =
        (0..ranks[0].len()).map(|step| costs(step).into_iter().max().unwrap()).sum();
    let all: usize = (0..ranks[0].len()).flat_map(costs).sum();
    assert!(all as f64 / (4 * slowest) as f64 > 0.97);
}

#[test]
fn packed_rows_are_over_98_percent_full_with_no_document_split() {
    let _watchdog = common::watchdog();
    let Some((list, lengths)) = gsm8k() else { return };
    let packed = Packed::new(list.clone(), lengths.clone(), 4096, Overlong::Error).unwrap();
    let fill = lengths.iter().sum::<usize>() as f64 / (packed.len() * 4096) as f64;
    assert!(fill > 0.98 && fill == packed.fill(), "{fill}");
    let mut seen = Vec::new();
    for row in 0..packed.len() {
        let whole = packed.documents_in(row).flat_map(|at| list.get(at).unwrap().tokens().to_vec());
        assert_eq!(packed.get(row).unwrap().tokens(), whole.collect::<Vec<_>>());
        seen.extend(packed.documents_in(row));
    }
    seen.sort();
    assert_eq!(seen, Vec::from_iter(0..list.len()));
}
