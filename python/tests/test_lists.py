"""Lists, and one copy a machine."""

import copy
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ISOLATED, command, program, run, torchrun

import batchline as bl

VALUES = [
    *[None, True, False, 0, -1, -(2**63), 2**64 - 1, 0.1, float("inf"), "", "é🙂", b"\0\xff"],
    *[[], {}, [1, [2.5, "x"]], {"a": {"b": [None]}, 3: 4, (1, 2): 5}, "x" * 70_000],
    {f"key{number}": number for number in range(300)},
    [0.5] * 70_000,
    [sign * 2**bits for bits in range(63) for sign in (1, -1)],
    [{"a": 1, "\0a": 2, "a long key, past the cache": [0.5, 1, 0.5]}] * 2,
]


@pytest.mark.parametrize("place", [{}, {"path": "a.bl"}, {"path": "a.bl", "shard_size": 4096}])
def test_records_come_back_as_they_were(place, here):
    written = bl.List.from_records(iter(VALUES), metadata={"by": ["me", 1]}, **place)
    records = bl.List("a.bl") if place else written
    assert repr(list(records)) == repr(VALUES)
    assert records.metadata["by"] == ["me", 1]
    (batch,) = bl.Loader(records, len(VALUES), sampler="default_eval")
    assert repr(batch.data) == repr(VALUES)


def test_the_command_reads_what_python_wrote(here):
    bl.List.from_records([{"x": np.arange(2), "y": np.float32(0.5), "z": (1,)}], "a.bl")
    assert json.loads(command("cat", "a.bl").stdout) == {"x": [0, 1], "y": 0.5, "z": [1]}


def test_a_write_that_fails_leaves_the_older_file(here):
    def broken():
        yield 1
        raise KeyError("mine")

    endless = []
    endless.append(endless)
    bl.List.from_records(["old"], "a.bl")
    with pytest.raises(KeyError, match="mine"):
        bl.List.from_records(broken(), "a.bl")
    for record, complaint in [({1}, "cannot hold a set"), (endless, "itself"), (2**64, "Overflow")]:
        with pytest.raises(bl.DataError, match=f"record 1.*{complaint}"):
            bl.List.from_records([0, record], "a.bl")
    assert list(bl.List("a.bl")) == ["old"]


def test_a_damaged_record_is_named(here):
    bl.List.from_records(["first", "second"], "a.bl")
    Path("b.bl").write_bytes(Path("a.bl").read_bytes().replace(b"second", b"SECOND"))
    with pytest.raises(bl.DataError, match="b.bl.*record 1"):
        bl.List("b.bl")[1]


def test_a_pickle_holds_the_path_and_notices_other_content(here):
    saved = pickle.dumps(bl.List.from_records(range(9999), "a.bl"))
    assert len(saved) < 500 and pickle.loads(saved)[9998] == 9998
    bl.List.from_records(range(1, 10_000), "a.bl")
    with pytest.raises(bl.MismatchError):
        pickle.loads(saved)
    in_memory = bl.List.from_records([1])
    assert list(copy.deepcopy(in_memory)) == [1]
    with pytest.raises(TypeError, match="write it to a file"):
        pickle.dumps(in_memory)


WORKERS = """
import sys, torch, batchline as bl

def own_memory(records):
    with open("/proc/self/status") as status:
        kib = next(int(line.split()[1]) for line in status if line.startswith("RssAnon"))
    return kib << 10, [record["n"] for record in records]

if __name__ == "__main__":
    records = bl.List.from_records({"n": n, "text": f"{n:2000}"} for n in range(50_000))
    loader = torch.utils.data.DataLoader(
        records, 100, num_workers=1, multiprocessing_context=sys.argv[1], collate_fn=own_memory
    )
    memory, numbers = zip(*loader)
    assert [n for batch in numbers for n in batch] == list(range(50_000))
    assert max(memory) - memory[0] < records.size / 20, (memory[0], max(memory))
"""


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_the_workers_of_pytorch_s_loader_do_not_grow(start, here):
    Path("workers.py").write_text(WORKERS)
    run(sys.executable, "workers.py", start)


def test_ranks_under_torchrun_share_one_list_and_agree(here):
    ranks = program("""
        node, built = bl.Node(), []
        def build():
            built.append(True)
            return ({"n": n} for n in range(1000))
        records = node.share(build)
        assert records[999] == {"n": 999}
        assert node.all_gather(bool(built)) == [True, False, False]
        inodes = [line.split()[4] for line in open("/proc/self/maps") if "batchline-list" in line]
        assert inodes and node.all_gather(inodes) == [inodes] * 3
        assert node.broadcast({node.rank}, root=2) == {2}
        assert node.scatter(["a", "b", "c"] if node.rank == 0 else None) == "abc"[node.rank]
        assert len(set(node.all_gather(node.shared_seed()))) == 1
        node.barrier()
        import pytest
        with pytest.raises(bl.DataError, match="ZeroDivisionError") as caught:
            node.share(lambda: 1 / 0)
        assert isinstance(caught.value.__cause__, ZeroDivisionError) == (node.rank == 0)
        with pytest.raises(bl.DataError, match="cannot pickle"):
            node.all_gather(node.rank or (lambda: 0))
        mine = [record["n"] for batch in bl.Loader(records, 50) for record in batch]
        cluster = bl.Cluster(node)
        assert len({n for part in cluster.all_gather(mine) for n in part}) == 999
        assert len(bl.ImageFolder("train", node=node)) == 48
        shards = bl.Loader(bl.Shards("chat-*.jsonl"), 5, single_pass=cluster)
        import numpy
        assert sum(node.all_gather(sum(numpy.from_dlpack(it.valid).sum() for it in shards))) == 96
    """)
    run(*torchrun(3), "--no-python", *ranks)


def test_a_dead_rank_is_an_error_under_the_package_s_own_launcher():
    ranks = program("""
        import os
        node = bl.Node()
        node.barrier()
        if node.rank == 1:
            os._exit(0)
        try:
            node.barrier()
        except bl.DisconnectedError as error:
            print(error)
    """)
    assert "rank 1" in command("launch", "-n", 2, "--", *ranks).stdout


SPAWNED = """
import os, torch, batchline as bl

def main(rank):
    loader = bl.Loader(range(10), 5)
    torch.distributed.init_process_group("gloo", "file://" + os.path.abspath("meet"), None, 2, rank)
    node = bl.Node()
    assert (node.rank, node.world_size) == (rank, 2)
    assert sorted(sum(node.all_gather([n for batch in loader for n in batch]), [])) == [*range(10)]

if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2)
"""


def test_ranks_that_only_pytorch_knows_of_count(here):
    Path("spawned.py").write_text(SPAWNED)
    run(ISOLATED, sys.executable, "spawned.py")
