//! From named columns to features and labels.

mod common;
#[path = "common/recorder.rs"]
mod recorder;

use batchline::dataset::{Concat, IntoDataset, Subset};
use batchline::sampler::Global;
use batchline::table::{Columns, Encoding, Features, Record, Row, Table, TableBatch};
use batchline::{Batch, Dataset, ErrorKind, Loader, SerializedList};
use recorder::traced;
use serde_json::{Value, json};

fn records(rows: Value) -> impl Dataset<Item = Record> {
    serde_json::from_value::<Vec<Record>>(rows).unwrap().into_dataset()
}

fn training() -> impl Dataset<Item = Record> {
    records(json!([
        {"mass": 1, "price": "2.50", "isle": "b", "zip": 10, "kind": "owl", "age": 1.5, "note": "hoo"},
        {"mass": 3, "price": "2.50", "isle": "a", "zip": 9.0, "kind": "cat", "age": 2, "note": "é"},
        {"mass": null, "price": "NA", "isle": "NA", "kind": "owl", "age": null, "note": null},
    ]))
}

fn everything() -> Columns {
    let features = Columns::new().numbers(["mass", "price"]).one_hot(["isle"]).categories(["zip"]);
    features.label("kind").targets(["age"]).text("note").mask_missing(true)
}

fn whole(table: impl Dataset<Item = Row>) -> batchline::Result<Batch<TableBatch>> {
    let _watchdog = common::watchdog();
    let builder = Loader::builder(table).sampler(Global::eval()).batch_size(1000);
    builder.collate(Features::new()).build()?.epoch().into_iter().next().unwrap()
}

#[test]
fn each_kind_of_column_becomes_its_array() {
    let (encoding, log) = traced(|| everything().fit(&training()).unwrap());
    assert!(log.contains("\"NA\" in the column \"isle\""), "{log}");
    assert_eq!(encoding.feature_names(), ["mass", "price", "isle=a", "isle=b"]);
    assert_eq!(
        (encoding.classes(), encoding.category_counts()),
        (&["cat", "owl"].map(String::from)[..], vec![3])
    );
    let table = encoding.apply(&training()).unwrap();
    let texts = Vec::from_iter((0..3).map(|index| table.get(index).unwrap().text().to_owned()));
    assert_eq!(
        (texts, table.get(0).unwrap().label()),
        (vec!["hoo".into(), "é".into(), String::new()], 1)
    );

    let batch = whole(Table::from_list(table.to_list()).unwrap()).unwrap();
    assert_eq!(batch.features.shape(), [3, 4]);
    assert_eq!(*batch.features, [-1., 0., 0., 1., 1., 0., 1., 0., 0., 0., 0., 0.]);
    assert_eq!(*batch.labels, [1, 0, 1]);
    assert_eq!(batch.categories.as_deref().unwrap(), [1, 0, 2]);
    assert_eq!(batch.missing.as_deref().unwrap(), [0, 0, 0, 0, 1, 1]);
    let targets = batch.targets.as_deref().unwrap();
    assert!(targets[..2] == [1.5, 2.0] && targets[2].is_nan());
}

#[test]
fn scaling_filling_and_labels_can_be_chosen() {
    let batch = |columns: Columns| {
        whole(columns.fit(&training()).unwrap().apply(&training()).unwrap()).unwrap()
    };
    let mass = || Columns::new().numbers(["mass"]);
    assert_eq!(*batch(mass().standardize(false)).features, [1., 3., 2.]);
    assert_eq!(*batch(mass().fill_missing(7.0)).features, [-1., 1., 5.]);
    assert_eq!(*batch(mass().label("zip")).labels, [10, 9, -1]);
    assert_eq!(*batch(mass().label("kind").classes(["owl", "dog", "cat"])).labels, [0, 2, 0]);
    let bare = batch(Columns::new().categories(["kind"]));
    assert_eq!((bare.features.shape(), &*bare.labels), (&[3, 0][..], &[-1; 3][..]));
    assert!(bare.targets.is_none() && bare.missing.is_none());
}

/// Version 1 of what users save, for `everything`.
const SAVED: &str = r#"{"version":1,"numbers":[{"column":"mass","fill":2.0,"offset":2.0,"scale":1.0},{"column":"price","fill":2.5,"offset":2.5,"scale":1.0}],"one_hot":[{"column":"isle","values":["a","b"]}],"categories":[{"column":"zip","values":["9","10"]}],"targets":["age"],"label":{"column":"kind","values":["cat","owl"]},"text":"note","mask_missing":true}"#;

#[test]
fn a_saved_encoding_applies_to_new_rows() {
    let encoding: Encoding = serde_json::from_str(SAVED).unwrap();
    assert_eq!(encoding, everything().fit(&training()).unwrap());
    let new = records(json!([{"note": "", "zip": 11, "isle": "c", "price": 0.5, "mass": 6}]));
    let (table, log) = traced(|| encoding.apply(&new).unwrap());
    for part in
        ["\"zip\" has a value that was not fitted", "\"isle\" has", "no column is named \"kind\""]
    {
        assert!(log.contains(part), "{log}");
    }
    let batch = whole(table).unwrap();
    assert_eq!((&*batch.features, &*batch.labels), (&[4., -2., 0., 0.][..], &[-1][..]));
    assert_eq!(batch.categories.as_deref().unwrap(), [2]);

    let newer: Encoding = serde_json::from_str(&SAVED.replace(":1,", ":2,")).unwrap();
    assert_eq!(newer.apply(&new).unwrap_err().kind(), ErrorKind::Unsupported);
}

/// The file is never to be written again.
#[test]
fn a_stored_table_opens_and_keeps_its_fingerprint() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/table-v1.bl");
    let fresh = everything().fit(&training()).unwrap().apply(&training()).unwrap();
    let stored = Table::from_list(SerializedList::open(path).unwrap()).unwrap();
    assert_eq!((stored.encoding(), stored.fingerprint()), (fresh.encoding(), fresh.fingerprint()));
    assert_eq!(stored.get(1).unwrap().text(), "é");
    let [stored, fresh] = [stored, fresh].map(|table| {
        let TableBatch { features, labels, categories, targets, missing, .. } =
            whole(table).unwrap().into_data();
        // As bytes, since a target is NaN.
        (features, labels, categories, targets.unwrap().as_bytes().to_vec(), missing)
    });
    assert_eq!(stored, fresh);
}

#[test]
fn statistics_survive_json_and_large_offsets() {
    let mut rng = batchline::KeyedRng::new(0);
    for power in -6..16 {
        let unit = 10f64.powi(power);
        let rows = records(
            (0..50).map(|_| json!({"x": unit * (1e6 + rng.below(1000) as f64 / 7.0)})).collect(),
        );
        let encoding = Columns::new().numbers(["x"]).fit(&rows).unwrap();
        let read: Encoding =
            serde_json::from_str(&serde_json::to_string(&encoding).unwrap()).unwrap();
        let [fitted, saved] = [encoding, read].map(|encoding| encoding.apply(&rows).unwrap());
        assert_eq!(fitted.fingerprint(), saved.fingerprint());
        let values = &whole(fitted).unwrap().features;
        let [mean, square] =
            [1, 2].map(|power| values.iter().map(|x| x.powi(power)).sum::<f32>() / 50.0);
        assert!(mean.abs() < 1e-4 && (square - 1.0).abs() < 1e-4, "{unit}: {mean} {square}");
    }
}

#[test]
fn mistakes_are_named() {
    let columns = Columns::new;
    let cases = [
        (
            columns().numbers(["mas"]),
            "no column is named \"mas\"; there are [\"age\", \"isle\", \"kind\", \"mass\"",
        ),
        (columns().text("notes"), "no column is named \"notes\""),
        (columns().numbers(["isle"]), "sample 0: column \"isle\": \"b\" is no number"),
        (columns().numbers(["mass"]).label("mass"), "chosen twice"),
        (columns().label("age"), "1.5 is no class"),
        (
            columns().label("kind").classes(["owl"]),
            "sample 1: column \"kind\": \"cat\" is none of the 1 classes",
        ),
        (columns(), "no column is chosen"),
    ];
    for (columns, cause) in cases {
        let error =
            columns.fit(&training()).and_then(|encoding| encoding.apply(&training())).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let mass = columns().numbers(["mass"]).fit(&training()).unwrap();
    for (row, cause) in [
        (json!({"Mass": 1}), "there are [\"Mass\"]"),
        (json!({"mass": [1]}), "an array"),
        (json!({"mass": 1e300}), "finite"),
    ] {
        let error = mass.apply(&records(json!([row]))).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let unlike = [mass, everything().fit(&training()).unwrap()]
        .map(|encoding| encoding.apply(&training()).unwrap());
    let error = whole(Concat::new(unlike)).unwrap_err();
    assert!(error.to_string().contains("different columns"), "{error}");
}

#[test]
fn any_number_of_workers_gives_the_rows_that_were_drawn() {
    let _watchdog = common::watchdog();
    let rows = records((0..5000).map(|n| json!({"x": n, "y": n})).collect());
    let encoding = Columns::new().numbers(["x"]).standardize(false).label("y").fit(&rows).unwrap();
    let table = Subset::range(encoding.apply(&rows).unwrap(), 100..5000).unwrap();
    for workers in [1, 32] {
        let builder = Loader::builder(table.clone()).batch_size(70).workers(workers);
        let mut loader = builder.collate(Features::new()).build().unwrap();
        let check = |batch: Batch<TableBatch>| {
            let drawn = || batch.indices().iter().map(|index| index + 100);
            assert!(batch.labels.iter().copied().eq(drawn().map(|n| n as i64)));
            assert!(batch.features.iter().copied().eq(drawn().map(|n| n as f32)));
        };
        assert_eq!(loader.epoch().into_iter().map(|batch| check(batch.unwrap())).count(), 70);
    }
}

#[test]
fn an_option_that_no_record_has_is_a_warning() {
    #[derive(serde::Deserialize)]
    #[expect(dead_code)]
    struct Penguin {
        #[serde(alias = "weight")]
        mass: u32,
        rare: Option<u32>,
        lenght: Option<u32>,
    }
    let rows = (0..3000).map(|n| {
        if n < 2999 { json!({"mass": 1, "length": 2}) } else { json!({"mass": 1, "rare": 3}) }
    });
    let list = SerializedList::from_records(rows).unwrap().cast::<Penguin>();
    let (_, log) = traced(|| [list.clone(), list].map(|list| list.iter().count()));
    assert_eq!(log.matches("reads [\"lenght\"], which none").count(), 1, "{log}");
    assert!(log.contains("\"length\""), "{log}");
}

#[cfg(feature = "import")]
#[test]
fn real_tables() {
    use batchline::import::Import;
    let Some(folder) = common::shared("data/csv") else { return };
    let read = |name| Import::new(folder.join(name)).to_list::<Record>().unwrap();
    let penguins = read("penguins.csv");
    let encoding = Columns::new()
        .numbers(["body_mass_g"])
        .one_hot(["sex"])
        .label("species")
        .fit(&penguins)
        .unwrap();
    let batch = whole(encoding.apply(&penguins).unwrap()).unwrap();
    // pandas gives a mean of 4201.754386 and a deviation of 800.781229.
    assert_eq!(batch.features.row(0), [((3750.0 - 4201.754386) / 800.781229f64) as f32, 0., 1.]);
    assert_eq!(batch.features.row(3), [0.; 3]);
    assert_eq!(
        [0, 1, 2].map(|class| batch.labels.iter().filter(|&&label| label == class).count()),
        [152, 68, 124]
    );

    let banking = read("banking77_train.csv");
    let table = Columns::new()
        .text("text")
        .label("category")
        .fit(&banking)
        .unwrap()
        .apply(&banking)
        .unwrap();
    let (first, classes) = (table.get(0).unwrap(), table.encoding().classes());
    assert_eq!((classes.len(), &*classes[first.label() as usize]), (77, "card_arrival"));
    assert_eq!(first.text(), "I am still waiting on my card?");
}
