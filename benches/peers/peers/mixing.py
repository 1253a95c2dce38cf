"""How well an order mixes ImageNet's classes, and how much data it holds open. Prints a table."""

import argparse
import itertools
import json
import subprocess
from collections.abc import Iterator

import common
import numpy as np
from numpy.typing import NDArray

SAMPLES, CLASSES, SAMPLE_BYTES = 1_281_167, 1000, 110_000
BATCH, BATCHES, GROUP = 256, 2000, 16
CHUNK, SHARD_BYTES = common.MIB // 2, 64 * common.MIB
SHARD = SHARD_BYTES // SAMPLE_BYTES
LANES, WINDOWS = (16, 64, 256), (38, 152, 610, 2440)

Indices = NDArray[np.int64]


def mosaic() -> Indices:
    """The calls that `StreamingDataset(shuffle=True)` makes on one node, with its defaults."""
    from streaming.base.partition import get_partitions
    from streaming.base.shuffle import get_shuffle

    shards = np.bincount(np.arange(SAMPLES) // SHARD)
    places = get_partitions("relaxed", SAMPLES, 1, 1, 1, 1, BATCH).ravel()
    order: Indices = get_shuffle("py1e", shards, 1, 9176, 0, 4_000_000)[places[places != -1]]
    return order


def lanes(batchline: str, count: int, window: int) -> Indices:
    settings = {"lanes": count, "block_size": SHARD, "shuffle_window": window}
    command = [batchline, "order", f"--len={SAMPLES}", f"--batch-size={BATCH}"]
    command += [f"--steps={BATCHES}", "--sampler", json.dumps({"type": "lanes", "args": settings})]
    lines = subprocess.check_output(command).splitlines()
    return np.array([index for line in lines for index in json.loads(line)["indices"]])


def orders(batchline: str | None) -> Iterator[tuple[str, Indices]]:
    yield "full shuffle", np.random.default_rng(0).permutation(SAMPLES)
    yield "Mosaic's default", mosaic()
    if batchline:
        for count, window in itertools.product(LANES, WINDOWS):
            yield f"{count} lanes, window {window}", lanes(batchline, count, window)


def distinct(labels: Indices, size: int) -> float:
    return float(np.mean([len(np.unique(row)) for row in labels.reshape(-1, size)]))


def chunks(samples: Indices) -> Indices:
    """The chunks of each sample's first and last byte. Every shard starts a chunk."""
    starts = samples // SHARD * SHARD_BYTES + samples % SHARD * SAMPLE_BYTES
    return np.stack([starts // CHUNK, (starts + SAMPLE_BYTES - 1) // CHUNK])


def open_bytes(order: Indices) -> float:
    """The mean over batches. A chunk is open from the batch of its first sample to its last's."""
    steps = np.full(SAMPLES, BATCHES)
    steps[order] = np.arange(len(order)) // BATCH
    homes = chunks(np.arange(SAMPLES))
    first, last = np.full(homes.max() + 1, BATCHES), np.zeros(homes.max() + 1, np.int64)
    for home in homes:
        np.minimum.at(first, home, steps)
        np.maximum.at(last, home, steps)
    return float((np.minimum(last + 1, BATCHES) - first).clip(0).sum() * CHUNK / BATCHES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batchline", metavar="FILE", help="the program, for the rows of lanes")
    args = parser.parse_args()

    by_class = np.arange(SAMPLES) * CLASSES // SAMPLES
    layouts = (by_class, np.random.default_rng(1).permutation(by_class))
    print(
        f"| Order | Sorted: classes a batch | in {GROUP} | Shuffled once: classes a batch "
        f"| in {GROUP} | Open, MB | First batch, MB |\n|---|{'---:|' * 6}"
    )
    for name, order in orders(args.batchline):
        order = order[: BATCH * BATCHES]
        sizes = itertools.product(layouts, (BATCH, GROUP * BATCH))
        cells = [f"{distinct(labels[order], size):.1f}" for labels, size in sizes]
        first_bytes = len(np.unique(chunks(order[:BATCH]))) * CHUNK
        cells += [f"{size / 1e6:,.0f}" for size in (open_bytes(order), first_bytes)]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
