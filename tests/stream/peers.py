"""Writes shards with `webdataset` and `datasets`, and prints what each streams back as JSON."""

import io
import json
import sys
from pathlib import Path
from typing import Any

import datasets
import webdataset
from PIL import Image

SHARDS, COUNT = 4, 230


def row(number: int) -> dict[str, Any]:
    return {
        "id": number,
        "text": f'naïve "{number}",\n字 ' * (1 + number % 9),
        "score": number / 8 + 0.5,
    }


def picture(number: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (8 + number % 5, 8), (number, 0, 0)).save(file, "PNG")
    return file.getvalue()


def write_tars(folder: Path, ending: str) -> list[Any]:
    pattern = str(folder / f"wds-%d.{ending}")
    with webdataset.ShardWriter(pattern, maxcount=COUNT // SHARDS + 1, verbose=0) as writer:
        for number in range(COUNT):
            writer.write(
                {
                    "__key__": f"part/{number:05}",
                    "png": picture(number),
                    "cls": number % 10,
                    "txt": row(number)["text"],
                    "json": row(number),
                }
            )
    urls = sorted(map(str, folder.glob(f"wds-*.{ending}")))
    return [
        {
            name: list(value) if name == "png" else value
            for name, value in sample.items()
            if name not in ("__url__", "__local_path__")
        }
        for sample in webdataset.WebDataset(urls, shardshuffle=False).decode()
    ]


def write_tables(folder: Path) -> dict[str, list[Any]]:
    nested = [row(n) | {"tags": ["a"] * (n % 3), "meta": {"n": n}} for n in range(COUNT)]
    table = datasets.Dataset.from_list(nested)
    table.save_to_disk(folder / "saved", num_shards=SHARDS)
    for shard in range(SHARDS):
        part = table.shard(SHARDS, shard, contiguous=True)
        part.to_parquet(folder / f"hf-{shard}.parquet", batch_size=20)
        part.to_json(folder / f"hf-{shard}.jsonl.gz", compression="gzip")
        part.remove_columns(["tags", "meta"]).to_csv(folder / f"hf-{shard}.csv")
    patterns = {
        "hf-*.parquet": "parquet",
        "hf-*.jsonl.gz": "json",
        "hf-*.csv": "csv",
        "saved/*.arrow": "arrow",
    }
    return {
        pattern: list(
            datasets.load_dataset(
                kind, data_files=str(folder / pattern), split="train", streaming=True
            )
        )
        for pattern, kind in patterns.items()
    }


def main(folder: Path) -> None:
    tars = {f"wds-*.{ending}": write_tars(folder, ending) for ending in ("tar", "tar.gz")}
    print(json.dumps(tars | write_tables(folder)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
