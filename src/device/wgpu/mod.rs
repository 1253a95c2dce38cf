//! Uploads through wgpu.
//!
//! Copies share the trainer's queue, whose order keeps them before the work that reads a batch
//! and behind the work that read the buffer's last one. Only staging buffers need a wait.

mod array;

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, mem};

use wgpu::{
    Buffer, BufferAsyncError, BufferUsages, CommandEncoder, ComputePipeline, ErrorFilter, MapMode,
};

pub use self::array::WgpuArray;
use self::array::{binding, padded};
use super::backend::{Device, Fence};
use super::normalize::Normalized;
use crate::batch::{DType, Element, FloatElement, Lease, Pool};
use crate::{Array, BoxError, Error, ErrorKind, Result};

/// The number of batches in the ring of staging buffers.
const RING: usize = 3;
const POLL_INTERVAL: Duration = Duration::from_micros(250);
/// As in the shader.
const THREADS_PER_GROUP: u32 = 64;

/// Your own wgpu device and queue, for a loader's `prefetch_to`.
pub struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    buffers: Arc<Pool<Buffer>>,
    /// Every buffer in this pool is mapped.
    staging: Arc<Pool<Buffer>>,
    pipeline: Option<ComputePipeline>,
    this_batch: Vec<Staged>,
    ring: VecDeque<Vec<Staged>>,
}

/// A staging buffer whose copy has been submitted. It is mapped again once that has run.
struct Staged {
    buffer: Lease<Buffer>,
    mapped: Receiver<Result<(), BufferAsyncError>>,
    is_mapped: bool,
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_mapped {
            self.buffer.retire();
        }
    }
}

fn failed(action: &str, cause: impl fmt::Display) -> Error {
    // wgpu's messages run over several indented lines.
    let cause = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    Error::new(ErrorKind::Device, format!("{action}: {cause}"))
}

/// Runs `work`, returning any error that wgpu would otherwise panic with.
fn checked<T>(device: &wgpu::Device, action: &str, work: impl FnOnce() -> T) -> Result<T> {
    let scopes = [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory]
        .map(|filter| device.push_error_scope(filter));
    let mut result = Ok(work());
    for scope in scopes.into_iter().rev() {
        // Outside a browser the answer is ready at once.
        let answer = pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop()));
        if let (Poll::Ready(Some(cause)), Ok(_)) = (answer, &result) {
            result = Err(failed(action, cause));
        }
    }
    result
}

fn pool(device: &wgpu::Device, usage: BufferUsages) -> Arc<Pool<Buffer>> {
    let (device, limit) = (device.clone(), device.limits().max_buffer_size);
    Pool::for_device(move |size| {
        let descriptor = wgpu::BufferDescriptor {
            label: Some("batchline"),
            size: (size as u64).min(limit - limit % wgpu::COPY_BUFFER_ALIGNMENT),
            usage,
            mapped_at_creation: usage.contains(BufferUsages::MAP_WRITE),
        };
        checked(&device, "allocating a buffer", || device.create_buffer(&descriptor))
    })
}

impl Wgpu {
    /// Uploads to `device` through `queue`, which must be the queue that the trainer submits to.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self {
            device: device.clone(),
            queue: queue.clone(),
            buffers: pool(
                device,
                BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            ),
            staging: pool(device, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC),
            pipeline: None,
            this_batch: Vec::new(),
            ring: VecDeque::new(),
        }
    }

    fn take(&self, pool: &Arc<Pool<Buffer>>, bytes: usize) -> Result<Lease<Buffer>> {
        let limit = self.device.limits().max_buffer_size;
        if padded(bytes) > limit {
            let message = format!("{bytes} bytes are past the device's max_buffer_size of {limit}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        pool.take(bytes)
    }

    fn submit(&self, action: &str, record: impl FnOnce(&mut CommandEncoder)) -> Result<()> {
        let submission = checked(&self.device, action, || {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            record(&mut encoder);
            self.queue.submit([encoder.finish()])
        })?;
        submission.map(drop).ok_or_else(|| failed(action, "the device is lost"))
    }

    fn copy(&mut self, bytes: &[u8]) -> Result<Lease<Buffer>> {
        self.advance_ring()?;
        let target = self.take(&self.buffers, bytes.len())?;
        let buffer = self.take(&self.staging, bytes.len())?;
        let (report, mapped) = mpsc::channel();
        let staged = Staged { buffer, mapped, is_mapped: false };

        let size = padded(bytes.len());
        let mut view = (staged.buffer.get_mapped_range_mut(..size))
            .map_err(|cause| failed("writing to a staging buffer", cause))?;
        view.slice(..bytes.len()).copy_from_slice(bytes);
        view.slice(bytes.len()..).fill(0);
        drop(view);

        self.submit("copying to the GPU", |encoder| {
            staged.buffer.unmap();
            encoder.copy_buffer_to_buffer(&staged.buffer, 0, &target, 0, size);
            encoder.map_buffer_on_submit(&staged.buffer, MapMode::Write, .., move |result| {
                let _ = report.send(result);
            });
        })?;
        self.this_batch.push(staged);
        Ok(target)
    }

    /// If the ring is full, waits for its oldest batch and gives back that one's staging buffers.
    fn advance_ring(&mut self) -> Result<()> {
        const ACTION: &str = "mapping a staging buffer";
        if self.ring.len() < RING {
            return Ok(());
        }
        for mut staged in self.ring.pop_front().into_iter().flatten() {
            while !staged.is_mapped {
                // A blocking poll would hold locks that the trainer's own calls need.
                checked(&self.device, ACTION, || self.device.poll(wgpu::PollType::Poll))?
                    .map_err(|cause| failed(ACTION, cause))?;
                match staged.mapped.recv_timeout(POLL_INTERVAL) {
                    Ok(Ok(())) => staged.is_mapped = true,
                    Err(RecvTimeoutError::Timeout) => {}
                    Ok(Err(_)) | Err(_) => return Err(failed(ACTION, "the device is lost")),
                }
            }
        }
        Ok(())
    }

    fn pipeline(&mut self) -> Result<ComputePipeline> {
        if let Some(pipeline) = &self.pipeline {
            return Ok(pipeline.clone());
        }
        let pipeline = checked(&self.device, "compiling the shader", || {
            self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some("batchline"),
                layout: None,
                module: &self.device.create_shader_module(wgpu::include_wgsl!("normalize.wgsl")),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            })
        })?;
        Ok(self.pipeline.insert(pipeline).clone())
    }
}

impl Device for Wgpu {
    type Array<T: Element> = WgpuArray<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<WgpuArray<T>, BoxError> {
        Ok(WgpuArray::new(self.copy(array.as_bytes())?, array.shape().into()))
    }

    fn normalize(&mut self, pixels: Normalized) -> Result<WgpuArray<f32>, BoxError> {
        self.normalize_as(pixels)
    }

    fn normalize_as<F: FloatElement>(
        &mut self,
        pixels: Normalized,
    ) -> Result<WgpuArray<F>, BoxError> {
        let len = pixels.pixels().len();
        let float_bytes = len.saturating_mul(size_of::<F>());
        let limit = self.device.limits().max_storage_buffer_binding_size.min(u32::MAX.into());
        if float_bytes as u64 > limit {
            let message = format!(
                "{float_bytes} bytes are past the device's max_storage_buffer_binding_size of {limit}"
            );
            return Err(Error::new(ErrorKind::Limit, message).into());
        }
        let counts = [len, pixels.run_length(), pixels.coefficients().len()].map(|n| n as u32);
        // As in the shader.
        let format: u32 = match F::DTYPE {
            DType::F16 => 1,
            DType::BF16 => 2,
            _ => 0,
        };
        let settings: Vec<u8> = [
            bytemuck::cast_slice(&counts),
            bytemuck::bytes_of(&format),
            bytemuck::cast_slice(pixels.coefficients()),
        ]
        .concat();

        let pipeline = self.pipeline()?;
        let buffers = [
            (self.take(&self.buffers, float_bytes)?, float_bytes),
            (self.copy(pixels.pixels())?, len),
            (self.copy(&settings)?, settings.len()),
        ];
        let entries = [0, 1, 2].map(|at| {
            let (buffer, bytes) = &buffers[at];
            wgpu::BindGroupEntry { binding: at as u32, resource: binding(buffer, *bytes) }
        });
        let most_groups = self.device.limits().max_compute_workgroups_per_dimension;
        self.submit("normalizing", |encoder| {
            let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some("batchline"),
                layout: &pipeline.get_bind_group_layout(0),
                entries: &entries,
            });
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &group, &[]);
            let words = float_bytes.div_ceil(4) as u32;
            pass.dispatch_workgroups(words.div_ceil(THREADS_PER_GROUP).min(most_groups), 1, 1);
        })?;
        let [(floats, _), ..] = buffers;
        Ok(WgpuArray::new(floats, pixels.pixels().shape().into()))
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        self.buffers.end_batch();
        self.staging.end_batch();
        if !self.this_batch.is_empty() {
            self.ring.push_back(mem::take(&mut self.this_batch));
        }
        Ok(Fence::default())
    }
}

impl fmt::Debug for Wgpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wgpu").field("device", &self.device).finish_non_exhaustive()
    }
}
