//! Values that saved states rest on. A change to one makes users' resumes fail or differ.

use batchline::batch::DType;
use batchline::dataset::{Concat, Subset};
use batchline::sampler::Global;
use batchline::text::{Overlong, Packed, TokenWindows};
use batchline::{Dataset, Loader, SerializedList, Topology};

use crate::common::watchdog;
use crate::support::*;

#[test]
fn datasets_keep_their_fingerprints() {
    let lengths = [3, 5, 2, 9, 1, 4];
    let documents = SerializedList::from_records(lengths.map(|len| vec![7u32; len])).unwrap();
    let packed = Packed::new(documents.clone(), lengths, 8, Overlong::Split).unwrap();
    let rows = (0..packed.len()).map(|row| Vec::from_iter(packed.documents_in(row)));
    assert_eq!(Vec::from_iter(rows), [vec![3], vec![1, 0], vec![5, 2, 3, 4]]);

    let folder = tempfile::tempdir().unwrap();
    let shard = folder.path().join("a.bin");
    std::fs::write(&shard, Vec::from_iter((0..5000u16).flat_map(u16::to_le_bytes))).unwrap();
    let fingerprints = [
        TokenWindows::open(&[shard], DType::U16, 16).unwrap().fingerprint(),
        Concat::new([documents.clone(), documents.clone()]).fingerprint(),
        Subset::new(documents.clone(), [4, 1, 1]).unwrap().fingerprint(),
        Subset::range(documents, 1..4).unwrap().fingerprint(),
        packed.fingerprint(),
    ];
    assert_eq!(
        fingerprints.map(Option::unwrap),
        [
            14235241588455667468,
            2410020727999446828,
            7808003015172709087,
            3528333457266433251,
            8818689255205867137
        ]
    );
}

#[test]
#[cfg(feature = "image")]
fn an_image_folder_keeps_its_fingerprint() {
    let root = tempfile::tempdir().unwrap();
    for name in ["cat/a.jpg", "cat/deep/b.png", "dog/c.jpg", "loose.jpg"] {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, name).unwrap();
    }
    let folder = batchline::vision::ImageFolder::open(&root).unwrap();
    assert_eq!(folder.fingerprint(), Some(7350781120572053040));
}

#[test]
fn batches_rows_and_stand_ins_keep_their_random_streams() {
    let _watchdog = watchdog();
    let dataset = FromFn(1000, |index| if index == 5 { Err("torn".into()) } else { Ok(index) });
    let mut loader = Loader::builder(dataset)
        .topology(Topology::single())
        .sampler(Global::eval())
        .batch_size(4)
        .seed(7)
        .skip_bad_samples(1)
        .collate_with(|rows| {
            let of_batch = rows.rng().next_u64();
            Ok((of_batch, rows.map(|item, context| Ok((item, context.rng().next_u64())))?))
        })
        .build()
        .unwrap();
    let batch = loader.epoch_at(2).into_iter().nth(1).unwrap().unwrap();
    let (of_batch, rows) = batch.into_data();
    assert_eq!(
        (of_batch, rows[0], rows[1]),
        (2042466208480389153, (4, 12174255380297363719), (682, 7604320473313112491))
    );
}
