//! The handwritten digits that both classifiers learn.

use std::path::Path;

use batchline::batch::Rows;
use batchline::dataset::Subset;
use batchline::import::Import;
use batchline::{Array, BoxError, Bytes, Result, SerializedList};
use serde::Deserialize;

pub const PIXELS: usize = 28 * 28;
pub const CLASSES: usize = 10;

/// A record of an IDX file of images that is paired with its labels.
#[derive(Deserialize)]
pub struct Digit {
    data: Bytes,
    label: u8,
}

pub type Digits = Subset<SerializedList<Digit>>;

/// Reads MNIST's two `t10k` files from their folder.
pub fn read(folder: &Path) -> Result<SerializedList<Digit>> {
    let files = ["t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"];
    Import::from_paths(&files.map(|name| folder.join(name))).to_list()
}

/// The first four fifths to train on, and the rest to test on.
pub fn split(digits: SerializedList<Digit>) -> Result<(Digits, Digits)> {
    let (cut, len) = (digits.len() / 5 * 4, digits.len());
    Ok((Subset::range(digits.clone(), 0..cut)?, Subset::range(digits, cut..len)?))
}

/// Images of shape `[rows, PIXELS]`, from 0 to 1, and their labels.
pub fn collate(rows: &mut Rows<'_, Digit>) -> Result<(Array<f32>, Array<i64>), BoxError> {
    let mut images = rows.zeros(&[rows.len(), PIXELS])?;
    let mut labels = rows.zeros(&[rows.len()])?;
    rows.for_each(|row, digit, _| {
        if digit.data.len() != PIXELS || usize::from(digit.label) >= CLASSES {
            return Err("not an image of 28 by 28 bytes with a label from 0 to 9".into());
        }
        for (pixel, &byte) in images.row_mut(row).iter_mut().zip(digit.data.iter()) {
            *pixel = f32::from(byte) / 255.0;
        }
        labels[row] = digit.label.into();
        Ok(())
    })?;
    Ok((images, labels))
}
