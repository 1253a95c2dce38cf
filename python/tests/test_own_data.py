"""The user's datasets, iterables and functions."""

import itertools
import json
import logging
import random
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from support import command, indices, listed

import batchline as bl


class Noisy:
    def __init__(self, length=20, bad=()):
        self.length, self.bad = length, bad

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if index in self.bad:
            raise KeyError(f"no {index}")
        return index, random.Random(bl.current_seed()).random()


def contents(batches):
    return [batch.data for batch in batches]


def test_the_order_is_that_of_the_command():
    lines = command("order", "--len", 20, "--batch-size", 3, "--seed", 5, "--world", 2, "--rank", 1)
    expected = [json.loads(line)["indices"] for line in lines.stdout.splitlines()]
    assert indices(bl.Loader(Noisy(), 3, seed=5, topology=(1, 2))) == expected


@pytest.mark.parametrize("collate", [None, sorted, (list, list)])
def test_random_draws_depend_on_no_worker_and_survive_a_resume(collate):
    def loader(**settings):
        def transform(pair):
            return pair[0], pair[1] + bl.current_seed() % 1000

        return bl.Loader(Noisy(), 4, transform=transform, collate=collate, **settings)

    first = loader(workers=1)
    batches = list(first)
    assert contents(loader(workers=32, thread_safe=True)) == contents(batches) != contents(first)
    resumed = loader()
    resumed.load_state_dict(batches[1].state_dict())
    assert contents(resumed) == contents(batches[2:])
    assert bl.current_seed() is None


@pytest.mark.parametrize("collate", [None, sum, bl.Stack(), (bl.Stack(), list)])
def test_an_exception_is_the_cause_and_the_sample_is_named(collate):
    collate = (lambda samples: len(samples)) if collate is sum else collate
    loader = bl.Loader(Noisy(bad={9}), 4, sampler="default_eval", collate=collate)
    batches = iter(loader)
    before = [next(batches), next(batches)][-1].state_dict()
    with pytest.raises(bl.DataError, match=r"sample 9.*`__getitem__` raised KeyError") as caught:
        next(batches)
    assert caught.value.sample == 9
    assert isinstance(caught.value.__cause__, KeyError) and caught.value.__cause__.__traceback__
    assert loader.state_dict() == before and list(batches) == []


@pytest.mark.parametrize("where", ["transform", "collate"])
def test_stop_iteration_in_a_function_does_not_end_the_epoch(where):
    with pytest.raises(bl.DataError, match=f"{where}.? raised StopIteration"):
        list(bl.Loader([1, 2], **{where: lambda _: next(iter([]))}))


@pytest.mark.parametrize("collate", [None, (list, bl.Stack())])
def test_bad_samples_within_the_budget_are_marked_and_logged(collate, caplog):
    loader = bl.Loader(Noisy(bad={2, 9}), 4, collate=collate, skip_bad_samples=2)
    rows = []
    for batch in loader:
        own = batch[0] if collate else [index for index, _ in batch]
        assert own == listed(batch.indices)
        rows += itertools.compress(own, listed(batch.valid))
    assert sorted(rows) == sorted(set(range(20)) - {2, 9})
    assert sorted(failure.sample for failure in loader.stats().failures) == [2, 9]
    warnings = [it for it in caplog.records if (it.name, it.levelno) == ("batchline", logging.WARN)]
    assert len(warnings) == 2 and "KeyError" in warnings[0].message


def test_jpeg_bytes_give_what_a_folder_gives(here):
    paths = sorted(Path("train").glob("*/*.jpg"))
    own = [(path.read_bytes(), np.int64(path.parent.name[-1])) for path in paths]
    loaders = [
        bl.Loader(it, 4, collate=bl.Images.train(16)) for it in [own, bl.ImageFolder("train")]
    ]
    for ours, theirs in zip(*loaders, strict=True):
        assert listed(ours.pixels) == listed(theirs.pixels)
        assert listed(ours.labels) == listed(theirs.labels)


def test_arrays_masks_and_boxes_go_through_a_recipe(here):
    picture = np.from_dlpack(bl.ImageFolder("train")[0].decode())
    mask = np.tile(np.arange(48, dtype=np.uint8), (40, 1))
    objects = [{"bbox": [0, 0, 10, 5], "category_id": 3}]
    sample = bl.ImageSample(picture, 2, mask=mask, objects=objects)
    recipe = bl.Recipe([bl.Step.flip()]).masks(True).boxes(True)
    (batch,) = bl.Loader([sample], collate=recipe)
    assert np.allclose(np.from_dlpack(batch.pixels)[0].transpose(1, 2, 0), picture[:, ::-1] / 255)
    assert listed(batch.masks) == [mask[:, ::-1].tolist()]
    assert listed(batch.objects.boxes) == [[38, 0, 48, 5]] and listed(batch.labels) == [2]


@pytest.mark.parametrize(
    ("sample", "collate", "complaint"),
    [
        ("a.jpg", bl.Images.train(8), "image's file as bytes.*not a str"),
        (np.zeros((3, 8, 8), np.uint8), bl.Images.train(8), r"not uint8\[3, 8, 8\]"),
        ((b"", "cat"), bl.Images.train(8), "an int as the label, not a str"),
        ({"ids": [1]}, bl.Padding(0), "token ids.*not a dict"),
        ([-1], bl.Padding(0), "OverflowError"),
        ([1], bl.Tokens(), "TokenWindows"),
        ((1, 2, 3), (list, list), "3 parts, for 2 collators"),
    ],
)
def test_a_sample_that_does_not_fit_its_collator_says_so(sample, collate, complaint):
    with pytest.raises(bl.DataError, match=complaint):
        list(bl.Loader([sample], collate=collate))


def test_functions_take_turns_unless_they_are_thread_safe():
    def meet(timeout):
        barrier = threading.Barrier(2, timeout=timeout)
        return lambda sample: barrier.wait() * 0 + sample

    together = bl.Loader([1, 2], transform=meet(60), workers=2, thread_safe=True)
    assert sorted(contents(together)) == [[1], [2]]
    with pytest.raises(bl.DataError, match="BrokenBarrierError"):
        list(bl.Loader([1, 2], transform=meet(0.3), workers=2))


def test_a_worker_keeps_its_thread_local_values():
    local = threading.local()

    def count(_):
        local.count = getattr(local, "count", 0) + 1
        return local.count

    assert contents(bl.Loader([0] * 3, transform=count, workers=1)) == [[1], [2], [3]]


def test_a_dataset_may_grow_between_epochs():
    dataset = Noisy(4)
    loader = bl.Loader(dataset, 2)
    assert [batch.epoch for batch in loader] == [0, 0]
    dataset.length = 6
    assert len(loader) == 3
    resumed = bl.Loader(dataset, 2)
    resumed.load_state_dict(loader.state_dict())
    assert resumed.epoch == 1 and [batch.epoch for batch in loader] == [1, 1, 1]


class Counting(torch.utils.data.IterableDataset):
    def __len__(self):
        return 7

    def __iter__(self):
        return iter(range(7))


@pytest.mark.parametrize(
    ("steps", "epochs"),
    [
        (None, [[[0, 1, 2], [3, 4, 5], [6]]] * 3),
        (2, [[[0, 1, 2], [3, 4, 5]], [[6, 0, 1], [2, 3, 4]], [[5, 6, 0], [1, 2, 3]]]),
    ],
)
def test_an_iterable_starts_again_and_resumes_by_reading_past(steps, epochs):
    loader = bl.Loader(Counting(), 3, steps_per_epoch=steps)
    passes = [list(loader) for _ in epochs]
    assert [contents(batches) for batches in passes] == epochs
    assert [batches[0].epoch for batches in passes] == [0, 1, 2]
    everything = [batch for batches in passes for batch in batches]
    for done, batch in enumerate(everything, 1):
        resumed = bl.Loader(Counting(), 3, steps_per_epoch=steps)
        resumed.load_state_dict(batch.state_dict())
        rest = [batch for _ in range(resumed.epoch, 3) for batch in resumed]
        assert contents(rest) == contents(everything[done:])
        assert [batch.state_dict() for batch in rest] == [
            it.state_dict() for it in everything[done:]
        ]


def test_a_generator_is_read_once_and_refuses_a_state():
    stream = bl.Stream(n for n in range(6)).filter(lambda n: n % 2).flat_map(lambda n: [n, -n])
    loader = bl.Loader(stream, 4)
    assert contents(loader) == [[1, -1, 3, -3], [5, -5]]
    with pytest.raises(TypeError, match="no length"):
        len(loader)
    with pytest.raises(bl.Error, match="live source"):
        bl.Loader(iter([1])).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("budget", [None, 3])
def test_an_iterable_that_raises_never_just_ends(budget):
    def samples():
        yield from range(5)
        raise OSError("the line is dead")

    batches = []
    with pytest.raises(bl.DataError, match="^the live source: the iterable raised OSE") as caught:
        batches.extend(bl.Loader(samples(), 2, skip_bad_samples=budget))
    assert contents(batches) == [[0, 1], [2, 3]]
    assert isinstance(caught.value.__cause__, OSError)


def test_datasets_are_cut_and_joined():
    both = bl.Dataset(range(6)) + bl.List.from_records("abcd")
    assert list(both) == [*range(6), *"abcd"] and both[-1] == "d"
    assert list(both.subset(range(5, 7)).zip([True, False])) == [(5, True), ("a", False)]
    assert list(both.subset([7, 0])) == ["b", 0]
    kept, held = both.split(0.2, 1)
    assert len(held) == 2 and {*kept, *held} == set(both)
    with pytest.raises(IndexError):
        both[10]
    with pytest.raises(bl.ConfigError, match="no base class"):
        type("Mine", (bl.Dataset,), {})([1])


@pytest.mark.parametrize(
    "mask", [[False, True], torch.tensor([False, True]), np.array([False, True])]
)
def test_a_mask_is_not_taken_for_indices(mask):
    with pytest.raises(bl.ConfigError, match="mask"):
        bl.Dataset("ab").subset(mask)


class Changing:
    value = 0

    def __len__(self):
        return 4

    def __getitem__(self, _):
        return [self.value]


@pytest.mark.parametrize(
    "make",
    [
        lambda own: bl.Loader(bl.Dataset(own).split(0.25, 0)[0]),
        lambda own: bl.Loader(bl.List.from_records([]) + own),
        lambda own: bl.Loader(bl.Mix().source("own", own, 1)),
        lambda own: bl.Loader(bl.Packed(own, [1] * 4, 1), collate=bl.Packing(0)),
        lambda own: bl.Loader(bl.List.from_records([0]), transform=own.__getitem__),
        lambda own: bl.Loader(bl.List.from_records([0]).map(own.__getitem__)),
        lambda own: bl.Loader(bl.List.from_records([0]), collate=lambda _: [own[0]]),
    ],
)
def test_no_code_of_the_user_s_runs_ahead_of_its_epoch(make):
    own = Changing()
    loader = make(own)
    for own.value in range(20):
        for batch in loader:
            assert (listed(batch.tokens) if hasattr(batch, "tokens") else batch.data) == [
                [own.value]
            ]


class Shuffled:
    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        yield from ((self.epoch, n) for n in random.Random(bl.current_seed()).sample(range(99), 4))


@pytest.mark.parametrize("steps", [None, 2])
def test_an_iterable_is_given_its_epoch_and_a_seed(steps):
    loader = bl.Loader(Shuffled(), 2, steps_per_epoch=steps)
    batches = [*loader, *loader]
    (first, _), _, (second, _), _ = contents(batches)
    assert (first[0], second[0]) == (0, 1) and first[1] != second[1]
    resumed = bl.Loader(Shuffled(), 2, steps_per_epoch=steps)
    resumed.load_state_dict(batches[2].state_dict())
    assert contents(resumed) == contents(batches[3:])


def test_the_seeds_that_python_code_gets_never_change():
    class Seeds(list):
        def __getitem__(self, _):
            return bl.current_seed()

    def transform(first):
        return first, bl.current_seed()

    def collate(samples):
        return *samples[0], bl.current_seed()

    (batch,) = bl.Loader(Seeds([0]), transform=transform, collate=collate, seed=7)
    (stream,) = bl.Loader((bl.current_seed() for _ in "1"), seed=7)
    assert [*batch, *stream] == [
        672771228911107356,
        9496863145148139305,
        8224466283373619733,
        16078152666337791128,
    ]
