//! Memory on a wgpu device.

use std::fmt;
use std::marker::PhantomData;

use wgpu::{BindingResource, Buffer, BufferBinding, BufferSize, COPY_BUFFER_ALIGNMENT};

use crate::batch::{Element, Lease};

/// A row-major array at the start of a wgpu buffer, ready for the next submission to its queue.
///
/// Keep it until the commands that use it are **submitted**, not merely recorded: once it is
/// dropped, the loader's next submission may overwrite it.
pub struct WgpuArray<T: Element> {
    buffer: Lease<Buffer>,
    shape: Box<[usize]>,
    element: PhantomData<T>,
}

/// The size of a copy or a binding that covers `bytes` bytes.
pub(super) fn padded(bytes: usize) -> u64 {
    (bytes.max(1) as u64).next_multiple_of(COPY_BUFFER_ALIGNMENT)
}

pub(super) fn binding(buffer: &Buffer, bytes: usize) -> BindingResource<'_> {
    BindingResource::Buffer(BufferBinding {
        buffer,
        offset: 0,
        size: BufferSize::new(padded(bytes)),
    })
}

impl<T: Element> WgpuArray<T> {
    pub(super) fn new(buffer: Lease<Buffer>, shape: Box<[usize]>) -> Self {
        Self { buffer, shape, element: PhantomData }
    }

    /// The length of each axis, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The buffer, which may be longer than the array. Its usages are `STORAGE`, `COPY_SRC` and
    /// `COPY_DST`.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The elements as a storage binding, padded with zeros to a multiple of four bytes.
    pub fn binding(&self) -> BindingResource<'_> {
        binding(&self.buffer, self.shape.iter().product::<usize>() * size_of::<T>())
    }

    /// Takes the buffer out of the loader's pool, so that it is never overwritten.
    pub fn into_buffer(mut self) -> Buffer {
        self.buffer.retire();
        self.buffer.clone()
    }
}

impl<T: Element> fmt::Debug for WgpuArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WgpuArray<{:?}>{:?}", T::DTYPE, self.shape)
    }
}
