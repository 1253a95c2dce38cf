"""The first epoch of photos from S3: decode, RandomResizedCrop(224), flip, batch 64, u8."""

import io
import os
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import common
import images
import numpy as np
from common import Args, Batches

SHARD_BYTES = 64 * common.MIB
Sample = dict[str, Any]


def load_pil(jpeg: bytes) -> Any:
    source: Any = io.BytesIO(jpeg)
    return images.load_pil(source)


def load_torchvision(jpeg: bytes) -> Any:
    import torch

    return images.load_torchvision(torch.frombuffer(bytearray(jpeg), dtype=torch.uint8))


DECODERS = {"pil": load_pil, "torchvision": load_torchvision}
Transform = Callable[[Sample], tuple[Any, int]]


def write(args: Args) -> None:
    """Shuffled once, as `batchline pack --shuffle` does. A photo's folder is its class."""
    paths = sorted(args.photos.glob("*/*"))
    labels = {folder: label for label, folder in enumerate(sorted(args.photos.iterdir()))}
    random.Random(0).shuffle(paths)
    samples = ({"jpeg": path.read_bytes(), "label": labels[path.parent]} for path in paths)
    if args.peer == "litdata":
        from litdata.streaming import Cache

        cache = Cache(args.out, chunk_bytes=SHARD_BYTES)
        for index, sample in enumerate(samples):
            cache[index] = sample
        cache.done()
        cache.merge()
    else:
        from streaming import MDSWriter

        columns = {"jpeg": "bytes", "label": "int"}
        with MDSWriter(out=args.out, columns=columns, size_limit=SHARD_BYTES) as writer:
            for sample in samples:
                writer.write(sample)


def litdata_loader(args: Args, transform: Transform) -> Batches:
    import litdata
    from litdata.streaming import downloader

    # It has no setting for plain HTTP.
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    os.environ["LITDATA_ASYNC_CHUNK_PREFETCH"] = str(int(args.downloads > 1))
    os.environ["LITDATA_ASYNC_DOWNLOAD_CONCURRENCY"] = str(args.downloads)
    dataset = litdata.StreamingDataset(
        args.url,
        args.cache,
        shuffle=True,
        max_pre_download=args.ahead,
        transform=transform,
        # Its shuffle's window. With less, a shard that two workers share is read whole, many times.
        batch_decode=256,
    )
    loader: Batches = litdata.StreamingDataLoader(
        dataset, batch_size=images.BATCH, num_workers=args.workers
    )
    return loader


def mosaic_loader(args: Args, transform: Transform) -> Batches:
    from streaming import StreamingDataset
    from torch.utils.data import DataLoader

    class Photos(StreamingDataset):  # type: ignore[misc]
        def __getitem__(self, index: int) -> tuple[Any, int]:
            return transform(super().__getitem__(index))

    dataset = Photos(
        remote=args.url,
        local=args.cache,
        shuffle=True,
        batch_size=images.BATCH,
        predownload=args.ahead,
        shuffle_block_size=args.shuffle_block,
    )
    # Workers would inherit the connection that fetched the index, share it, and stall for a minute.
    dataset.streams[0]._downloader.clean_up()
    loader: Batches = DataLoader(dataset, images.BATCH, num_workers=args.workers)
    return loader


PEERS = {"litdata": litdata_loader, "mosaic": mosaic_loader}


def read(args: Args) -> None:
    # Imports are not timed, and workers inherit them.
    for module in ("boto3", "PIL.JpegImagePlugin", "torchvision.transforms.v2"):
        __import__(module)
    for module in ("litdata", "obstore") if args.peer == "litdata" else ("streaming",):
        __import__(module)
    load = DECODERS[args.decoder]

    start, times, samples = time.perf_counter(), [], 0
    for pixels, labels in PEERS[args.peer](args, lambda s: (load(s["jpeg"]), s["label"])):
        times.append(time.perf_counter() - start)
        samples += len(labels)
        assert pixels.shape[1:] == (3, images.SIZE, images.SIZE)
        assert pixels.numpy().dtype == np.uint8
    common.emit(samples=samples, epoch_seconds=times[-1], first_batch_ms=1000 * times[0])


def main() -> None:
    parser = common.parser(__doc__, PEERS, data=False)
    commands = parser.add_subparsers(required=True)
    writing, reading = commands.add_parser("write"), commands.add_parser("read")
    writing.set_defaults(run=write)
    writing.add_argument("photos", type=Path)
    writing.add_argument("out")
    reading.set_defaults(run=read)
    reading.add_argument("url")
    reading.add_argument("--cache", required=True, help="an empty folder")
    reading.add_argument("--workers", type=int, default=2)
    reading.add_argument(
        "--ahead", type=int, required=True, help="litdata: shards; mosaic: samples"
    )
    reading.add_argument("--downloads", type=int, default=8, help="litdata: at once, a worker")
    reading.add_argument("--shuffle-block", type=int, help="mosaic: samples")
    reading.add_argument("--decoder", choices=DECODERS, default="torchvision")
    args = parser.parse_args()
    # Without these, a client would ask a metadata address for keys, and then AWS.
    if args.run is read and not {"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID"} <= os.environ.keys():
        parser.error("set AWS_ENDPOINT_URL and the keys")
    args.run(args)


if __name__ == "__main__":
    main()
