//! A resume notices token files that changed beyond their first bytes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use batchline::batch::DType;
use batchline::dataset::{Concat, Subset, Zip};
use batchline::loader::Builder;
use batchline::text::{Inputs, Overlong, Packed, TokenWindows, Window};
use batchline::{BoxError, Dataset, ErrorKind, KeyedRng, Loader, State, Topology};
use serde_json::{Value, json};

use crate::common::watchdog;

/// A state of version 2, its bytes in postcard, and the tokens of the batch that followed it.
const VERSION_2: &str = include_str!("../fixtures/state-v2.json");

fn tokens(bytes: usize) -> Vec<u8> {
    let mut rng = KeyedRng::new(0);
    (0..bytes / 8).flat_map(|_| rng.next_u64().to_le_bytes()).collect()
}

fn open(folder: &Path, bytes: &[u8], copies: usize) -> TokenWindows {
    let mut file = tempfile::NamedTempFile::new_in(folder).unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    let path: PathBuf = file.keep().unwrap().1;
    TokenWindows::open(&vec![path; copies], DType::U16, 4).unwrap()
}

fn builder(windows: &TokenWindows) -> Builder<Window, Inputs<u32>> {
    let builder = Loader::builder(windows.clone()).topology(Topology::single());
    builder.batch_size(2).seed(7).collate(Inputs::new())
}

fn first_batch(builder: Builder<Window, Inputs<u32>>) -> (State, Vec<u32>) {
    let batch = builder.build().unwrap().epoch().into_iter().next().unwrap().unwrap();
    (batch.state(), batch.to_vec())
}

#[test]
fn a_change_further_on_is_refused_but_version_1_resumes() {
    let (_watchdog, folder) = (watchdog(), tempfile::tempdir().unwrap());
    for (size, copies, change) in [
        (2 << 20, 1, 1_234_567..1_234_568),
        (16 << 20, 1, 9_000_000..9_040_000),
        (1 << 20, 3000, (1 << 20) - 1..1 << 20),
    ] {
        let mut bytes = tokens(size);
        let old = open(folder.path(), &bytes, copies);
        let (state, _) = first_batch(builder(&old));
        builder(&open(folder.path(), &bytes, copies)).resume(state.clone()).build().unwrap();

        bytes[change].iter_mut().for_each(|byte| *byte ^= 1);
        let new = open(folder.path(), &bytes, copies);
        assert_eq!(new.fingerprint(), old.fingerprint());
        let error = builder(&new).resume(state.clone()).build().unwrap_err();
        assert!(error.kind() == ErrorKind::Mismatch && error.to_string().contains("digest"));
        assert_ne!(
            builder(&new).build().unwrap().summary(),
            builder(&old).build().unwrap().summary()
        );

        let mut released = serde_json::to_value(&state).unwrap();
        released.as_object_mut().unwrap().remove("extras");
        released["version"] = 1.into();
        let (next, _) =
            first_batch(builder(&new).resume(serde_json::from_value::<State>(released).unwrap()));
        assert!(builder(&old).resume(next).build().is_err());
    }
}

struct Digested(Option<u64>);

impl Dataset for Digested {
    type Item = Vec<u32>;

    fn len(&self) -> u64 {
        2
    }

    fn get(&self, _: u64) -> Result<Vec<u32>, BoxError> {
        Ok(vec![1])
    }

    fn digest(&self) -> Option<u64> {
        self.0
    }
}

#[test]
fn every_wrapper_passes_a_digest_on() {
    let wrapped = |digest| {
        let (part, plain) = (|| Digested(digest), || Digested(None));
        [
            Arc::new(part()).digest(),
            Subset::range(part(), 0..1).unwrap().digest(),
            Packed::new(part(), [1, 1], 4, Overlong::Split).unwrap().digest(),
            Concat::new([plain(), part()]).digest(),
            Zip::new(part(), plain()).unwrap().digest(),
        ]
    };
    assert_eq!(wrapped(None), [None; 5]);
    // Saved states hold these.
    assert_eq!(
        wrapped(Some(1)).map(Option::unwrap),
        [1, 1, 1, 935533381143019749, 2806482627441532945]
    );
}

#[test]
fn a_version_2_state_resumes_to_the_same_batch() {
    let (_watchdog, folder) = (watchdog(), tempfile::tempdir().unwrap());
    let windows = open(folder.path(), &tokens(3_000_008), 9);
    let (state, bytes, expected): (State, Vec<u8>, Vec<u32>) =
        serde_json::from_str(VERSION_2).unwrap();
    assert_eq!(postcard::from_bytes::<State>(&bytes).unwrap(), state);
    assert_eq!(first_batch(builder(&windows).resume(state)).1, expected);
}

#[test]
fn both_versions_survive_every_format_and_a_newer_one_is_refused() {
    let [new, _, _]: [Value; 3] = serde_json::from_str(VERSION_2).unwrap();
    let mut old = new.clone();
    old.as_object_mut().unwrap().remove("extras");
    assert!(serde_json::from_value::<State>(old.clone()).is_err());
    old["version"] = 1.into();
    for stored in [&old, &new] {
        let state: State = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(&serde_json::to_value(&state).unwrap(), stored);
        // A checkpoint goes on after the state.
        let checkpoint = (state, 77u8);
        let bytes = postcard::to_stdvec(&checkpoint).unwrap();
        assert_eq!(postcard::from_bytes::<(State, u8)>(&bytes).unwrap(), checkpoint);
        for bytes in [rmp_serde::to_vec(&checkpoint), rmp_serde::to_vec_named(&checkpoint)] {
            assert_eq!(rmp_serde::from_slice::<(State, u8)>(&bytes.unwrap()).unwrap(), checkpoint);
        }
    }
    for (field, value) in [("version", json!(3)), ("extras", json!({"future": "1"}))] {
        let mut newer = new.clone();
        newer[field] = value;
        let error = serde_json::from_value::<State>(newer).unwrap_err().to_string();
        assert!(error.contains("needs a newer batchline"), "{error}");
    }
}
