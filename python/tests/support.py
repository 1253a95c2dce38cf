"""Running programs, and reading arrays."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[2]
ISOLATED = REPOSITORY / "tests/cluster/scripts/isolated.sh"


def run(*words, status=0, env=None, **options):
    env = {**os.environ, **(env or {})}
    words = [str(word) for word in words]
    done = subprocess.run(words, capture_output=True, text=True, timeout=150, env=env, **options)
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def command(*words, **options):
    return run(sys.executable, "-m", "batchline", *words, **options)


def program(source):
    """The words that run `source`, in which `bl` is imported."""
    return [sys.executable, "-c", "import batchline as bl\n" + textwrap.dedent(source)]


def torchrun(ranks):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    return [ISOLATED, *launcher, "--nproc-per-node", ranks]


def listed(array):
    return np.from_dlpack(array).tolist()


def indices(batches):
    return [listed(batch.indices) for batch in batches]
