//! `decode_on_device` gives the host's bytes.

use std::collections::BTreeMap;
use std::path::Path;

use batchline::batch::{Element, FloatElement, bf16, f16};
use batchline::device::{Cuda, CudaArray};
use batchline::loader::Builder;
use batchline::sampler::{Global, Group};
use batchline::vision::Filter::{Bicubic, Bilinear, Nearest};
use batchline::vision::*;
use batchline::{Batch, Dataset, ErrorKind, KeyedRng, Loader, Topology};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::common;
use crate::conformance::Backend;
use crate::cuda::{Trainer, on_any_gpu};
use crate::own_device::Threads;
use crate::recorder::traced;
use crate::stand_in::{self, ask};

type Samples = Vec<ImageSample>;
/// The rows that the host worked on, by reason.
type OnHost = BTreeMap<String, u64>;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vision/fixtures").join(name))
        .unwrap()
}

/// Every sequential fixture: each subsampling and colour space, and restart markers.
fn files() -> Vec<Vec<u8>> {
    let names = "410 411 420 422 440 444 best cmyk coarse grey mixed narrow restart-3 restart-rows rgb small-luma thirds";
    names.split(' ').map(|name| fixture(&format!("{name}.jpg"))).collect()
}

fn indexed(file: Vec<u8>) -> ImageSample {
    let index = Decoder::new().seek_index(&file).unwrap().unwrap();
    ImageSample::from(file).with_seek_index(index)
}

fn turned(file: &[u8], tag: u8) -> Vec<u8> {
    let exif = [
        b"\xff\xe1\0\x22Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0",
        &[tag][..],
        &[0; 7],
    ];
    [&file[..2], &exif.concat(), &file[2..]].concat()
}

fn labelled(samples: impl IntoIterator<Item = ImageSample>) -> Samples {
    samples.into_iter().zip(0..).map(|(sample, at)| sample.with_label(at % 10)).collect()
}

/// The fixtures in all eight orientations.
fn samples() -> Samples {
    labelled(files().iter().flat_map(|file| (1..=8).map(|tag| indexed(turned(file, tag)))))
}

fn builder(samples: &[ImageSample], batch_size: usize) -> Builder<ImageSample> {
    Loader::builder(samples.to_vec())
        .topology(Topology::single())
        .batch_size(batch_size)
        .seed(batch_size as u64)
}

fn assert_same<T: Element>(device: &CudaArray<T>, host: &batchline::Array<T>, indices: &[u64]) {
    assert_eq!(device.shape(), host.shape());
    let found = device.to_vec().unwrap();
    let wrong =
        bytemuck::cast_slice::<T, u8>(&found).iter().zip(host.as_bytes()).position(|(a, b)| a != b);
    assert_eq!(
        wrong.map(|at| indices[at * indices.len() / host.as_bytes().len()]),
        None,
        "the first wrong sample"
    );
}

/// Compares two epochs, up to any error.
fn compare<H: 'static, D: 'static>(
    mut host: Loader<H>,
    mut device: Loader<D>,
    check: impl Fn(&Batch<H>, &Batch<D>),
) -> OnHost {
    let _watchdog = common::watchdog();
    for _ in 0..2 {
        let mut ours = device.epoch().into_iter();
        for theirs in host.epoch() {
            match (theirs, ours.next().unwrap()) {
                (Ok(host), Ok(device)) => {
                    assert_eq!(
                        (host.indices(), host.valid(), host.state()),
                        (device.indices(), device.valid(), device.state())
                    );
                    check(&host, &device);
                }
                (host, device) => assert_eq!(
                    host.err().map(|e| e.to_string()),
                    device.err().map(|e| e.to_string())
                ),
            }
        }
        assert!(ours.next().is_none());
    }
    let [theirs, ours] = [host.stats(), device.stats()];
    assert!(
        theirs.failures().map(ToString::to_string).eq(ours.failures().map(ToString::to_string))
    );
    ours.rows_on_host().map(|(reason, rows)| (reason.into(), rows)).collect()
}

fn compare_images<T: Element>(
    builder: impl Fn() -> Builder<ImageSample>,
    images: Images<T>,
) -> OnHost {
    let host = builder().collate(images.clone().index_memory(0)).build().unwrap();
    let device = builder().collate(images.decode_on_device()).prefetch_to(Cuda::new(0).unwrap());
    compare(host, device.build().unwrap(), |host, device| {
        assert_same(&device.pixels, &host.pixels, host.indices());
        assert_same(&device.labels, &host.labels, host.indices());
        assert_eq!((&device.crops, device.layout), (&host.crops, host.layout));
    })
}

fn compare_recipe<T: FloatElement>(
    builder: impl Fn() -> Builder<ImageSample>,
    recipe: Recipe<T>,
) -> OnHost {
    let host = builder().collate(recipe.clone().index_memory(0)).build().unwrap();
    let device = builder().collate(recipe.decode_on_device()).prefetch_to(Cuda::new(0).unwrap());
    compare(host, device.build().unwrap(), |host, device| {
        assert_same(&device.pixels, &host.pixels, host.indices());
        assert_same(&device.labels, &host.labels, host.indices());
        assert_eq!(
            device.soft_labels.as_ref().map(|it| it.to_vec().unwrap()).as_deref(),
            host.soft_labels.as_deref()
        );
        assert_eq!(device.sizes.as_flattened(), &*host.sizes);
        assert_eq!(device.more_views.len(), host.more_views.len());
    })
}

/// The counts of the reasons that mention each of `words`, which must be all the reasons.
fn counts<const N: usize>(on_host: &OnHost, words: [&str; N]) -> [u64; N] {
    assert_eq!(on_host.len(), N, "{on_host:?}");
    words.map(|word| *on_host.iter().find(|(reason, _)| reason.contains(word)).expect(word).1)
}

#[test]
fn every_subsampling_orientation_type_and_layout() {
    on_any_gpu(|| {
        let samples = samples();
        for (images, batch_size) in
            [(Images::train(21), 7), (Images::eval(30), 1), (Images::train(9).size(70, 5), 64)]
        {
            for layout in [Layout::Nchw, Layout::Nhwc] {
                let (builder, images) = (
                    || builder(&samples, batch_size).workers(batch_size.min(32)),
                    images.clone().layout(layout),
                );
                let floats = images.clone().normalize(IMAGENET_MEAN, [0.2, 3e4, 1e-5]);
                counts(&compare_images(builder, images), []);
                if batch_size == 7 {
                    compare_images(builder, floats.clone().dtype::<bf16>());
                    compare_images(builder, floats.clone().dtype::<f16>());
                    compare_images(builder, floats);
                }
            }
        }
    });
}

#[test]
fn random_recipes_with_their_mixing() {
    on_any_gpu(|| {
        let (samples, rng) = (samples(), &mut KeyedRng::new(17));
        for round in 0..if std::env::var_os("BATCHLINE_FULL_LENGTH").is_some() { 120 } else { 12 } {
            let size = [0; 2].map(|_| 1 + rng.below(40) as u32);
            let [resize, warp] =
                [round % 3, round / 3 % 3].map(|at| [Nearest, Bilinear, Bicubic][at]);
            let geometry = match round % 4 {
                0 => vec![
                    Step::resize_shorter(40..=70, None).filter(resize),
                    Step::random_crop(size),
                ],
                _ => vec![Step::random_resized_crop(size, 0.01..=1.0, 0.3..=3.0).filter(resize)],
            };
            let recipe = Recipe::new(geometry)
                .then(Step::flip().chance(0.5))
                .then(Step::flip_vertically().chance(0.5))
                .then(Step::one_of([
                    Step::timm_rand_augment(3, 6.0, 4.0).filter(warp).fill([124, 116, 104]),
                    Step::trivial_augment_wide().filter(warp),
                    Step::rand_augment(2, 20).filter(warp),
                    Step::grey(),
                ]))
                .then(
                    Step::one_of([
                        Step::erase(0.02..=0.4, 0.3..=3.0),
                        Step::erase_with_noise(0.02..=0.4, 0.3..=3.0),
                    ])
                    .chance(0.5),
                )
                .layout(if rng.chance(0.5) { Layout::Nchw } else { Layout::Nhwc })
                .multiple_of(1 + 3 * rng.below(2) as u32)
                .classes(10)
                .mixup(rng.below(2) as f64)
                .cutmix(rng.below(2) as f64);
            let recipe = if rng.chance(0.2) {
                recipe.normalize_grey(0.4, 0.3)
            } else {
                recipe.normalize(IMAGENET_MEAN, IMAGENET_STD)
            };
            println!("{recipe}");
            // The last rank's padding is invalid, and must stay out of the mixing.
            let builder = || {
                builder(&samples, 1 + round)
                    .sampler(Global::train().extend(true))
                    .topology(Topology::new(2, 3).unwrap())
            };
            counts(&compare_recipe(builder, recipe), []);
        }
    });
}

#[test]
fn all_the_real_photos() {
    on_any_gpu(|| {
        let Some(root) = common::shared("data/photos") else { return };
        let (folder, is_full) =
            (ImageFolder::open(root).unwrap(), std::env::var_os("BATCHLINE_FULL_LENGTH").is_some());
        let files = (0..folder.len())
            .step_by(if is_full { 1 } else { 50 })
            .map(|at| std::fs::read(folder.path(at).unwrap()).unwrap());
        let samples = labelled(files.map(indexed));
        let builder = || builder(&samples, 64);
        counts(&compare_images(builder, Images::train(224)), []);
        counts(&compare_images(builder, Images::eval(224)), []);
        counts(&compare_recipe(builder, Recipe::deit(224).classes(10).dtype::<bf16>()), []);
        counts(&compare_recipe(builder, Recipe::resnet_v2(176).classes(10)), []);
    });
}

#[test]
fn the_host_renders_what_the_kernels_cannot_and_says_why() {
    on_any_gpu(|| {
        let picture = Decoder::new().decode(&fixture("444.jpg")).unwrap();
        let others =
            ["progressive-420.jpg", "two-scans.jpg", "422.jpg"].map(|name| fixture(name).into());
        let samples =
            labelled([indexed(fixture("420.jpg")), picture.into()].into_iter().chain(others));
        let builder = || builder(&samples, 5).lazy_epochs(true);
        let (on_host, log) = traced(|| compare_recipe(builder, Recipe::deit(16).classes(10)));
        // A file without an index has one in its second epoch.
        assert_eq!(counts(&on_host, ["not a JPEG", "progressive", "no seek index"]), [2, 4, 1]);
        assert_eq!(log.matches("leaves work to the host").count(), 3);
        let forgetful = compare_images(builder, Images::train(16).index_memory(0));
        assert_eq!(counts(&forgetful, ["not a JPEG", "progressive", "no seek index"]), [2, 4, 2]);

        let own = Images::train(16)
            .transform(|picture, rng| picture.pixels_mut()[0] = rng.below(256) as u8);
        assert_eq!(counts(&compare_images(builder, own), ["your own"]), [10]);
        let grouped = compare_images(|| builder().sampler(Group::eval(5)), Images::grouped());
        assert_eq!(counts(&grouped, ["grouped"]), [10]);
        for (recipe, word) in [
            (Recipe::clip(16).then(Step::blur(1.0..=1.0)), "blur"),
            (Recipe::cifar(16), "pad"),
            (Recipe::dino(16), "views"),
            (Recipe::new([]), "sizes"),
        ] {
            assert_eq!(counts(&compare_recipe(builder, recipe), [word]), [10]);
        }
    });
}

#[test]
fn damaged_files_give_the_hosts_pixels_errors_and_stand_ins() {
    on_any_gpu(|| {
        let rng = &mut KeyedRng::new(3);
        let samples = labelled(files().iter().cycle().take(200).map(|file| {
            let mut damaged = file.clone();
            let at = rng.below(file.len() as u64) as usize;
            match rng.below(8) {
                0 => damaged.truncate(at),
                _ => damaged[at] ^= 1 << rng.below(8),
            }
            // As a list would have it: the index of what is there, or of what once was.
            let [own, old] = [&damaged, file]
                .map(|file| Decoder::new().max_pixels(1 << 20).seek_index(file).ok().flatten());
            ImageSample::from(damaged).with_seek_index(own.or(old).unwrap())
        }));
        let decoder = Decoder::new().max_pixels(1 << 20);
        let recipe = Recipe::deit(12).classes(10).decoder(decoder.clone());
        let on_host = compare_recipe(|| builder(&samples, 9).skip_bad_samples(200), recipe);
        assert!(on_host.keys().any(|reason| reason.contains("damaged")), "{on_host:?}");
        compare_images(|| builder(&samples, 2), Images::train(12).decoder(decoder));
    });
}

/// Their pixels mean nothing. The stand-in, and in CI its sanitizer, see any stray access.
#[test]
fn forged_indexes_keep_the_kernels_in_bounds() {
    on_any_gpu(|| {
        let _watchdog = common::watchdog();
        let rng = &mut KeyedRng::new(5);
        let count = if std::env::var_os("BATCHLINE_FULL_LENGTH").is_some() { 30_000 } else { 1000 };
        let originals = Vec::from_iter(
            files()
                .into_iter()
                .map(|file| (Decoder::new().seek_index(&file).unwrap().unwrap(), file)),
        );
        let samples = Vec::from_iter(originals.iter().cycle().take(count).map(|(index, file)| {
            let (mut file, mut body) = (file.clone(), index[8..].to_vec());
            body.extend((0..rng.below(2) * 2000).map(|_| rng.next_u64() as u8));
            for (bytes, from) in [(&mut file, 2), (&mut body, 4)] {
                for _ in 0..rng.below(4) {
                    let at = from + rng.below((bytes.len() - from) as u64) as usize;
                    bytes[at] = if rng.chance(0.3) { rng.below(3) } else { rng.next_u64() } as u8;
                }
            }
            let checksum = xxh3_64_with_seed(&body, xxh3_64(&file));
            ImageSample::from(file).with_seek_index([&checksum.to_le_bytes()[..], &body].concat())
        }));
        let images =
            Images::train(11).decoder(Decoder::new().max_pixels(1 << 16)).decode_on_device();
        let builder = builder(&samples, 50).skip_bad_samples(count as u64).collate(images);
        let mut loader = builder.prefetch_to(Cuda::new(0).unwrap()).build().unwrap();
        let pixels: usize = loader
            .epoch()
            .into_iter()
            .map(|batch| batch.unwrap().pixels.to_vec().unwrap().len())
            .sum();
        assert_eq!(pixels, count * 3 * 11 * 11);
        assert!(
            loader.stats().rows_on_host().map(|(_, rows)| rows).sum::<u64>() < count as u64 / 2
        );
    });
}

/// A flat grey picture, whose blocks take two bits each.
fn flat(side: u16) -> ImageSample {
    let table = |class: u8| [&[0xff, 0xc4, 0, 20, class, 1][..], &[0; 16]].concat();
    let [high, low] = side.to_be_bytes();
    let head: [&[u8]; 6] = [
        &[0xff, 0xd8, 0xff, 0xdb, 0, 67, 0],
        &[1; 64],
        &[0xff, 0xc0, 0, 11, 8, high, low, high, low, 1, 1, 0x11, 0],
        &table(0),
        &table(16),
        &[0xff, 0xda, 0, 8, 1, 1, 0, 0, 63, 0],
    ];
    indexed([head.concat(), vec![0; usize::from(side / 16).pow(2)], vec![0xff, 0xd9]].concat())
}

#[test]
#[ignore = "slow without optimisation"]
fn scratch_is_bounded_at_any_size_and_counts_against_the_limit() {
    stand_in::run(&[], || {
        // Each large one takes 80 MB, and the largest would take 190.
        let large = [4000; 8].into_iter().chain([6144]).map(flat);
        let samples = labelled(large.chain(files().into_iter().map(indexed)));
        let recipe = Recipe::new([Step::resize([8, 8])]).classes(10).mixup(1.0);
        let builder = || builder(&samples, 26).lazy_epochs(true);
        assert_eq!(counts(&compare_recipe(builder, recipe.clone()), ["too large"]), [2]);
        assert!((256 << 20..300 << 20).contains(&ask("peak_device_bytes", 0)));
        let mut loader = builder()
            .collate(recipe.decode_on_device())
            .prefetch_to(Cuda::new(0).unwrap())
            .build()
            .unwrap();
        loader.epoch().into_iter().for_each(|batch| drop(batch.unwrap()));
        assert!(loader.stats().peak_bytes() > 256 << 20);
    });
}

/// Reads are queued as a trainer's kernels are, and checked when all buffers have been reused.
pub fn a_trainer_far_ahead_of_the_decoder(trainer: &Trainer) {
    let (samples, images) = (samples(), Images::train(12));
    let mut host = builder(&samples, 4).collate(images.clone()).build().unwrap();
    let device = builder(&samples, 4).memory_limit(1).collate(images.decode_on_device());
    let mut device = device.prefetch_to(trainer.device()).build().unwrap();
    let waits = (!stand_in::is_real_gpu()).then(|| ask("waits_of_this_thread", 0));
    let reads = Vec::from_iter(
        device.epoch().into_iter().map(|batch| trainer.read(&batch.unwrap().pixels)),
    );
    assert!(waits.is_none_or(|before| ask("waits_of_this_thread", 0) == before));
    assert_eq!(reads.len(), 34);
    reads
        .into_iter()
        .zip(host.epoch())
        .for_each(|(read, batch)| assert!(read() == *batch.unwrap().pixels));
}

#[test]
fn a_run_resumes_across_the_choice_and_pairs_with_other_collators() {
    on_any_gpu(|| {
        let samples = samples();
        let mut host = builder(&samples, 8).collate(Images::train(12)).build().unwrap();
        let batches = Vec::from_iter(host.epoch().into_iter().take(4).map(Result::unwrap));
        let builder = || builder(&samples, 8).resume(batches[2].state());
        compare_images(builder, Images::train(12));
        let pairs = || builder().map(|sample, _| (sample, 7i64));
        let host =
            pairs().collate((Images::train(12), batchline::batch::Stack::new())).build().unwrap();
        let device =
            pairs().collate((Images::train(12).decode_on_device(), batchline::batch::Stack::new()));
        compare(
            host,
            device.prefetch_to(Cuda::new(0).unwrap()).build().unwrap(),
            |host, device| {
                assert_same(&device.0.pixels, &host.0.pixels, host.indices());
            },
        );
    });
}

#[test]
fn another_device_is_refused_when_the_loader_is_built() {
    let builder = builder(&[indexed(fixture("420.jpg"))], 1).map(|sample, _| (sample, 1u8));
    let collator = (Recipe::clip(8).decode_on_device(), batchline::batch::Stack::new());
    let error =
        builder.collate(collator).prefetch_to(Threads::default().device()).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("cannot decode pictures"), "{error}");
}

#[test]
fn a_gpu_that_decodes_wrongly_is_named_with_its_driver() {
    stand_in::run(&[("STAND_IN_WRONG_PIXEL", "1")], || {
        let builder = builder(&samples(), 1).collate(Images::train(8).decode_on_device());
        let error = builder.prefetch_to(Cuda::new(0).unwrap()).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains("GPU 0 (stand-in, with a driver for CUDA 12.4) decodes a built-in picture wrongly, in 1 of"), "{error}");
        #[cfg(feature = "cli")]
        assert!(command("doctor").unwrap_err().contains("wrongly"));
    });
}

#[cfg(feature = "cli")]
fn command(line: &str) -> Result<serde_json::Value, String> {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_batchline"))
        .args(line.split(' '))
        .arg("--json")
        .output()
        .unwrap();
    match output.status.success() {
        true => Ok(serde_json::from_slice(&output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[test]
#[cfg(feature = "cli")]
fn bench_and_doctor_use_the_gpu() {
    on_any_gpu(|| {
        let _watchdog = common::watchdog();
        let common = "bench tests/vision/fixtures/photos-v1.bl --samples 8 --batch-size 2 --size 16 --checksum";
        for work in ["--output bf16", "--recipe deit"] {
            let [host, uploaded, decoded] = ["host", "cuda", "cuda --decode device"]
                .map(|device| command(&format!("{common} {work} --device {device}")).unwrap());
            assert!(
                host["checksum"] == uploaded["checksum"] && host["checksum"] == decoded["checksum"]
            );
            assert!(decoded["rows_on_host"].is_object() && host["rows_on_host"].is_null());
        }
        assert!(command("bench --decode device").unwrap_err().contains("--device cuda"));
        assert!(
            command("bench --workload items --device cuda")
                .unwrap_err()
                .contains("images and tokens")
        );
        let gpu = &command("doctor").unwrap()["gpu"];
        assert!(
            gpu["upload_bytes_per_s"].as_f64().unwrap() > 0.0 && gpu["decodes"] == true,
            "{gpu}"
        );
    });
}
