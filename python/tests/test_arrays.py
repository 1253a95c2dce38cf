"""DLPack, in both directions."""

import gc

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from PIL import Image
from support import listed

import batchline as bl


def photos(collate=None, **settings):
    return bl.Loader(bl.ImageFolder("train"), 4, collate=collate or bl.Images.train(16), **settings)


def stacked(samples):
    loader = bl.Loader(samples, len(samples), collate=bl.Stack(), sampler="default_eval")
    return next(iter(loader)).data


def test_every_framework_sees_the_same_memory(here):
    batch = next(iter(photos()))
    tensor, array = torch.from_dlpack(batch.pixels), np.from_dlpack(batch.pixels)
    address = jnp.from_dlpack(batch.pixels).unsafe_buffer_pointer()
    assert tensor.data_ptr() == array.ctypes.data == address == np.asarray(batch.pixels).ctypes.data
    assert tensor.shape == array.shape == batch.pixels.shape == (4, 3, 16, 16)
    assert array.flags.writeable and tensor.is_contiguous()
    assert torch.from_dlpack(batch.valid).dtype == torch.bool
    assert torch.from_dlpack(batch.indices).dtype == torch.int64
    copy = np.from_dlpack(batch.pixels, copy=True)
    assert copy.ctypes.data != address and (copy == array).all()


def test_bfloat16_is_the_float_rounded(here):
    images = bl.Images.train(16).normalize(bl.IMAGENET_MEAN, bl.IMAGENET_STD)
    wide, narrow = (next(iter(photos(it))).pixels for it in [images, images.dtype(jnp.bfloat16)])
    tensor, array = torch.from_dlpack(narrow), jnp.from_dlpack(narrow)
    assert narrow.dtype == "bfloat16" and array.dtype == jnp.bfloat16
    assert array.unsafe_buffer_pointer() == tensor.data_ptr()
    assert tensor.equal(torch.from_dlpack(wide).bfloat16())


def test_a_kept_tensor_outlives_its_batch_and_loader(here):
    loader = photos(prefetch=2)
    kept = [torch.from_dlpack(batch.pixels)[1:] for batch in loader]
    copies = [tensor.clone() for tensor in kept]
    for _ in range(3):
        assert sum(len(batch) for batch in loader) == 48
    del loader
    gc.collect()
    assert len(list(photos(seed=1))) == 12
    assert all(map(torch.equal, kept, copies))


def test_memory_is_reused_once_consumers_let_go(here):
    loader = photos(prefetch=2, workers=1)
    for _ in range(10):
        for batch in loader:
            torch.from_dlpack(batch.pixels), np.from_dlpack(batch.pixels)
            batch.pixels.__dlpack__(), batch.pixels.__dlpack__(max_version=(1, 0))
    assert loader.stats().buffer_allocations < 20


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a.transpose(2, 0, 1),
        lambda a: a[::-1, 1:, ::2],
        lambda a: a[:, 1],
        lambda a: a[:, :0],
        lambda a: a[1, 1, 1],
        lambda a: np.broadcast_to(a[0, 0], (3, 4)),
        lambda a: a > 5,
    ],
)
def test_stack_copies_any_view(view):
    rows = [view(np.arange(24, dtype=np.float32).reshape(2, 3, 4) + row) for row in range(3)]
    found = np.from_dlpack(stacked(rows))
    assert found.dtype == rows[0].dtype and np.array_equal(found, np.stack(rows))


def test_stack_goes_through_tuples_and_dicts():
    first = {"x": torch.ones(2, dtype=torch.bfloat16), "y": (1, [[0.5], [1]]), "name": "a"}
    second = {"name": "b", "y": (True, [[2], [3]]), "x": torch.zeros(2, dtype=torch.bfloat16)}
    data = stacked([first, second])
    assert torch.from_dlpack(data["x"]).equal(torch.stack([first["x"], second["x"]]))
    assert [listed(part) for part in data["y"]] == [[1, 1], [[[0.5], [1]], [[2], [3]]]]
    assert [part.dtype for part in data["y"]] == ["int64", "float64"]
    assert data["name"] == ["a", "b"]
    assert [part.shape for part in stacked([[torch.ones(3), 1]] * 2)] == [(2, 3), (2,)]
    assert listed(stacked([Image.new("L", (2, 1), 9)])) == [[[9, 9]]]


@pytest.mark.parametrize(
    ("second", "complaint"),
    [
        ({"a": [1, 2, 3]}, r"\['a'\].*shaped \[2\].*shaped \[3\]"),
        ({"b": [1, 2]}, "dict of 'a'.*dict of 'b'"),
        ({"a": None}, "neither numbers"),
        ({"a": np.ones(2)}, r"float64\[2\]"),
    ],
)
def test_stack_names_what_differs(second, complaint):
    with pytest.raises(bl.DataError, match=complaint):
        stacked([{"a": [1, 2]}, second])
