"""Rank 0 of 8 in a shuffled epoch: time to the first index, peak RSS, then indices/s."""

import itertools
import resource
import time
from collections.abc import Callable, Iterator

import common
import psutil

WORLD = 8

Indices = Callable[[int], Iterator[int]]


def torch_sampler() -> Indices:
    from torch.utils.data import DistributedSampler

    return lambda count: iter(DistributedSampler(range(count), WORLD, 0))


def grain_dataset() -> Indices:
    import grain

    def indices(count: int) -> Iterator[int]:
        shard = grain.MapDataset.range(count).shuffle(seed=0)[0::WORLD]
        return (shard[i] for i in range(len(shard)))

    return indices


def grain_index_shuffle() -> Indices:
    """The bare permutation, without the dataset layers around it."""
    from grain.experimental import index_shuffle

    return lambda count: (index_shuffle(i, count - 1, 0, 4) for i in range(0, count, WORLD))


PEERS = {"torch": torch_sampler, "grain": grain_dataset, "grain-index-shuffle": grain_index_shuffle}


def main() -> None:
    parser = common.parser(__doc__, PEERS, data=False)
    parser.add_argument("--samples", type=lambda text: int(float(text)), default=10**6)
    args = parser.parse_args()

    make = PEERS[args.peer]()
    before = psutil.Process().memory_info().rss
    start, cpu = time.perf_counter(), time.process_time()
    indices = make(args.samples)
    next(indices)
    first, cpu = time.perf_counter(), time.process_time() - cpu
    count = sum(1 for _ in itertools.islice(indices, 100_000))
    rate = count / (time.perf_counter() - first)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    common.emit(
        first_index_ms=1e3 * (first - start),
        first_index_cpu_ms=1e3 * cpu,
        peak_rss_mib=peak // common.MIB,
        added_rss_mib=max(0, peak - before) // common.MIB,
        later_indices_per_s=rate,
    )


if __name__ == "__main__":
    main()
