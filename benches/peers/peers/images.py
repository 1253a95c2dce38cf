"""JPEG decode, RandomResizedCrop(224), flip, batch 64; u8, or normalized contiguous f32 NCHW."""

import ctypes
import functools
import io
import json
import math
import os
import random
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import common
import numpy as np
from common import Args, Batches
from numpy.typing import NDArray

SIZE, BATCH, WARM_BATCHES = 224, 64, 6
SCALE, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
STD = np.array([0.229, 0.224, 0.225], np.float32) * 255
# More than any peer reaches, to size a list of paths that outlasts the run.
MOST_IMAGES_PER_WORKER_SECOND = 2000


def crop_box(width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, width and height of a random crop, for peers that have no such operation."""
    for _ in range(10):
        area = width * height * random.uniform(*SCALE)
        ratio = math.exp(random.uniform(*map(math.log, RATIO)))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            return random.randint(0, width - w), random.randint(0, height - h), w, h
    w, h = min(width, round(height * RATIO[1])), min(height, round(width / RATIO[0]))
    return (width - w) // 2, (height - h) // 2, w, h


def normalize(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """u8 (..., H, W, C) to contiguous f32 (..., C, H, W)."""
    out = np.moveaxis(pixels, -1, -3).astype(np.float32, order="C")
    out -= MEAN[:, None, None]
    out *= 1 / STD[:, None, None]
    return out


def normalize_tensor(pixels: Any) -> Any:
    """u8 (..., C, H, W) to contiguous f32."""
    import torch

    out = pixels.contiguous().float()
    out.sub_(torch.from_numpy(MEAN)[:, None, None])
    return out.mul_(torch.from_numpy(1 / STD)[:, None, None])


@functools.cache
def torchvision_augment() -> Any:
    from torchvision.transforms import v2

    return v2.Compose([v2.RandomResizedCrop(SIZE, SCALE, RATIO), v2.RandomHorizontalFlip()])


def load_pil(path: str | io.BytesIO) -> Any:
    from PIL import Image
    from torchvision.transforms.v2.functional import pil_to_tensor

    image = Image.open(path)
    return pil_to_tensor(
        torchvision_augment()(image if image.mode == "RGB" else image.convert("RGB"))
    )


def load_torchvision(source: Any) -> Any:
    from torchvision.io import decode_image

    return torchvision_augment()(decode_image(source, mode="RGB"))


def load_opencv(path: str) -> Any:
    """Bilinear without antialiasing, so it does less work than the two loaders above."""
    import cv2

    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    x, y, w, h = crop_box(image.shape[1], image.shape[0])
    image = cv2.resize(image[y : y + h, x : x + w], (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)
    return cv2.flip(image, 1) if random.random() < 0.5 else image


def torch_loader(paths: list[str], args: Args, load: Callable[[str], Any]) -> Batches:
    from torch.utils.data import DataLoader

    class Images:
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> Any:
            return load(paths[index])

    loader: Batches = DataLoader(Images(), BATCH, shuffle=True, num_workers=args.workers)
    # Workers send u8 and the consumer normalizes: a quarter of the bytes cross processes.
    return map(normalize_tensor, loader) if args.f32 else loader


def litdata_loader(paths: list[str], args: Args) -> Batches:
    import litdata
    import torch
    from litdata.streaming import Cache

    unique = sorted(set(paths))

    def write(folder: Path) -> None:
        cache = Cache(str(folder), chunk_bytes="64MB")
        # Enough for epochs to be long, since each one starts with a pause.
        for index, path in enumerate(unique * math.ceil(4000 / len(unique))):
            cache[index] = Path(path).read_bytes()
        cache.done()
        cache.merge()

    def load(jpeg: bytes) -> Any:
        return load_torchvision(torch.frombuffer(bytearray(jpeg), dtype=torch.uint8))

    folder = common.prepared("litdata-images", unique, write)
    dataset = litdata.StreamingDataset(str(folder), shuffle=True, drop_last=True, transform=load)
    loader = litdata.StreamingDataLoader(
        dataset, batch_size=BATCH, num_workers=args.workers, persistent_workers=True
    )
    batches = common.epochs(loader)
    return map(normalize_tensor, batches) if args.f32 else batches


def ffcv_loader(paths: list[str], args: Args, reencode: bool) -> Batches:
    from ffcv.fields import RGBImageField
    from ffcv.fields.decoders import RandomResizedCropRGBImageDecoder
    from ffcv.fields.rgb_image import IMAGE_MODES
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import NormalizeImage, RandomHorizontalFlip, ToTensor, ToTorchImage
    from ffcv.writer import DatasetWriter
    from PIL import Image

    def store_original(destination: Any, path: str, malloc: Any) -> None:
        jpeg = np.fromfile(path, np.uint8)
        destination["mode"] = IMAGE_MODES["jpg"]
        destination["width"], destination["height"] = Image.open(path).size
        destination["data_ptr"], storage = malloc(jpeg.nbytes)
        storage[:] = jpeg

    unique = sorted(set(paths))

    def write(folder: Path) -> None:
        field = RGBImageField(write_mode="jpg", jpeg_quality=90)
        samples: list[tuple[Any]] = [(path,) for path in unique]
        if reencode:  # What FFCV's writer does on its own.
            samples = [(Image.open(path).convert("RGB"),) for path in unique]
        else:
            field.encode = store_original
        writer = DatasetWriter(str(folder / "beton"), {"image": field}, 1 << 25, num_workers=2)
        writer.from_indexed_dataset(samples)

    beton = str(common.prepared(args.peer, unique, write) / "beton")
    steps = [RandomResizedCropRGBImageDecoder((SIZE, SIZE), SCALE, RATIO), RandomHorizontalFlip()]
    if args.f32:
        steps += [
            NormalizeImage(MEAN, STD, np.float32),
            ToTensor(),
            ToTorchImage(channels_last=False),
        ]
    loader = Loader(
        beton,
        BATCH,
        num_workers=args.workers,
        os_cache=True,
        order=OrderOption.RANDOM,
        indices=np.arange(len(paths)) % len(unique),
        pipelines={"image": steps},
    )
    return (batch[0] for batch in loader)


def dali_loader(paths: list[str], args: Args, antialias: bool) -> Batches:
    from nvidia.dali import fn, pipeline_def, types

    def graph() -> Any:
        jpegs, _ = fn.readers.file(files=paths, shuffle_after_epoch=True)
        images = fn.decoders.image_random_crop(
            jpegs, device="cpu", output_type=types.RGB, random_area=SCALE, random_aspect_ratio=RATIO
        )
        images = fn.resize(
            images, size=(SIZE, SIZE), interp_type=types.INTERP_LINEAR, antialias=antialias
        )
        flip = fn.random.coin_flip()
        if args.f32:
            return fn.crop_mirror_normalize(
                images, mean=MEAN.tolist(), std=STD.tolist(), mirror=flip
            )
        return fn.flip(images, horizontal=flip)

    pipeline = pipeline_def(graph)(batch_size=BATCH, num_threads=args.workers, device_id=None)
    while True:
        yield pipeline.run()[0].as_array()


def spdl_loader(paths: list[str], args: Args, ffmpeg: bool) -> Batches:
    if ffmpeg:  # spdl looks for FFmpeg among the system's libraries, not the environment's.
        for library in Path(sys.prefix, "lib").glob("libav*.so"):
            ctypes.CDLL(str(library))

    import spdl.io
    from spdl.pipeline import PipelineBuilder

    def load_ffmpeg(path: str) -> Any:
        packets = spdl.io.demux_image(path)
        x, y, w, h = crop_box(packets.width, packets.height)
        flip = "hflip," if random.random() < 0.5 else ""
        steps = f"crop={w}:{h}:{x}:{y},{flip}scale={SIZE}:{SIZE}:flags=bilinear,format=rgb24"
        return spdl.io.decode_packets(packets, filter_desc=steps)

    def collate(items: list[Any]) -> Any:
        batch = spdl.io.to_numpy(spdl.io.convert_frames(items)) if ffmpeg else np.stack(items)
        return normalize(batch) if args.f32 else batch

    pipeline = (
        PipelineBuilder()
        .add_source(random.sample(paths, len(paths)))
        .pipe(load_ffmpeg if ffmpeg else load_opencv, concurrency=args.workers)
        .aggregate(BATCH)
        .pipe(collate)
        .add_sink(3)
        .build(num_threads=args.workers)
    )
    with pipeline.auto_stop():
        yield from pipeline


def grain_loader(paths: list[str], args: Args, processes: bool) -> Batches:
    grain = common.import_grain()
    samples = grain.MapDataset.source(paths).shuffle(seed=0).map(load_opencv)
    threads = 0 if processes else args.workers
    batches = samples.batch(BATCH).to_iter_dataset(grain.ReadOptions(threads, 2 * threads))
    if processes:
        batches = batches.mp_prefetch(
            grain.MultiprocessingOptions(args.workers, per_worker_buffer_size=2)
        )
    return map(normalize, batches) if args.f32 else batches


def mlx_loader(paths: list[str], args: Args) -> Batches:
    import mlx.data

    stream = (
        mlx.data.buffer_from_vector([{"image": path.encode()} for path in paths])
        .shuffle()
        .to_stream()
        .load_image("image")
        .image_random_area_crop("image", SCALE, RATIO)
        .image_resize("image", SIZE, SIZE)
        .image_random_h_flip("image", 0.5)
        .batch(BATCH)
    )
    if args.f32:
        stream = stream.key_transform("image", normalize)
    return (batch["image"] for batch in stream.prefetch(args.workers, args.workers))


def datago_loader(paths: list[str], args: Args) -> Batches:
    """Not the same work: datago has no random crop, flip or batching. This is its centre crop."""
    from datago import DatagoClient

    unique = sorted(set(paths))

    def write(folder: Path) -> None:
        """It reads a folder once, so the folder has to outlast the run."""
        for index, path in enumerate(paths):
            if index < len(unique):
                shutil.copy(path, folder / f"{index}.jpg")
            else:
                (folder / f"{index}.jpg").hardlink_to(folder / f"{index % len(unique)}.jpg")

    folder = common.prepared(f"datago-{len(paths)}", unique, write)
    os.environ["DATAGO_MAX_TASKS"] = str(args.workers)
    client = DatagoClient(
        json.dumps(
            {
                "source_type": "file",
                "source_config": {"root_path": str(folder), "random_sampling": True},
                "image_config": {
                    "crop_and_resize": True,
                    "default_image_size": SIZE,
                    "downsampling_ratio": 32,
                    "min_aspect_ratio": 1.0,
                    "max_aspect_ratio": 1.0,
                    "image_to_rgb8": True,
                },
                "limit": len(paths),
                "samples_buffer_size": 2 * BATCH,
            }
        )
    )
    try:
        while True:
            batch = np.stack([client.get_sample().image.to_numpy_array() for _ in range(BATCH)])
            yield normalize(batch) if args.f32 else batch
    finally:
        client.stop()


PEERS: dict[str, Callable[[list[str], Args], Batches]] = {
    "torch-pil": functools.partial(torch_loader, load=load_pil),
    "torch-torchvision": functools.partial(torch_loader, load=load_torchvision),
    "litdata": litdata_loader,
    "ffcv": functools.partial(ffcv_loader, reencode=False),
    "ffcv-reencoded": functools.partial(ffcv_loader, reencode=True),
    "dali": functools.partial(dali_loader, antialias=True),
    "dali-aliased": functools.partial(dali_loader, antialias=False),
    "spdl-ffmpeg": functools.partial(spdl_loader, ffmpeg=True),
    "spdl-opencv": functools.partial(spdl_loader, ffmpeg=False),
    "grain-threads": functools.partial(grain_loader, processes=False),
    "grain-processes": functools.partial(grain_loader, processes=True),
    "mlx-data": mlx_loader,
    "datago": datago_loader,
}


def check(batch: Any, args: Args) -> None:
    batch = np.asarray(batch)
    planar = batch.shape == (BATCH, 3, SIZE, SIZE)
    if args.f32:
        assert planar and batch.dtype == np.float32 and batch.flags.c_contiguous
        assert abs(batch.mean()) < 2 and 0.2 < batch.std() < 2.5, (batch.mean(), batch.std())
    else:
        assert batch.dtype == np.uint8 and (planar or batch.shape == (BATCH, SIZE, SIZE, 3))
        assert batch.std() > 10, (batch.mean(), batch.std())


def main() -> None:
    parser = common.throughput_parser(__doc__, PEERS)
    parser.add_argument("--f32", action="store_true")
    args = parser.parse_args()

    found = args.data.resolve().rglob("*")
    files = sorted(str(path) for path in found if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        parser.error(f"no JPEG files under {args.data}")
    # The list outlasts the run, which so starts and ends with the pipeline in its steady state.
    needed = (args.seconds + 1) * max(args.workers, 1) * MOST_IMAGES_PER_WORKER_SECOND
    batches = iter(PEERS[args.peer](files * math.ceil(needed / len(files)), args))
    check(next(batches), args)
    common.measure(batches, max(WARM_BATCHES, 2 * args.workers), args.seconds)


if __name__ == "__main__":
    main()
