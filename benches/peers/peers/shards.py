"""Shuffled streams: photos from tars with `webdataset`, and text records with `datasets`."""

import argparse
import gzip
import io
import json
import os
import random
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import images
from common import Args

os.environ.update(HF_HUB_OFFLINE="1", HF_ENDPOINT="http://127.0.0.1:1")

PHOTOS, TARS = 16_384, 32
TEXT_SHARDS, RECORDS_A_SHARD, PARQUET_SHARDS = 2000, 5000, 32
WINDOW, TEXT_BATCH = 1000, 256


def write_photos(work: Path, source: Path) -> None:
    files = sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    (work / "tars").mkdir(parents=True)
    for shard in range(TARS):
        with tarfile.open(work / "tars" / f"{shard:02}.tar", "w") as tar:
            for number in range(shard, PHOTOS, TARS):
                photo, label = files[number // TARS % len(files)].read_bytes(), str(number % 10)
                (work / "folder" / label).mkdir(parents=True, exist_ok=True)
                (work / "folder" / label / f"{number}.jpg").write_bytes(photo)
                for ending, content in (("cls", label.encode()), ("jpg", photo)):
                    member = tarfile.TarInfo(f"{number}.{ending}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))


def write_records(work: Path, source: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    prose, draw = source.read_text(), random.Random(0)

    def records(first: int, count: int) -> Iterator[dict[str, Any]]:
        for number in range(first, first + count):
            start = draw.randrange(len(prose) - 170)
            yield {"id": number, "text": prose[start : start + 170]}

    for kind in ("parquet", "jsonl.gz"):
        (work / kind).mkdir(parents=True)
    for shard in range(TEXT_SHARDS):
        lines = map(json.dumps, records(shard * RECORDS_A_SHARD, RECORDS_A_SHARD))
        packed = gzip.compress(("\n".join(lines) + "\n").encode(), 1)
        (work / "jsonl.gz" / f"{shard:04}.jsonl.gz").write_bytes(packed)
    for shard in range(PARQUET_SHARDS):
        table = pyarrow.Table.from_pylist(list(records(shard * 200_000, 200_000)))
        path = work / "parquet" / f"{shard:02}.parquet"
        pyarrow.parquet.write_table(table, path, row_group_size=10_000)


def webdataset_batches(args: Args) -> Iterator[Any]:
    import torch
    import webdataset

    def load(sample: dict[str, bytes]) -> tuple[Any, int]:
        if args.decoder == "pil":
            return images.load_pil(io.BytesIO(sample["jpg"])), int(sample["cls"])
        encoded = torch.frombuffer(bytearray(sample["jpg"]), dtype=torch.uint8)
        return images.load_torchvision(encoded), int(sample["cls"])

    urls = sorted(map(str, args.data.iterdir()))
    shards = webdataset.WebDataset(urls, shardshuffle=len(urls)).shuffle(WINDOW)
    batched = shards.map(load).batched(images.BATCH)
    loader = torch.utils.data.DataLoader(batched, batch_size=None, num_workers=args.workers)
    return (pixels for pixels, _ in common.epochs(loader))


def datasets_batches(args: Args) -> Iterator[Any]:
    import datasets
    import torch

    kind = "parquet" if args.data.name == "parquet" else "json"
    files = sorted(map(str, args.data.iterdir()))
    stream = datasets.load_dataset(kind, data_files=files, split="train", streaming=True)
    stream = stream.shuffle(seed=0, buffer_size=WINDOW)
    if args.columns:
        batched = stream.batch(TEXT_BATCH)
        loader = torch.utils.data.DataLoader(
            batched, batch_size=None, num_workers=args.workers, collate_fn=dict
        )
        return (columns["text"] for columns in common.epochs(loader))
    return common.epochs(
        torch.utils.data.DataLoader(stream, TEXT_BATCH, num_workers=args.workers, collate_fn=list)
    )


def main() -> None:
    parser = common.throughput_parser(__doc__, ["write", "webdataset", "datasets"])
    parser.add_argument("sources", nargs=argparse.ZERO_OR_MORE, type=Path, help="photos and text")
    parser.add_argument("--decoder", choices=["pil", "torchvision"])
    parser.add_argument("--columns", action="store_true", help="batches as a dict of lists")
    args = parser.parse_args()
    if args.peer == "write":
        write_photos(args.data, args.sources[0])
        write_records(args.data, args.sources[1])
        os.sync()
    elif args.peer == "webdataset":
        common.measure(webdataset_batches(args), images.WARM_BATCHES, args.seconds)
    else:
        common.measure(datasets_batches(args), 100, args.seconds)


if __name__ == "__main__":
    main()
