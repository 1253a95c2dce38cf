"""`device="cuda"`, on the stand-in driver, or with BATCHLINE_REAL_GPU on the machine's own."""

import os
import sys
from pathlib import Path

import pytest
import torch
from support import REPOSITORY, run

import batchline as bl


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if os.environ.get("BATCHLINE_REAL_GPU"):
        return {}
    folder = tmp_path_factory.mktemp("driver")
    flags = "-O1 -ffp-contract=off -fno-strict-aliasing -shared -fPIC -Wl,-soname,libcuda.so.1"
    source = REPOSITORY / "tests/device/stand_in/driver.c"
    run("cc", *flags.split(), "-o", folder / "libcuda.so.1", source, "-pthread", "-lm")
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize("check", ["streams", "pictures", "own_collate"])
def test_on_the_gpu(check, driver, here):
    assert (
        run(sys.executable, Path(__file__).with_name("on_gpu.py"), check, env=driver).stderr == ""
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch with a GPU")
def test_pytorch_reads_on_a_stream_of_its_own(here):
    def pixels(device):
        loader = bl.Loader(bl.ImageList("train.bl"), 4, collate=bl.Images.train(64), device=device)
        for batch in loader:
            torch.cuda._sleep(10**7)
            yield torch.from_dlpack(batch.pixels).clone()

    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.cat(list(pixels("cuda"))).cpu().equal(torch.cat(list(pixels("cpu"))))
