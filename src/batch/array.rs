//! A typed, shaped view of a pooled buffer.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::block::Block;
use super::element::Element;
use super::pool::Lease;
use crate::{Error, ErrorKind, Result};

const MAX_DIMENSIONS: usize = 8;

/// A row-major array, aligned to 64 bytes, that dereferences to a flat slice.
///
/// One that came from [`Rows::zeros`](super::Rows::zeros) returns to its loader's pool when
/// dropped. It may outlive the loader.
pub struct Array<T: Element> {
    lease: Lease,
    len: usize,
    shape: [usize; MAX_DIMENSIONS],
    dimensions: usize,
    element: PhantomData<T>,
}

impl<T: Element> Array<T> {
    /// A copy of `values`, outside any pool.
    pub fn from_slice(values: &[T], shape: &[usize]) -> Result<Self> {
        let mut array = Self::new(shape, Lease::unpooled)?;
        if array.len != values.len() {
            let count = values.len();
            return Err(Error::config(format!("{count} values do not fill the shape {shape:?}")));
        }
        array.copy_from_slice(values);
        Ok(array)
    }

    pub(crate) fn new(shape: &[usize], lease: impl FnOnce(usize) -> Result<Lease>) -> Result<Self> {
        let too_large =
            || Error::new(ErrorKind::Limit, format!("the shape {shape:?} is too large"));
        let mut padded = [0; MAX_DIMENSIONS];
        padded.get_mut(..shape.len()).ok_or_else(too_large)?.copy_from_slice(shape);
        let bytes = (shape.iter().try_fold(size_of::<T>(), |bytes, &side| bytes.checked_mul(side)))
            .ok_or_else(too_large)?;
        Ok(Self {
            lease: lease(bytes)?,
            len: bytes / size_of::<T>(),
            shape: padded,
            dimensions: shape.len(),
            element: PhantomData,
        })
    }

    /// The length of each axis, outermost first. There are at most eight.
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.dimensions]
    }

    /// The elements as bytes, in this machine's byte order.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.lease.bytes()[..self.len * size_of::<T>()]
    }

    /// Entry `row` of the first axis.
    ///
    /// # Panics
    /// If `row` is out of range, as a slice does.
    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self[self.row_range(row)]
    }

    /// [`row`](Self::row), to write to.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        let range = self.row_range(row);
        &mut self[range]
    }

    #[inline]
    fn row_range(&self, row: usize) -> std::ops::Range<usize> {
        let width: usize = self.shape().iter().skip(1).product();
        row * width..(row + 1) * width
    }

    /// The memory behind the array, if it is of type `B`.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) fn block<B: Block>(&self) -> Option<&B> {
        self.lease.block()
    }

    /// Whether a loader's pool chose the array's memory.
    #[cfg(feature = "cuda")]
    pub(crate) fn is_pooled(&self) -> bool {
        self.lease.is_pooled()
    }
}

impl<T: Element> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(self.as_bytes())
    }
}

impl<T: Element> DerefMut for Array<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.lease.bytes_mut()[..self.len * size_of::<T>()])
    }
}

impl<T: Element> PartialEq for Array<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && **self == **other
    }
}

impl<T: Element> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array<{:?}>{:?}", T::DTYPE, self.shape())
    }
}
