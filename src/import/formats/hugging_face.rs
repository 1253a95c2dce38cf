//! What the `datasets` library says of a table's columns.

use serde_json::Value;

use crate::Result;
use crate::import::feed::Feed;
use crate::import::notes::listed;

/// The columns that `ImageList` takes for the label, in order of preference.
const LABEL_COLUMNS: [&str; 4] = ["label", "cls", "labels", "fine_label"];

/// The `features` of the description that Parquet and Arrow files carry as `huggingface`.
pub(super) fn features(description: &str) -> Option<Value> {
    serde_json::from_str::<Value>(description).ok()?.pointer_mut("/info/features").map(Value::take)
}

/// Reports the names of the label's classes. Without a column of a usual name, the label is the
/// only `ClassLabel`.
pub(super) fn report_classes(features: &Value, columns: &[&str], feed: &Feed) -> Result<()> {
    let is_class = |name: &&str| features[name]["_type"] == "ClassLabel";
    let named =
        |known: &&str| columns.iter().copied().find(|name| name.eq_ignore_ascii_case(known));
    let label = match (
        LABEL_COLUMNS.iter().find_map(named),
        &Vec::from_iter(columns.iter().copied().filter(is_class))[..],
    ) {
        (Some(label), _) => label,
        (None, []) => return Ok(()),
        (None, &[only]) => {
            feed.metadata("batchline.label_field", &only)?;
            only
        }
        (None, several) => {
            let advice = "`ImageList::label_field` names one";
            return feed
                .note(format!("none of {} is taken as the label; {advice}", listed(several)));
        }
    };
    match serde_json::from_value::<Vec<String>>(features[label]["names"].clone()) {
        Ok(names) if is_class(&label) => feed.metadata("classes", &names),
        _ => Ok(()),
    }
}
