"""JSON Lines records as dicts, shuffled, in batches of 256, from one array of pickled bytes."""

import gc
from typing import Any

import common
from common import Batches
from record_store import Opaque, Shared

BATCH = 256
WARM_BATCHES = 50


def grain_loader(dataset: Any, workers: int, rank: int = 0, ranks: int = 1) -> Batches:
    grain = common.import_grain()
    # Decode in `map`: grain walks whatever a source returns, leaf by leaf, to count its bytes.
    shard = grain.MapDataset.range(len(dataset)).shuffle(seed=0)[rank::ranks].repeat()
    batches = shard.map(dataset.__getitem__).batch(BATCH, batch_fn=Opaque)
    options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=2)
    loader: Batches = batches.to_iter_dataset(grain.ReadOptions(0, 0)).mp_prefetch(options)
    return loader


def torch_loader(dataset: Any, workers: int, rank: int = 0, ranks: int = 1) -> Batches:
    from torch.utils.data import DataLoader, DistributedSampler

    forked = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
    sampler = DistributedSampler(dataset, ranks, rank)
    return common.epochs(
        DataLoader(dataset, BATCH, sampler=sampler, collate_fn=list, num_workers=workers, **forked)
    )


PEERS = {"torch": torch_loader, "grain": grain_loader}


def main() -> None:
    args = common.throughput_parser(__doc__, PEERS).parse_args()
    batches = iter(PEERS[args.peer](Shared(Shared.prepare(args.data)), args.workers))
    assert len(next(batches)) == BATCH
    gc.freeze()  # Keeps the collector from walking the imported modules.
    common.measure(batches, WARM_BATCHES, args.seconds)


if __name__ == "__main__":
    main()
