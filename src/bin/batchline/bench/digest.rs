//! What `--checksum` hashes of a payload, which is the same on the host and on a GPU.

use batchline::batch::{Element, FloatElement};
use batchline::device::{Cuda, CudaArray};
use batchline::text::{DeviceTokenBatch, Token, TokenBatch};
use batchline::vision::{DeviceImageBatch, DeviceRecipeBatch, ImageBatch, RecipeBatch};
use batchline::{Array, BoxError};
use xxhash_rust::xxh3::Xxh3;

pub trait Digest {
    fn digest(&self, checksum: &mut Xxh3) -> Result<(), BoxError>;
}

impl<T: Element> Digest for Array<T> {
    fn digest(&self, checksum: &mut Xxh3) -> Result<(), BoxError> {
        checksum.update(self.as_bytes());
        Ok(())
    }
}

impl<T: Element> Digest for CudaArray<T> {
    fn digest(&self, checksum: &mut Xxh3) -> Result<(), BoxError> {
        checksum.update(bytemuck::cast_slice(&self.to_vec()?));
        Ok(())
    }
}

macro_rules! digests {
    ($($host:ident $device:ident $element:ident |$batch:ident, $checksum:ident| $body:block)*) => {$(
        digests!(@one $host<T>, $element, $batch, $checksum, $body);
        digests!(@one $device<Cuda, T>, $element, $batch, $checksum, $body);
    )*};
    (@one $type:ty, $element:ident, $batch:ident, $checksum:ident, $body:block) => {
        impl<T: $element> Digest for $type {
            fn digest(&self, $checksum: &mut Xxh3) -> Result<(), BoxError> {
                let $batch = self;
                $body
            }
        }
    };
}

digests! {
    TokenBatch DeviceTokenBatch Token |batch, checksum| {
        batch.inputs.digest(checksum)?;
        batch.targets.digest(checksum)
    }
    ImageBatch DeviceImageBatch Element |batch, checksum| {
        batch.pixels.digest(checksum)?;
        batch.labels.digest(checksum)
    }
    RecipeBatch DeviceRecipeBatch FloatElement |batch, checksum| {
        batch.pixels.digest(checksum)?;
        batch.more_views.iter().try_for_each(|view| view.digest(checksum))?;
        batch.labels.digest(checksum)?;
        batch.soft_labels.iter().try_for_each(|labels| labels.digest(checksum))?;
        batch.masks.iter().try_for_each(|masks| masks.digest(checksum))?;
        batch.objects.iter().try_for_each(|objects| objects.boxes.digest(checksum))
    }
}
