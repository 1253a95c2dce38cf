"""Shuffled, non-overlapping windows of 2048 tokens from a flat u16 file; batch 64, as i64."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import common
import numpy as np
from common import Args, Batches
from numpy.typing import DTypeLike, NDArray

WINDOW, BATCH = 2048, 64


class Windows:
    """Indexed by one window number, or by a list of them."""

    def __init__(self, path: Path, dtype: DTypeLike = np.int64) -> None:
        self.path, self.dtype = path, dtype
        flat = np.asarray(np.memmap(path, "<u2", "r"))  # A plain view slices faster than a memmap.
        self.rows = flat[: len(flat) // WINDOW * WINDOW].reshape(-1, WINDOW)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int | NDArray[np.int64]) -> Any:
        return self.rows[index].astype(self.dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Windows, (self.path, self.dtype)


def index_batches(count: int) -> Iterator[NDArray[np.int64]]:
    rng = np.random.default_rng(0)
    while True:
        yield from rng.permutation(count)[: count // BATCH * BATCH].reshape(-1, BATCH)


def numpy_loop(args: Args) -> Batches:
    """One slice per window, then a stack, as nanoGPT does."""
    flat = np.memmap(args.data, "<u2", "r")
    for indices in index_batches(len(flat) // WINDOW):
        yield np.stack([flat[i : i + WINDOW].astype(np.int64) for i in (indices * WINDOW).tolist()])


def numpy_gather(args: Args) -> Batches:
    windows = Windows(args.data)
    return (windows[indices] for indices in index_batches(len(windows)))


def torch_loader(args: Args, batched: bool) -> Batches:
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    windows = Windows(args.data)
    if batched:
        order = dict(batch_size=None, sampler=BatchSampler(RandomSampler(windows), BATCH, True))
    else:
        order = dict(batch_size=BATCH, shuffle=True, drop_last=True)
    return common.epochs(
        DataLoader(windows, num_workers=args.workers, persistent_workers=args.workers > 0, **order)
    )


def grain_loader(args: Args) -> Batches:
    grain = common.import_grain()
    batches = (
        grain.MapDataset.source(Windows(args.data, np.uint16)).shuffle(seed=0).repeat().batch(BATCH)
    )
    batches = batches.to_iter_dataset(grain.ReadOptions(0, 0))
    batches = batches.mp_prefetch(
        grain.MultiprocessingOptions(args.workers, per_worker_buffer_size=4)
    )
    return (batch.astype(np.int64) for batch in batches)


def litdata_loader(args: Args) -> Batches:
    import litdata
    from litdata.streaming import Cache, TokensLoader

    def write(folder: Path) -> None:
        cache = Cache(str(folder), chunk_bytes="64MB", item_loader=TokensLoader())
        rows = Windows(args.data).rows
        for index, start in enumerate(range(0, len(rows), 256)):
            cache[index] = rows[start : start + 256].reshape(-1)
        cache.done()
        cache.merge()

    folder = str(common.prepared("litdata-tokens", [args.data], write))
    dataset = litdata.StreamingDataset(
        folder, item_loader=TokensLoader(WINDOW), shuffle=True, drop_last=True
    )
    loader = litdata.StreamingDataLoader(
        dataset,
        batch_size=BATCH,
        num_workers=args.workers,
        persistent_workers=args.workers > 0,
        collate_fn=np.stack,
    )
    return (batch.astype(np.int64) for batch in common.epochs(loader))


PEERS: dict[str, Callable[[Args], Batches]] = {
    "numpy-loop": numpy_loop,
    "numpy-gather": numpy_gather,
    "torch": functools.partial(torch_loader, batched=False),
    "torch-batched": functools.partial(torch_loader, batched=True),
    "grain": grain_loader,
    "litdata": litdata_loader,
}


def main() -> None:
    args = common.throughput_parser(__doc__, PEERS).parse_args()
    batches = iter(PEERS[args.peer](args))
    first = np.asarray(next(batches))
    assert first.shape == (BATCH, WINDOW) and first.dtype == np.int64
    # An untimed pass maps the pages.
    common.measure(batches, len(Windows(args.data)) // BATCH, args.seconds)


if __name__ == "__main__":
    main()
