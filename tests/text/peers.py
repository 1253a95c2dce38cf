"""Megatron's own reader and writer, and the `tokenizers` package, for peers.rs.

peers.py read PREFIX | write FOLDER | encode TOKENIZER TEXTS
"""

import itertools
import json
import sys
from pathlib import Path
from typing import Any


def read(prefix: str) -> list[list[int]]:
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    dataset = IndexedDataset(prefix)
    edges = [int(edge) for edge in dataset.document_indices]
    return [
        [int(token) for sequence in range(first, end) for token in dataset[sequence]]
        for first, end in itertools.pairwise(edges)
    ]


def write(folder: str) -> dict[str, list[list[int]]]:
    """Documents of 0 to 3 sequences, in each integer type and with modes."""
    import numpy
    import torch
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    written = {}
    for name in ("uint8", "uint16", "int16", "int32", "int64", "multimodal"):
        dtype, prefix = getattr(numpy, name, numpy.int32), Path(folder) / name
        builder = IndexedDatasetBuilder(f"{prefix}.bin", dtype, multimodal=name == "multimodal")
        top = min(int(numpy.iinfo(dtype).max), 200_000)
        for number in range(40):
            for sequence in range(number % 4):
                builder.add_item(torch.tensor([top - number] * (1 + sequence) + [sequence]))
            builder.end_document()
        builder.finalize(f"{prefix}.idx")
        written[name] = read(str(prefix))
    return written


def encode(tokenizer: str, texts: str) -> list[list[int]]:
    from tokenizers import Tokenizer

    compiled = Tokenizer.from_file(tokenizer).compile()
    with open(texts, encoding="utf-8", newline="\n") as lines:
        return [compiled.encode(json.loads(line)["text"]).ids for line in lines]


if __name__ == "__main__":
    commands: dict[str, Any] = {"read": read, "write": write, "encode": encode}
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
