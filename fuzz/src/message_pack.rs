//! One record of a list. Where rmp-serde reads it too, both must read the same.

use std::collections::BTreeMap;
use std::fmt::Debug;

use batchline::list::{Codec, ListWriter};
use batchline::table::{Columns, Record};
use batchline::text::TokenColumn;
use batchline::vision::ImageList;
use batchline::{Bytes, SerializedList};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::sample;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Typed {
    id: u64,
    signed: (i8, i64, i128, u128),
    floats: Vec<(f32, f64)>,
    a_name_of_more_than_sixteen: Option<String>,
    plain: (bool, char, (), Unit),
    image: Option<Bytes>,
    input_ids: Vec<u32>,
    map: BTreeMap<i32, Vec<u8>>,
    kinds: Vec<Kind>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Unit;

#[derive(Debug, Serialize, Deserialize)]
enum Kind {
    Unit,
    New(Box<Typed>),
    Tuple(u8, String),
    Struct { x: f32 },
}

pub fn seeds() -> Vec<Vec<u8>> {
    let typed = Typed {
        floats: vec![(0.5, 7.0)],
        image: Some(b"\xff\xd8\xff".to_vec().into()),
        input_ids: vec![1, 200, 300, 70_000],
        map: [(-200, vec![1])].into(),
        kinds: vec![
            Kind::Unit,
            Kind::New(Box::default()),
            Kind::Tuple(1, "é".into()),
            Kind::Struct { x: 1.0 },
        ],
        ..Typed::default()
    };
    let object = json!({"bbox": [1, 2, 3.5, 4], "category_id": 1, "segmentation": [[1, 2]]});
    let row = json!({"label": 3, "x": -1.5, "text": "a", "labels": [-100, 4], "input_ids": [3, 4]});
    let image = (b"\x83\xa5image\xc4\x03\xff\xd8\xff\xa5label\x01\xa7objects\x91".iter().copied())
        .chain(rmp_serde::to_vec(&object).unwrap());
    let named =
        [rmp_serde::to_vec_named(&typed), rmp_serde::to_vec(&typed), rmp_serde::to_vec(&row)];
    named.into_iter().map(Result::unwrap).chain([image.collect()]).collect()
}

fn compare<T: DeserializeOwned + Debug>(list: &SerializedList<()>, record: &[u8]) {
    let Ok(ours) = list.view::<T>(0) else { return };
    list.view::<IgnoredAny>(0).unwrap();
    if let Ok(theirs) = rmp_serde::from_slice::<T>(record) {
        // As text, NaN equals itself.
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"));
    }
}

pub fn run(record: &[u8]) {
    let mut writer = ListWriter::in_memory(Codec::MessagePack).unwrap();
    writer.push_encoded(record).unwrap();
    let list = writer.finish().unwrap();
    compare::<Value>(&list, record);
    compare::<Typed>(&list, record);
    if let Ok(images) = ImageList::new(list.clone()) {
        sample(&images);
        sample(&images.clone().objects_field("objects"));
        sample(&images.with::<Value>("id"));
    }
    if let Ok(column) = TokenColumn::new(list.clone(), "input_ids") {
        let _ = (sample(&column), column.lengths(), sample(&column.labels_field("labels")));
    }
    let records = list.cast::<Record>();
    let _ = Columns::new().fit(&records).and_then(|encoding| encoding.apply(&records));
}
