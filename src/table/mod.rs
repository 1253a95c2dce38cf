//! Tables: named columns as features and labels.
//!
//! [`Columns`] chooses columns and is fitted to the training split. That gives an [`Encoding`],
//! which turns any split into a [`Table`], and [`Features`] collates its rows.
//!
//! ```
//! use batchline::table::{Columns, Features, Record};
//! use batchline::{Loader, dataset::IntoDataset};
//!
//! let json = r#"[{"mass": 3750, "species": "Adelie"}, {"mass": 5000, "species": "Gentoo"}]"#;
//! let records = serde_json::from_str::<Vec<Record>>(json)?.into_dataset();
//! let encoding = Columns::new().numbers(["mass"]).label("species").fit(&records)?;
//! let mut loader = Loader::builder(encoding.apply(&records)?).collate(Features::new()).build()?;
//! for batch in loader.epoch() {
//!     let batch = batch?;
//!     assert_eq!(batch.features[0], if batch.labels[0] == 0 { -1.0 } else { 1.0 });
//! }
//! # Ok::<(), batchline::BoxError>(())
//! ```

mod apply;
mod collate;
mod columns;
mod dataset;
mod encoding;
mod layout;
mod record;
mod select;

pub use collate::{DeviceTableBatch, Features, TableBatch};
pub use columns::Columns;
pub use dataset::{Row, Table};
pub use encoding::Encoding;
pub use record::Record;
