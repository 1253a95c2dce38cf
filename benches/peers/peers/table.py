"""Shuffled rows of 50 f32 features and an i64 label from a TensorDataset; batch 1,024."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import common
from common import Args, Batches

ROWS, COLUMNS, BATCH = 500_000, 50, 1024


class IndexTensors:
    """Batches of indices as tensors, which spares building and converting Python lists."""

    def __iter__(self) -> Iterator[Any]:
        import torch

        yield from torch.randperm(ROWS).split(BATCH)


def torch_loader(args: Args, as_tensors: bool) -> Batches:
    import torch
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

    rows = TensorDataset(torch.randn(ROWS, COLUMNS), torch.randint(100, (ROWS,)))
    loader = DataLoader(
        rows,
        batch_size=None,
        sampler=IndexTensors() if as_tensors else BatchSampler(RandomSampler(rows), BATCH, False),
        num_workers=args.workers,
        persistent_workers=args.workers > 0,
    )
    return (features for features, _ in common.epochs(loader))


PEERS: dict[str, Callable[[Args], Batches]] = {
    "torch-batched": functools.partial(torch_loader, as_tensors=False),
    "torch-index-tensors": functools.partial(torch_loader, as_tensors=True),
}


def main() -> None:
    args = common.throughput_parser(__doc__, PEERS, data=False).parse_args()
    batches = iter(PEERS[args.peer](args))
    assert next(batches).shape == (BATCH, COLUMNS)
    common.measure(batches, ROWS // BATCH, args.seconds)


if __name__ == "__main__":
    main()
