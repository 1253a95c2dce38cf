//! The ready-made batch types arrive with the values that they have on the host.

use batchline::loader::Builder;
use batchline::text::{CorpusWriter, Overlong, Packed, Packing, Padding, Tokens};
use batchline::{Batch, Loader, Storage, Topology};

use crate::conformance::Backend;
use crate::own_device::Threads;

fn small<Item>(builder: Builder<Item>) -> Builder<Item> {
    builder.topology(Topology::single()).batch_size(3).workers(1)
}

fn first<T: 'static>(loader: batchline::Result<Loader<T>>) -> Batch<T> {
    loader.unwrap().epoch().into_iter().next().unwrap().unwrap()
}

macro_rules! assert_arrives {
    ($builder:expr; $($field:ident),+; $($extra:ident),+) => {
        let backend = Threads::default();
        let host = first($builder.build());
        let device = first($builder.prefetch_to(backend.device()).build());
        $(assert_eq!(backend.read(&device.$field)(), *host.$field, stringify!($field));)+
        $(assert_eq!(backend.read(device.$extra.as_ref().unwrap())(), **host.$extra.as_ref().unwrap());)+
        assert_eq!(backend.read(&device.valid)(), [1; 3]);
    };
}

#[test]
fn text() {
    let documents: Vec<Vec<u32>> = (2..12).map(|len| (len..2 * len).collect()).collect();
    let padded =
        || small(Loader::builder(documents.clone())).collate(Padding::<u32>::new(0).labels(99));
    assert_arrives!(padded(); tokens, attention_mask, loss_mask; labels);

    let lens = documents.iter().map(Vec::len);
    let rows = Packed::new(documents.clone(), lens, 16, Overlong::Error).unwrap();
    let packing = || Packing::<i64>::new(0).labels(-100).cumulative_lengths(true);
    let packed = || small(Loader::builder(rows.clone())).collate(packing());
    assert_arrives!(packed(); tokens, segment_ids, positions, loss_mask; labels, cumulative_lengths);

    let folder = tempfile::tempdir().unwrap();
    let mut corpus = CorpusWriter::create(&Storage::new(), folder.path().join("a"), 99).unwrap();
    documents.iter().for_each(|document| corpus.push(document).unwrap());
    let windows = corpus.finish().unwrap().windows(8);
    let tokens =
        || small(Loader::builder(windows.clone())).collate(Tokens::<u32>::new().segments(true));
    assert_arrives!(tokens(); inputs, targets; segment_ids, positions, cumulative_lengths);
}

#[cfg(feature = "image")]
pub fn images(backend: &impl Backend) {
    use batchline::batch::bf16;
    use batchline::vision::{IMAGENET_MEAN, IMAGENET_STD, ImageFolder, Images, Layout};

    let folder = tempfile::tempdir().unwrap();
    for class in 0..3u8 {
        let path = folder.path().join(class.to_string());
        std::fs::create_dir(&path).unwrap();
        let colour = |x, y| image::Rgb([x as u8 * 9, y as u8 * 7, class * 100]);
        image::RgbImage::from_fn(24, 20, colour).save(path.join("a.png")).unwrap();
    }
    let builder = || small(Loader::builder(ImageFolder::open(folder.path()).unwrap()));
    for layout in [Layout::Nchw, Layout::Nhwc] {
        let images = || Images::train(9).layout(layout);
        let host = first(builder().collate(images()).build());
        let bytes = builder().collate(images()).prefetch_to(backend.device()).resume(None);
        let device = first(bytes.build());
        assert_eq!(backend.read::<u8>(&device.pixels)(), *host.pixels);
        assert_eq!(backend.read::<i64>(&device.labels)(), *host.labels);
        assert_eq!(backend.read::<u8>(&device.valid)(), [1; 3]);
        assert_eq!((&device.crops[..], device.layout), (&host.crops[..], layout));

        let host =
            first(builder().collate(images().normalize(IMAGENET_MEAN, IMAGENET_STD)).build());
        let late = builder().collate(images().normalize_on_device(IMAGENET_MEAN, IMAGENET_STD));
        let floats =
            backend.read::<f32>(&first(late.prefetch_to(backend.device()).build()).pixels)();
        assert_eq!(floats.len(), host.pixels.len());
        assert!(floats.iter().zip(host.pixels.iter()).all(|(a, b)| (a - b).abs() < 1e-5));

        let late = images().normalize_on_device(IMAGENET_MEAN, IMAGENET_STD).dtype::<bf16>();
        let device = first(builder().collate(late).prefetch_to(backend.device()).build());
        let rounded: Vec<_> = floats.into_iter().map(bf16::from_f32).collect();
        assert_eq!(backend.read::<bf16>(&device.pixels)(), rounded);
    }
    recipes(backend);
    let flat = builder().collate(Images::train(9).normalize_on_device([0.5; 3], [0.0; 3]));
    assert!(flat.build().unwrap_err().to_string().contains("positive std"));
    let flat = Images::train(9).normalize_on_device([0.5; 3], [0.0; 3]).dtype::<bf16>();
    assert!(builder().collate(flat).build().unwrap_err().to_string().contains("positive std"));
}

#[cfg(feature = "image")]
fn recipes(backend: &impl Backend) {
    use batchline::vision::{ImageSample, Mask, Object, Picture, Recipe};

    // A batch may have no object at all.
    for count in [0, 2] {
        let object = Object::new([1.0, 1.0, 5.0, 4.0], 3)
            .with_polygons(vec![vec![1.0, 1.0, 5.0, 1.0, 5.0, 4.0]]);
        let sample = ImageSample::from((Picture::new(6, 5, (0..90).collect()).unwrap(), 1));
        let sample = sample
            .with_mask(Mask::new(6, 5, (0..30).collect()).unwrap())
            .with_objects(vec![object; count]);
        let recipe = Recipe::detection(9).masks(true).instance_masks(true).classes(2);
        let builder = || small(Loader::builder(vec![sample.clone(); 3])).collate(recipe.clone());
        let (host, device) = (
            first(builder().build()).into_data(),
            first(builder().prefetch_to(backend.device()).build()).into_data(),
        );
        assert_eq!(backend.read::<f32>(&device.pixels)(), *host.pixels);
        assert_eq!(backend.read::<f32>(&device.soft_labels.unwrap())(), *host.soft_labels.unwrap());
        assert_eq!(backend.read::<i64>(&device.masks.unwrap())(), *host.masks.unwrap());
        assert_eq!(device.sizes, [[9, 10]; 3]);
        let (host, device) = (host.objects.unwrap(), device.objects.unwrap());
        assert_eq!(device.offsets, [0, 1, 2, 3].map(|row| row * count as i64));
        assert_eq!(backend.read::<f32>(&device.boxes)(), *host.boxes);
        assert_eq!(backend.read::<u8>(&device.masks.unwrap())(), *host.masks.unwrap());
    }
}
