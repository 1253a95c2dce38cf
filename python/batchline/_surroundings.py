"""What PyTorch knows of this process, if the program has imported it."""

import os
import re
import sys
from typing import Any

from . import _native
from ._errors import ConfigError


def launcher_ranks() -> tuple[int, int] | None:
    """The rank and the number of ranks, unless the launcher's variables do not settle them."""
    try:
        return _native.launcher_place()[:2]
    except ConfigError:
        return None


def torch_ranks() -> tuple[int, int] | None:
    """Those of `torch.distributed`, where the launcher does not tell the same.

    Lightning and `torch.multiprocessing.spawn` start ranks without the usual variables, and all
    would train on the same batches.
    """
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    ranks = (distributed.get_rank(), distributed.get_world_size())
    return None if ranks == launcher_ranks() else ranks


def torch_node(job: str | None) -> tuple[tuple[int, int] | None, str | None]:
    """A `Node`'s topology and job. Such ranks are taken to be on one machine."""
    ranks = torch_ranks()
    if ranks and job is None:
        # Without a port they meet by a file or a URL, as the children of one `spawn` do.
        job = f"torch-{os.environ.get('MASTER_PORT') or f'of-{os.getppid()}'}"
    return ranks, job


def gpu_number(device: Any) -> int | None:
    """The GPU that `device` names, or None for the host."""
    if device is None or str(device) == "cpu":
        return None
    if not (named := re.fullmatch(r"cuda(?::(\d{1,6}))?", str(device))):
        raise ConfigError(f'`device` is "cpu", "cuda" or "cuda:N", not {device!r}')
    if named[1]:
        return int(named[1])
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        return int(cuda.current_device())
    return _native.launcher_place()[2]
