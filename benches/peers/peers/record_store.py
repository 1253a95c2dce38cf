"""Pickled records in one array. Workers that are spawned import these classes by name."""

import json
import mmap
import pickle
from array import array
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import common


def serialize(path: Path, write: Callable[[bytes], object]) -> "array[int]":
    """Passes each pickled record to `write` and returns the offsets between them."""
    offsets = array("q", [0])
    with open(path) as lines:
        for line in lines:
            blob = pickle.dumps(json.loads(line), pickle.HIGHEST_PROTOCOL)
            write(blob)
            offsets.append(offsets[-1] + len(blob))
    return offsets


class Pickled:
    def __init__(self, data: memoryview, offsets: memoryview) -> None:
        self.data, self.offsets = data, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Any:
        return pickle.loads(self.data[self.offsets[index] : self.offsets[index + 1]])


class Shared(Pickled):
    """Mapped from files, so that all processes read one copy."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        super().__init__(self.map("data"), self.map("offsets").cast("q"))

    @staticmethod
    def prepare(path: Path) -> Path:
        def write(folder: Path) -> None:
            with open(folder / "data", "wb") as data, open(folder / "offsets", "wb") as offsets:
                serialize(path, data.write).tofile(offsets)

        return common.prepared("pickled", [path], write)

    def map(self, name: str) -> memoryview:
        with open(self.folder / name, "rb") as file:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            return memoryview(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.folder,)


class Opaque:
    """Hides a batch from grain's workers, which would otherwise visit every float in it."""

    def __init__(self, records: Iterable[Any]) -> None:
        self.records = list(records)

    def __len__(self) -> int:
        return len(self.records)
