//! A device for the simulations.

use batchline::batch::Element;
use batchline::device::Device;
use batchline::{Array, BoxError};

pub struct Copies;

impl Device for Copies {
    type Array<T: Element> = Array<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Array<T>, BoxError> {
        std::thread::yield_now();
        Ok(Array::from_slice(&array, array.shape())?)
    }
}
