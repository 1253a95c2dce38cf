"""The total PSS of all ranks and workers after one shuffled pass over JSON Lines records."""

import gc
import itertools
import json
import multiprocessing
from multiprocessing.synchronize import Barrier
from typing import Any

import common
import records
from common import Args
from record_store import Pickled, Shared, serialize

PEERS = {
    "list": "a plain Python list in every rank",
    "pickled": "one pickled byte array plus offsets in every rank",
    "shared": "one pickled byte array plus offsets, mapped by all",
    "grain": "grain over the shared byte array",
    "empty": "no data: what the interpreters and torch cost on their own",
}


def open_dataset(args: Args, count: int) -> Any:
    if args.peer == "list":
        with open(args.data) as lines:
            return [json.loads(line) for line in lines]
    if args.peer == "pickled":
        data = bytearray()
        offsets = serialize(args.data, data.extend)
        return Pickled(memoryview(data), memoryview(offsets))
    return range(count) if args.peer == "empty" else Shared(args.prepared)


def rank_main(args: Args, rank: int, count: int, barrier: Barrier) -> None:
    try:
        gc.disable()
        dataset = open_dataset(args, count)
        gc.freeze()  # Keeps the collector from walking, and so copying, the loaded records.
        gc.enable()
        make = records.grain_loader if args.peer == "grain" else records.torch_loader
        batches = iter(make(dataset, args.workers, rank, args.ranks))
        steps = count // args.ranks // records.BATCH
        assert sum(map(len, itertools.islice(batches, steps))) == steps * records.BATCH
        barrier.wait()  # Done.
        barrier.wait()  # Memory has been read.
    except BaseException:
        barrier.abort()
        raise


def main() -> None:
    parser = common.parser(__doc__, PEERS)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--workers", type=int, default=2, help="per rank")
    args = parser.parse_args()
    args.prepared = Shared.prepare(args.data)
    count = len(Shared(args.prepared))

    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(args.ranks + 1)
    ranks = [
        context.Process(target=rank_main, args=(args, rank, count, barrier))
        for rank in range(args.ranks)
    ]
    for rank in ranks:
        rank.start()
    barrier.wait()
    pss = sum(process.memory_full_info().pss for process in common.tree()[1:])
    barrier.wait()
    common.emit(pss_mib=pss // common.MIB)
    for rank in ranks:
        rank.join()


if __name__ == "__main__":
    main()
