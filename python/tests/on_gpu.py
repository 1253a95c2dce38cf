"""Run by `test_cuda.py`, in a process whose `libcuda` may be the stand-in.

The stand-in runs queued work as late as it may, so a missing wait gives wrong bytes.
"""

import ctypes
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

import batchline as bl

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def address_in(capsule):
    pointer = ctypes.pythonapi.PyCapsule_GetPointer
    pointer.restype, pointer.argtypes = c_void_p, [ctypes.py_object, ctypes.c_char_p]
    return c_uint64.from_address(pointer(capsule, b"dltensor"))


def on_host(array):
    return np.from_dlpack(array, device="cpu")


def photos(collate, **settings):
    return bl.Loader(bl.ImageList("train.bl"), 4, collate=collate, **settings)


def streams():
    """A consumer queues a copy of each batch on a stream of its own, and lets the batch go."""
    loader = photos(bl.Images.train(16), device="cuda", prefetch=2)
    expected = [np.from_dlpack(batch.pixels).tobytes() for batch in photos(bl.Images.train(16))]
    for handle, waits_at_once in [("own", True), ("own", False), (1, False), (2, False)]:
        loader.set_epoch(0)
        stream, copies = c_void_p(None if handle == "own" else handle), []
        for batch in loader:
            if not stream:
                call("cuStreamCreate", byref(stream), 1)
            assert batch.pixels.__dlpack_device__() == (2, 0)
            capsule = batch.pixels.__dlpack__(stream=stream.value)
            size, copy = c_size_t(len(expected[0])), c_void_p()
            call("cuMemHostAlloc", byref(copy), size, 0)
            call("cuMemcpyDtoHAsync_v2", copy, address_in(capsule), size, stream)
            copies.append(copy)
            if waits_at_once:
                call("cuStreamSynchronize", stream)
            del capsule, batch
        # The loader's own work runs first, and overwrites whatever is not guarded.
        on_host(next(iter(loader)).pixels)
        call("cuStreamSynchronize", stream)
        assert [ctypes.string_at(copy, size.value) for copy in copies] == expected, handle


def pictures():
    images = bl.Images.train(16).normalize(bl.IMAGENET_MEAN, bl.IMAGENET_STD).dtype("float16")
    recipe = bl.Recipe.deit(16).classes(3)
    for host, device in [
        (images, images),
        (images, images.normalize_on_device(bl.IMAGENET_MEAN, bl.IMAGENET_STD)),
        (images, images.decode_on_device()),
        (recipe, recipe),
        (recipe, recipe.decode_on_device()),
    ]:
        loader = photos(device, device="cuda:0")
        for ours, theirs in zip(list(loader), photos(host), strict=True):
            assert ours.pixels.device == ours.valid.device == "cuda:0"
            assert on_host(ours.pixels).tobytes() == on_host(theirs.pixels).tobytes()
            assert (on_host(ours.labels) == on_host(theirs.labels)).all()
            assert on_host(ours.valid).tolist() == [True] * 4
            assert host is images or ours.sizes.device == "cpu"
        assert loader.stats().rows_on_host == {}


def own_collate():
    def collate(samples):
        return {"x": [np.array(samples)[::-1]], "names": list(map(str, samples))}

    settings = {"device": "cuda", "sampler": "default_eval"}
    (batch,) = bl.Loader(range(3), 3, collate=collate, **settings)
    assert batch["x"][0].device == "cuda:0" and batch["names"] == ["0", "1", "2"]
    assert on_host(batch["x"][0]).tolist() == [2, 1, 0]
    (batch,) = bl.Loader([([5, 6], 1.5)], collate=(bl.Padding(0), bl.Stack()), **settings)
    assert batch[0].tokens.device == batch[1].device == "cuda:0"
    assert on_host(batch[0].tokens).tolist() == [[5, 6]]
    try:
        bl.Loader([1], device="cuda:99")
    except bl.DeviceError as error:
        assert "no CUDA device 99" in str(error)
    else:
        raise AssertionError("no error")


globals()[sys.argv[1]]()
