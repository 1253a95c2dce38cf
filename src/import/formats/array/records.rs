//! Arrays of one length as records, each with a slice of every array.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use super::dtype::Dtype;
use super::fortran::Transposed;
use super::header::{Header, product, trailing, truncated};
use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::encode;
use crate::import::feed::Feed;
use crate::import::input::{Input, read_up_to};
use crate::{Error, Result};

/// Empty records take no room in a file, so nothing else bounds their number.
const MOST_EMPTY_RECORDS: u64 = 1 << 20;

/// An array whose elements come next in a stream, in C order.
pub(super) struct Array<'r> {
    pub field: Field,
    pub len: u64,
    /// What errors call it, unless it is the input itself.
    pub origin: Option<String>,
    stream: Box<dyn Read + 'r>,
}

#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    dtype: Dtype,
    /// Of one slice.
    pub shape: Vec<u64>,
    /// The bytes of one slice.
    size: usize,
}

impl<'r> Array<'r> {
    /// `as_file` gives the whole of what `stream` is the rest of, and where its elements start.
    pub fn new(
        header: Header,
        mut stream: Box<dyn Read + 'r>,
        as_file: impl FnOnce(&mut dyn Read) -> Result<(File, u64)>,
        feed: &Feed,
    ) -> Result<Self> {
        let (len, shape) = header.rows();
        let size = product(shape).saturating_mul(header.dtype.size as u64);
        feed.settings.check_size(size)?;
        if size == 0 && len > MOST_EMPTY_RECORDS {
            return Err(Error::data(format!("it claims {len} records with nothing in them")));
        }
        if header.fortran_order && !shape.is_empty() && size > 0 {
            let (file, offset) = as_file(&mut stream)?;
            stream = Box::new(Transposed::new(file, offset, &header)?);
        }
        let shape = shape.to_vec();
        let field = Field { name: "data".into(), dtype: header.dtype, shape, size: size as usize };
        Ok(Self { field, len, origin: None, stream })
    }

    /// Keras keeps labels as a column of one.
    pub fn flatten_single_values(&mut self) {
        if self.field.shape == [1] {
            self.field.shape.clear();
        }
    }

    fn named(&self, error: Error) -> Error {
        self.origin.iter().fold(error, Error::context)
    }
}

pub(super) fn read(input: &Input, mut arrays: Vec<Array>, feed: &Feed) -> Result<()> {
    let fields: Arc<[Field]> = arrays.iter().map(|array| array.field.clone()).collect();
    let (len, size) =
        (arrays.first().map_or(0, |array| array.len), fields.iter().map(|f| f.size).sum::<usize>());
    feed.settings.check_size(size as u64)?;
    let mut first = 0;
    while first < len {
        let mut count = (len - first).min((JOB_SIZE / (size + 32)).max(1) as u64) as usize;
        let (mut parts, mut failure) = (Vec::new(), None);
        for array in &mut arrays {
            let (mut bytes, size) = (Vec::new(), array.field.size);
            let outcome = read_up_to(&mut array.stream, (count * size) as u64, &mut bytes);
            let whole = bytes.len().checked_div(size).unwrap_or(count);
            if outcome.is_err() || whole < count {
                let place = format!("row {} of {len}", first + whole as u64);
                (count, failure) = (
                    whole,
                    Some(array.named(outcome.err().unwrap_or_else(truncated).context(place))),
                );
            }
            parts.push(bytes);
        }
        let (fields, rows) = (Arc::clone(&fields), first..first + count as u64);
        first = rows.end;
        feed.advance_by_share(input, first, len);
        feed.job(move |chunk| {
            let limit = chunk.settings.max_record_size as usize;
            for (offset, row) in rows.enumerate() {
                let slices = fields
                    .iter()
                    .zip(&parts)
                    .map(|(field, bytes)| (field, &bytes[offset * field.size..][..field.size]));
                chunk.record(format_args!("row {row}"), Image::None, |out| {
                    encode_record(slices, out.len().saturating_add(limit), out)
                });
            }
        })?;
        failure.map_or(Ok(()), Err)?;
    }
    arrays.iter_mut().try_for_each(|array| {
        match read_up_to(&mut array.stream, 1, &mut Vec::new()) {
            Ok(0) => Ok(()),
            outcome => Err(array.named(outcome.err().unwrap_or_else(trailing))),
        }
    })
}

fn encode_record<'s>(
    slices: impl ExactSizeIterator<Item = (&'s Field, &'s [u8])> + Clone,
    most: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    if let (1, Some((only, bytes))) = (slices.len(), slices.clone().next())
        && only.shape.is_empty()
        && only.dtype.is_structured()
    {
        return only.dtype.encode(bytes, out, most);
    }
    encode::map(
        out,
        slices.len() + slices.clone().filter(|(field, _)| !field.shape.is_empty()).count(),
    );
    for (Field { name, dtype, shape, .. }, bytes) in slices {
        encode::text(out, name);
        if shape.is_empty() {
            dtype.encode(bytes, out, most)?;
            continue;
        }
        dtype.encode_all(bytes, out, most)?;
        if name == "data" {
            encode::text(out, "shape")
        } else {
            encode::text(out, &format!("{name}_shape"))
        }
        encode::array(out, shape.len());
        shape.iter().for_each(|&length| encode::unsigned(out, length));
    }
    Ok(())
}
