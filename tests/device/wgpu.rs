//! The wgpu back end, on whatever adapter the machine has: Mesa's software one will do.

use std::pin::pin;
use std::sync::{OnceLock, mpsc};
use std::task::{Context, Poll, Waker};

use batchline::batch::Element;
use batchline::device::{Normalization, Wgpu, WgpuArray};
use batchline::{Array, ErrorKind};
use wgpu::BufferUsages;

use crate::conformance::{Backend, Pending, SMALL, Stamp, builder, loader};

const COPY_SHADER: &str = "
    @group(0) @binding(0) var<storage, read> source: array<u32>;
    @group(0) @binding(1) var<storage, read_write> copy: array<u32>;

    @compute @workgroup_size(64)
    fn main(@builtin(local_invocation_index) first: u32) {
        for (var at = first; at < arrayLength(&source); at += 64) {
            copy[at] = source[at];
        }
    }";

/// Outside a browser, wgpu's requests are answered at once.
fn answer<T>(request: impl Future<Output = T>) -> T {
    match pin!(request).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => answer,
        Poll::Pending => panic!("wgpu did not answer"),
    }
}

struct Trainer {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
}

impl Trainer {
    fn new(required_limits: wgpu::Limits) -> Self {
        static ADAPTER: OnceLock<wgpu::Adapter> = OnceLock::new();
        let adapter = ADAPTER.get_or_init(|| {
            let settings = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
            answer(wgpu::Instance::new(settings).request_adapter(&Default::default()))
                .expect("no GPU; on Debian, mesa-vulkan-drivers has a software one")
        });
        let settings = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = answer(adapter.request_device(&settings)).unwrap();
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label: None,
                source: wgpu::ShaderSource::Wgsl(COPY_SHADER.into()),
            }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        Self { device, queue, pipeline }
    }

    /// Copies `len` elements of `source` with a compute pass, and reads that copy back.
    fn read_binding<T: Element>(
        &self,
        source: wgpu::BindingResource<'_>,
        len: usize,
    ) -> Pending<T> {
        let bytes = len * size_of::<T>();
        let size = bytes.max(1).next_multiple_of(4) as u64;
        let [copy, readable] = [
            BufferUsages::STORAGE | BufferUsages::COPY_SRC,
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        ]
        .map(|usage| {
            let settings =
                wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
            self.device.create_buffer(&settings)
        });
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipeline.get_bind_group_layout(0),
            entries: &[
                wgpu::BindGroupEntry { binding: 0, resource: source },
                wgpu::BindGroupEntry { binding: 1, resource: copy.as_entire_binding() },
            ],
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        encoder.copy_buffer_to_buffer(&copy, 0, &readable, 0, size);
        self.queue.submit([encoder.finish()]);

        let device = self.device.clone();
        Box::new(move || {
            let (report, mapped) = mpsc::channel();
            readable.map_async(wgpu::MapMode::Read, .., move |result| report.send(result).unwrap());
            device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
            mapped.recv().unwrap().unwrap();
            let view = readable.get_mapped_range(..).unwrap();
            assert!(view[bytes..].iter().all(|&byte| byte == 0), "the padding is not zero");
            bytemuck::pod_collect_to_vec(&view[..bytes])
        })
    }
}

impl Backend for Trainer {
    type Device = Wgpu;

    fn device(&self) -> Wgpu {
        Wgpu::new(&self.device, &self.queue)
    }

    fn shape<T: Element>(array: &WgpuArray<T>) -> Vec<usize> {
        array.shape().to_vec()
    }

    fn read<T: Element>(&self, array: &WgpuArray<T>) -> Pending<T> {
        self.read_binding(array.binding(), array.shape().iter().product())
    }

    fn memory(&self) -> Option<u64> {
        let report = self.device.generate_allocator_report();
        assert!(report.is_some() || !cfg!(target_os = "linux"));
        report.map(|report| report.total_allocated_bytes)
    }
}

fn run(test: fn(&Trainer)) {
    test(&Trainer::new(wgpu::Limits::default()));
}

crate::conformance_suite!(run);

#[test]
#[cfg(feature = "cli")]
fn simulation() {
    run(|trainer| crate::simulation::run(trainer, false));
}

#[test]
#[cfg(feature = "image")]
fn ready_made_images() {
    run(crate::ready_made::images);
}

#[test]
fn a_buffer_taken_from_the_pool_is_never_overwritten() {
    run(|trainer| {
        let mut kept = Vec::new();
        for batch in loader(trainer, 40, SMALL).epoch() {
            let batch = batch.unwrap();
            kept.push((batch.indices().to_vec(), batch.into_data().1.into_buffer()));
        }
        assert_eq!(kept.len(), 10);
        for (ids, buffer) in kept {
            let binding = buffer.slice(..size_of_val(&ids[..]) as u64).try_into().unwrap();
            assert_eq!(trainer.read_binding::<u64>(binding, ids.len())(), ids);
        }
    });
}

#[test]
fn the_devices_limits_are_named() {
    let trainer = Trainer::new(wgpu::Limits {
        max_buffer_size: 1 << 20,
        max_storage_buffer_binding_size: 1 << 16,
        ..Default::default()
    });
    let mut too_wide = loader(&trainer, 8, Stamp { width: 1 << 17, ..SMALL });
    let error = too_wide.epoch().into_iter().next().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.to_string().contains("max_buffer_size of 1048576"), "{error}");

    let gray = Normalization::new(&[0.5], &[0.5]).unwrap();
    let collate = move |_: Vec<u64>| {
        gray.apply(Array::from_slice(&[0; 20_000], &[1, 20_000]).unwrap(), 0).unwrap()
    };
    let mut images = builder(8).collate(collate).prefetch_to(trainer.device()).build().unwrap();
    let error = images.epoch().into_iter().next().unwrap().unwrap_err();
    assert!(error.to_string().contains("max_storage_buffer_binding_size of 65536"), "{error}");
}

#[test]
fn a_lost_device_is_an_error() {
    let _watchdog = crate::common::watchdog();
    run(|trainer| {
        let mut loader = loader(trainer, 400, SMALL);
        let mut epoch = loader.epoch().into_iter();
        epoch.by_ref().take(5).for_each(|batch| drop(batch.unwrap()));
        trainer.device.destroy();
        let error = epoch.find_map(Result::err).expect("the epoch went on");
        assert_eq!(error.kind(), ErrorKind::Device, "{error}");
    });
}
