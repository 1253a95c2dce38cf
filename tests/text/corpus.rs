use std::path::Path;

use batchline::batch::DType;
use batchline::dataset::MemoryHint;
use batchline::text::{Corpus, CorpusWriter, Overlong, Packed, Packing, TokenWindows, Tokens};
use batchline::{Dataset, ErrorKind, KeyedRng, Loader, State, Storage, Topology};

use crate::{assert_says, in_order};

pub fn write(prefix: &Path, vocabulary: u32, documents: &[Vec<u32>]) -> Corpus {
    let mut writer = CorpusWriter::create(&Storage::new(), prefix, vocabulary).unwrap();
    documents.iter().for_each(|document| writer.push(document).unwrap());
    writer.finish().unwrap()
}

pub fn documents_of(corpus: &Corpus) -> Vec<Vec<u32>> {
    (0..corpus.len()).map(|index| corpus.get(index).unwrap()).collect()
}

/// Each is its number, over and over. A few are empty, and a few very long.
fn uneven(count: u32) -> Vec<Vec<u32>> {
    let rng = &mut KeyedRng::new(count.into());
    let mut len = || [0, 1, 9, 30, 30, 2000][rng.below(6) as usize] + rng.below(2) * rng.below(9);
    (0..count).map(|number| vec![number; len() as usize]).collect()
}

#[test]
fn documents_come_back_under_every_name_of_their_files() {
    let (folder, documents) = (tempfile::tempdir().unwrap(), uneven(50));
    let path = |name: &str| folder.path().join(name);
    assert_eq!(write(&path("v1.0-a"), 1 << 16, &documents[..20]).dtype(), DType::U16);
    assert_eq!(write(&path("v1.0-b.bin"), (1 << 16) + 1, &documents[20..]).dtype(), DType::I32);
    for name in ["v1.0-a", "v1.0-a.bin", "v1.0-a.idx"] {
        assert_eq!(documents_of(&Corpus::open(path(name)).unwrap()), documents[..20]);
    }
    for name in ["", "*", "*.idx", "v1.0-{a,b}"] {
        let corpus = Corpus::open(path(name)).unwrap();
        assert_eq!(documents_of(&corpus), documents);
        assert_eq!(corpus.lengths().unwrap(), Vec::from_iter(documents.iter().map(Vec::len)));
        assert_eq!(corpus.token_count(), documents.concat().len() as u64);
    }
    assert_says(Corpus::open(path("other")).unwrap_err(), &["other.idx"]);
}

#[test]
fn a_document_s_hint_is_its_own_in_any_batch() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("a"), 10, &[vec![1, 2], vec![3]]);
    write(&folder.path().join("b"), 10, &[vec![4, 5]]);
    let corpus = Corpus::open(folder.path()).unwrap();
    let hints = |indices: &[u64]| {
        let mut hints = Vec::new();
        corpus.memory_hints(indices, &mut hints);
        hints
    };
    let [first, second, third] = hints(&[0, 1, 2])[..] else { panic!("not one for each") };
    assert!(first != second && first != third && second != third);
    assert_eq!(hints(&[2, 3, 0]), [third, MemoryHint::default(), first]);
}

#[test]
fn an_unfinished_writer_leaves_the_old_files() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("c");
    write(&prefix, 10, &[vec![1, 2]]);
    let mut writer = CorpusWriter::create(&Storage::new(), &prefix, 10).unwrap();
    writer.push(&[3]).unwrap();
    assert_says(writer.push(&[10]).unwrap_err(), &["document 1", "token 10"]);
    drop(writer);
    assert_eq!(documents_of(&Corpus::open(&prefix).unwrap()), [[1, 2]]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn windows_say_where_their_documents_are() {
    let (folder, documents) = (tempfile::tempdir().unwrap(), uneven(300));
    let (corpus, all) = (write(&folder.path().join("c"), 300, &documents), documents.concat());
    for windows in [corpus.windows(37), corpus.windows(37).positioned_reads(true)] {
        let builder = Loader::builder(windows.clone()).topology(Topology::single()).batch_size(5);
        let batches = in_order(builder.collate(Tokens::<i64>::new().segments(true)));
        let inputs = batches.iter().flat_map(|batch| batch.inputs.iter().map(|&it| it as u32));
        assert!(inputs.eq(all[..(all.len() - 1) / 37 * 37].iter().copied()));
        for batch in batches {
            // A document's tokens are all the same, and differ from the next one's.
            let rows = || batch.inputs.chunks(37).map(|row| row.chunk_by(|a, b| a == b));
            let ids = rows().flat_map(|row| (1..).zip(row).flat_map(|(id, it)| vec![id; it.len()]));
            assert!(ids.eq(batch.segment_ids.as_ref().unwrap().iter().copied()));
            let positions = rows().flatten().flat_map(|segment| 0..segment.len() as i64);
            assert!(positions.eq(batch.positions.as_ref().unwrap().iter().copied()));
            let ends = batch.cumulative_lengths.as_ref().unwrap();
            let lengths = ends.windows(2).map(|pair| (pair[1] - pair[0]) as usize);
            assert!(ends[0] == 0 && lengths.eq(rows().flatten().map(<[_]>::len)));
        }
        let row = windows.get(3).unwrap().to_row().unwrap();
        let lengths = row.tokens().chunk_by(|a, b| a == b).map(<[_]>::len);
        assert!(row.tokens() == &all[111..148] && lengths.eq(row.segment_lens().iter().copied()));
    }

    let bare = TokenWindows::open(&[folder.path().join("c.bin")], DType::U16, 37).unwrap();
    assert_eq!(bare.fingerprint(), corpus.windows(37).fingerprint());
    let builder = Loader::builder(bare).topology(Topology::single());
    let mut loader = builder.collate(Tokens::<u32>::new().segments(true)).build().unwrap();
    assert_says(loader.epoch().into_iter().next().unwrap().unwrap_err(), &["`Corpus`"]);
    assert!(Loader::builder(corpus.windows(0)).topology(Topology::single()).build().is_err());
}

#[test]
fn an_index_that_does_not_fit_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (prefix, documents) = (folder.path().join("c"), vec![vec![1; 5], vec![2; 6], vec![3; 7]]);
    let damaged = |end: &str, change: &dyn Fn(&mut Vec<u8>)| {
        write(&prefix, 10, &documents);
        let mut bytes = std::fs::read(prefix.with_extension(end)).unwrap();
        change(&mut bytes);
        std::fs::write(prefix.with_extension(end), bytes).unwrap();
        Corpus::open(&prefix)
    };
    let shorter = |bytes: &mut Vec<u8>| bytes.truncate(bytes.len() - 2);
    assert_says(
        damaged("bin", &shorter).unwrap_err(),
        &["c.idx does not fit", "c.bin", "34 bytes", "36"],
    );
    assert_says(damaged("bin", &|bytes| bytes.extend([0, 0])).unwrap_err(), &["does not fit"]);
    assert_says(damaged("idx", &shorter).unwrap_err(), &["c.idx", "cut"]);
    assert_says(damaged("idx", &|bytes| bytes[17] = 4).unwrap_err(), &["I32"]);

    // Any other byte is refused at once, or when a document that it is about is read.
    let size = 34 + 3 * 12 + 4 * 8;
    for (at, bit) in (0..size).flat_map(|at| [(at, 1), (at, 4), (at, 128)]) {
        let Ok(corpus) = damaged("idx", &|bytes| bytes[at] ^= bit) else { continue };
        let read = (0..3).map(|index| corpus.get(index)).collect::<Result<Vec<_>, _>>();
        // Only the boundaries are stored once, and moving one loses no token.
        assert!(
            read.is_err() || at >= size - 32 && read.unwrap().concat() == documents.concat(),
            "{at}"
        );
        let _ = corpus.windows(4).get(2).unwrap().to_row();
    }
}

#[test]
fn a_vocabulary_catches_tokens_of_the_wrong_width() {
    let folder = tempfile::tempdir().unwrap();
    let corpus = write(&folder.path().join("c"), 100, &[vec![7, 8, 9, 99, 7, 8]]);
    assert!(corpus.clone().vocabulary(100).get(0).is_ok());
    assert_says(
        corpus.clone().vocabulary(99).get(0).unwrap_err(),
        &["99, which is past the vocabulary"],
    );
    assert!(corpus.vocabulary(99).windows(3).get(0).unwrap().to_vec().is_err());
    std::fs::remove_file(folder.path().join("c.idx")).unwrap();
    let wide = TokenWindows::open(&[folder.path().join("c.bin")], DType::U32, 2).unwrap();
    assert_says(wide.vocabulary(100).get(0).unwrap().to_vec().unwrap_err(), &["not U32"]);
}

#[test]
fn a_saved_plan_gives_the_same_rows_and_knows_its_documents() {
    let (folder, documents) = (tempfile::tempdir().unwrap(), uneven(200));
    let (corpus, path) =
        (write(&folder.path().join("c"), 200, &documents), folder.path().join("plan.bl"));
    let planned = corpus.packed(64, Overlong::Split).unwrap();
    planned.save(&path).unwrap();
    let opened = Packed::open(corpus, &path).unwrap();
    assert_eq!((opened.row_len(), opened.fill()), (64, planned.fill()));
    let batches = |rows| {
        in_order(Loader::builder(rows).topology(Topology::single()).collate(Packing::<u32>::new(0)))
    };
    assert_eq!(batches(opened), batches(planned));

    let other = write(&folder.path().join("d"), 300, &[&documents[1..], &[vec![5]]].concat());
    assert_eq!(Packed::open(other.clone(), &path).unwrap_err().kind(), ErrorKind::Mismatch);
    let list = batchline::list::ListWriter::<u8>::create(&path, Default::default()).unwrap();
    list.finish().unwrap();
    assert_says(Packed::open(other, &path).unwrap_err(), &["plan.bl", "no packing plan"]);
}

#[test]
fn a_row_length_from_a_plan_reserves_no_vast_memory() {
    let (folder, documents) = (tempfile::tempdir().unwrap(), vec![vec![7u32; 3]]);
    let path = folder.path().join("plan.bl");
    let planned = Packed::new(documents.clone(), [3], u32::MAX as usize, Overlong::Error).unwrap();
    planned.save(&path).unwrap();
    let opened = Packed::open(documents, path).unwrap();
    // With room for all their tokens, so many rows would not fit in the address space.
    let rows = Vec::from_iter((0..8000).map(|_| opened.get(0).unwrap()));
    assert!(rows.iter().all(|row| row.tokens() == [7; 3]));
}

/// The file is never to be written again.
#[test]
fn a_stored_plan_opens() {
    let documents = Vec::from_iter([5, 0, 11, 3, 2, 6].map(|len| vec![len; len as usize]));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/text/fixtures/plan-1.bl");
    let packed = Packed::open(documents, path).unwrap();
    let rows =
        Vec::from_iter((0..packed.len()).map(|row| Vec::from_iter(packed.documents_in(row))));
    assert_eq!(rows, [vec![2], vec![5, 4], vec![0, 2], vec![3]]);
    assert_eq!(packed.get(2).unwrap().tokens(), [5, 5, 5, 5, 5, 11, 11, 11]);
}

/// The files are never to be written again. The states hold the fingerprints and the digests.
#[test]
fn stored_states_resume_on_a_stored_corpus() {
    fn resumed<D: Dataset>(
        dataset: D,
        state: State,
        tokens: fn(D::Item) -> Vec<u32>,
    ) -> Vec<Vec<u32>> {
        let builder = Loader::builder(dataset).topology(Topology::single()).batch_size(2).seed(7);
        let mut loader = builder.map(move |it, _| tokens(it)).resume(state).build().unwrap();
        loader.epoch().into_iter().flat_map(|batch| batch.unwrap().into_data()).collect()
    }
    let _watchdog = crate::common::watchdog();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/text/fixtures");
    let corpus = Corpus::open(fixtures.join("corpus")).unwrap();
    let cases = std::fs::read(fixtures.join("corpus-states.json")).unwrap();
    let [documents, windows, rows]: [(State, Vec<Vec<u32>>); 3] =
        serde_json::from_slice(&cases).unwrap();
    let packed = corpus.packed(8, Overlong::Split).unwrap();
    assert_eq!(resumed(packed, rows.0, |row| row.tokens().to_vec()), rows.1);
    assert_eq!(resumed(corpus.windows(8), windows.0, |it| it.to_vec().unwrap()), windows.1);
    assert_eq!(resumed(corpus, documents.0, |document| document), documents.1);
}
