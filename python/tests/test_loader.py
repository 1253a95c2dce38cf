"""Epochs, states and settings."""

import functools
import http.server
import pickle
import re
import threading

import numpy as np
import pytest
from support import indices, listed

import batchline as bl


def numbers(length=10, **settings):
    return bl.Loader(bl.List.from_records(range(length)), 2, **settings)


def epoch(number):
    loader = numbers()
    loader.set_epoch(number)
    return indices(loader)


def test_each_loop_is_the_next_epoch_and_iter_alone_takes_none():
    loader = numbers()
    iter(loader)
    assert len(loader) == 5
    assert [indices(loader), indices(loader)] == [epoch(0), epoch(1)]
    assert epoch(0) != epoch(1)
    assert next(iter(loader)).epoch == 2
    assert loader.epoch == 3 and indices(loader) == epoch(3)
    loader.sampler.set_epoch(0)
    assert indices(loader) == epoch(0)


@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.parametrize("done", [2, 5])
def test_a_resume_finishes_the_saved_epoch(sets_epoch, done):
    first = numbers()
    first.set_epoch(3)
    batches = iter(first)
    for _ in range(done):
        next(batches)
    second = numbers()
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert second.state_dict() == first.state_dict() and len(second) == 5
    rest = []
    for number in range(second.epoch, 5):
        if sets_epoch:
            second.set_epoch(number)
        rest += indices(second)
    assert rest == epoch(3)[done:] + epoch(4)


def test_a_refused_state_leaves_the_loader_as_it_was():
    loader = numbers()
    batches = iter(loader)
    next(batches)
    with pytest.raises(bl.MismatchError, match="seed"):
        loader.load_state_dict(numbers(seed=1).state_dict())
    for nonsense in [{}, {"state": "{"}, None]:
        with pytest.raises(bl.ConfigError, match="state"):
            loader.load_state_dict(nonsense)
    assert indices(batches) == epoch(0)[1:]


def test_an_iterator_that_was_overtaken_raises():
    loader = numbers()
    old, new = iter(loader), iter(loader)
    next(old), next(new)
    with pytest.raises(bl.ConfigError, match="later loop"):
        next(old)
    del old
    assert indices(new) == epoch(1)[1:]


def test_a_closed_loader_keeps_only_its_state():
    loader = numbers()
    state = next(iter(loader)).state_dict()
    loader.close()
    assert loader.state_dict() == state
    with pytest.raises(bl.ConfigError, match="closed"):
        iter(loader)


def test_samplers_come_by_their_config():
    weights = np.array([0, 1, 0, 1] + [0] * 6)
    loader = numbers(sampler={"type": "weighted", "args": {"weights": weights, "epoch_len": 40}})
    assert {index for batch in loader for index in batch} == {1, 3}
    last = list(numbers(5, sampler="default_eval", topology=(1, 2)))[-1]
    assert listed(last.valid) == [False]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: numbers(workers=-1), "`workers`"),
        (lambda: numbers(seed="7"), "`seed`"),
        (lambda: numbers(seed=None), "`seed`"),
        (lambda: numbers(timeout=-1), "`timeout`"),
        (lambda: bl.Loader([1], 0), "batch_size|batch size"),
        (lambda: numbers(sampler="shuffled"), "default_train"),
        (lambda: numbers(sampler=range(3)), "not a range"),
        (lambda: numbers(device="tpu"), "tpu"),
        (lambda: numbers(collate=bl.Stack), "not the class"),
        (lambda: numbers(collate=bl.Images.train), r"`Images.train\(...\)` returns"),
        (lambda: numbers(transform=3), "must be a function"),
        (lambda: numbers(collate=bl.Images.train(8).dtype("float16")), "normalize"),
        (lambda: numbers(collate=bl.Images.train(8).decode_on_device()), "device="),
        (lambda: numbers(collate=(list, bl.Images.train(0))), "0"),
        (lambda: bl.Images.train(8).layout("chw"), "nchw"),
        (lambda: bl.Loader("train/"), "open 'train/' first"),
        (lambda: bl.Loader(3), "`__iter__`"),
        (lambda: bl.Shards("a.csv", delimeter=";"), "`delimeter`.*delimiter"),
    ],
)
def test_a_wrong_setting_is_named(make, complaint):
    with pytest.raises(bl.ConfigError, match=complaint):
        make()


def test_a_missing_file_is_an_os_error():
    with pytest.raises(OSError, match="nowhere.bl"):
        bl.List("nowhere.bl")


def test_a_mix_tells_its_sources():
    mix = bl.Mix().source("low", range(5), 1).source("high", bl.Dataset([9]).map(float), 3)
    loader = bl.Loader(mix, 8, steps_per_epoch=32, accumulate=2)
    for batch in loader:
        assert batch.sources == ["high" if sample == 9.0 else "low" for sample in batch]
        assert batch.ends_optimizer_step == (batch.step % 2 == 1)
    assert {name: it.samples for name, it in loader.drawn().items()} == {"low": 64, "high": 192}
    stats = loader.stats()
    assert stats.samples == 256 and stats.bottleneck in str(stats)


def test_the_states_of_a_stream_merge_and_resume_on_other_ranks(here):
    def loader(rank, size):
        shards = bl.Shards("chat-*.jsonl", shuffle_window=4)
        return bl.Loader(shards, 4 // size, steps_per_epoch=6, topology=(rank, size))

    merged = bl.merge_states([list(loader(rank, 2))[2].state_dict() for rank in range(2)])
    resumed = loader(0, 1)
    resumed.load_state_dict(merged)
    assert [batch.data for batch in resumed] == [batch.data for batch in loader(0, 1)][3:]


class Ranges(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        with open(self.translate_path(self.path), "rb") as file:
            whole = file.read()
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"]).groups()
        part = whole[int(first) : int(last) + 1 if last else None]
        self.send_response(206)
        self.send_header(
            "Content-Range", f"bytes {first}-{int(first) + len(part) - 1}/{len(whole)}"
        )
        self.send_header("Content-Length", str(len(part)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


def test_a_url_gives_what_the_file_gives(here):
    """The server is a Python thread, so a wait that held the GIL would never end."""
    handler = functools.partial(Ranges, directory=here)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root = f"http://127.0.0.1:{server.server_port}"
        storage = bl.Storage(cache=(here / "cache", 1 << 28))
        remote = pickle.loads(pickle.dumps(bl.List(f"{root}/train.bl", storage=storage)))
        assert remote[3] == bl.List("train.bl")[3]
        pairs = [
            (bl.ImageList(remote), bl.ImageList("train.bl")),
            (bl.ImageShards(root + "/pairs-{0..3}.tar", storage=storage), bl.ImageShards("*.tar")),
        ]
        for sources in pairs:
            loaders = [bl.Loader(it, 8, collate=bl.Images.train(8)) for it in sources]
            far, near = ([listed(batch.pixels) for batch in loader] for loader in loaders)
            assert far == near and len(far) == 6
        assert any((here / "cache").iterdir())
        server.shutdown()


def test_conversations_are_packed_and_the_packing_is_saved(here):
    chats = [bl.Conversation().turn([1, 2], False).turn(np.array([n]), True) for n in (7, 8)]
    bl.Packed(chats, [3, 3], 8).save("chats.plan")
    rows = bl.Packed.open(chats, "chats.plan")
    assert (rows.fill, rows[0].segment_lens) == (0.75, [3, 3])
    (batch,) = bl.Loader(rows, collate=bl.Packing(0).labels(-100).cumulative_lengths(True))
    assert listed(batch.tokens)[0][:6] == rows[0].tokens
    assert sorted(listed(batch.labels)[0]) == [-100] * 6 + [7, 8]
    assert listed(batch.cumulative_lengths)[:3] == [0, 3, 6]


def test_the_ranks_of_one_group_get_the_same_batches():
    groups = [numbers(topology=(rank, 4), data_parallel=(rank // 2, 2)) for rank in range(4)]
    first, same, other, _ = map(indices, groups)
    assert first == same == indices(numbers(topology=(0, 2))) != other
