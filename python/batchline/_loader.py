"""The loader, with the manners that trainers expect of one."""

import atexit
import json
import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _native
from ._errors import ConfigError, MismatchError
from ._native import Batch, Cluster, Dataset, Drawn, Node, Pipeline, Source, Stats, Stream
from ._surroundings import gpu_number, launcher_ranks, torch_ranks


def _as_source(given: Any) -> Source:
    if isinstance(given, Source):
        return given
    if isinstance(given, str | bytes | os.PathLike):
        raise ConfigError(f"open {given!r} first, as a `List`, an `ImageFolder` or `Shards`")
    kind = type(given)
    # PyTorch's and Hugging Face's have a `__getitem__` that gives no sample.
    is_stream = any(base.__name__ == "IterableDataset" for base in kind.__mro__)
    if hasattr(kind, "__len__") and hasattr(kind, "__getitem__") and not is_stream:
        return Dataset(given)
    if hasattr(kind, "__iter__"):
        return Stream(given)
    raise ConfigError(f"a {kind.__name__} has neither `__len__` and `__getitem__`, nor `__iter__`")


def _sampler_config(sampler: str | Mapping[str, Any] | None) -> str | None:
    if sampler is None or isinstance(sampler, str):
        return sampler
    if not isinstance(sampler, Mapping):
        raise ConfigError(
            '`sampler` is a name such as "default_eval", or {"type": ..., "args": ...}, not a '
            f"{type(sampler).__name__}; a loader shuffles and takes its rank's share by itself"
        )
    return json.dumps(dict(sampler), default=lambda it: getattr(it, "tolist", lambda: [*it])())


class Loader:
    """Batches of `source`, made ahead on the loader's own threads. Each `for` loop is an epoch.

    Args:
        source: One of batchline's, any object with `__len__` and `__getitem__`, or an iterable.
        batch_size: The rows in each of this rank's batches.
        collate: A ready-made collator, a function of the list of samples, or a tuple of those for
            samples that are tuples. By default a batch's data is that list.
        transform: Changes each sample, on the loader's threads.
        convert: Changes each `Batch` into what the loop gets, on the loop's own thread.
        device: "cuda" or "cuda:N" prefetches the batch's arrays to that GPU.
        sampler: The order, by its name or as `{"type": ..., "args": ...}`. The default shuffles,
            and "default_eval" does not.
        seed: Of the order and of all augmentation. Every rank needs the same.
        drop_last: Whether an epoch's last batch is dropped when it is short.
        accumulate: The batches in an optimizer step.
        steps_per_epoch: Makes a stream or a mix endless, and each epoch this many batches.
        single_pass: The ranks, for epochs that give each sample of a stream exactly once.
        lanes: How many shards are read side by side, over all ranks.
        topology: (rank, number of ranks), in place of the launcher's. (0, 1) reads everything.
        data_parallel: (group, number of groups), where the ranks of a group get the same batches.
        skip_bad_samples: How many samples may fail in a rank's epoch. Others stand in, as invalid.
        skip_bad_share: The same as a share, from 0 to 1.
        thread_safe: Whether your dataset, `transform` and `collate` may run on several threads at
            once. By default they take turns.
        workers: The threads. Like the next two, it tunes itself unless it is set.
        prefetch: The batches that may be in the making or waiting.
        fetch_ahead: The further batches whose download may run.
        memory_limit: The bytes of arrays in undelivered batches.
        timeout: The seconds after which the wait for one batch is an error.
        lazy_epochs: Whether nothing of an epoch is loaded until its loop starts, so that the data
            may change in between. That is the default where any code of yours runs.
    """

    def __init__(
        self,
        source: Any,
        batch_size: int = 1,
        *,
        collate: Any = None,
        transform: Callable[[Any], Any] | None = None,
        convert: Callable[[Batch], Any] | None = None,
        device: Any = None,
        sampler: str | Mapping[str, Any] | None = None,
        seed: int = 0,
        drop_last: bool = False,
        accumulate: int | None = None,
        steps_per_epoch: int | None = None,
        single_pass: Node | Cluster | None = None,
        lanes: int | None = None,
        topology: tuple[int, int] | None = None,
        data_parallel: tuple[int, int] | None = None,
        skip_bad_samples: int | None = None,
        skip_bad_share: float | None = None,
        thread_safe: bool = False,
        workers: int | None = None,
        prefetch: int | None = None,
        fetch_ahead: int | None = None,
        memory_limit: int | None = None,
        timeout: float | None = None,
        lazy_epochs: bool | None = None,
    ) -> None:
        if skip_bad_samples is not None and skip_bad_share is not None:
            raise ConfigError("give `skip_bad_samples` or `skip_bad_share`, not both")
        if batch_size is None or seed is None:
            raise ConfigError("`batch_size` and `seed` are numbers, not None")
        self._source = source
        self._collate, self._transform, self._convert = collate, transform, convert
        self._device, self._turns = device, _native.Turns(thread_safe)
        native = _as_source(source)
        origin = native._origin
        if lazy_epochs is None:
            functions = [transform, *(collate if isinstance(collate, tuple) else [collate])]
            lazy_epochs = native._has_own_code or any(map(callable, functions))
        self._is_iterable = origin is not None and isinstance(_as_source(origin), Stream)
        # Rust's loader reads a live source only once, but most iterables can start again.
        self._can_replay = self._is_iterable and not isinstance(origin, Iterator)
        self._starts_each_epoch = self._can_replay and steps_per_epoch is None
        self._settings: dict[str, Any] = {
            "batch_size": batch_size,
            "sampler": _sampler_config(sampler),
            "seed": seed,
            "drop_last": drop_last,
            "accumulate": accumulate,
            "steps_per_epoch": steps_per_epoch,
            "single_pass": single_pass,
            "lanes": lanes,
            "topology": topology,
            "data_parallel": data_parallel,
            "skip_bad_samples": skip_bad_samples,
            "skip_bad_share": skip_bad_share,
            "workers": workers,
            "prefetch": prefetch,
            "fetch_ahead": fetch_ahead,
            "memory_limit": memory_limit,
            "timeout": timeout,
            "lazy_epochs": lazy_epochs,
        }
        self._process = os.getpid()
        self._pipeline: Pipeline | None = None
        self._built_for: object = None
        self._resume: str | None = None
        self._next_epoch: int | None = None
        self._pass: object = None
        self._last_state: dict[str, str] | None = None
        _LOADERS.add(self)
        # Lightning sets some of the launcher's variables early, and tells the rest only later.
        if topology or launcher_ranks() or "torch" not in sys.modules:
            self._refresh()

    def _check_usable(self) -> None:
        if os.getpid() != self._process:
            raise ConfigError(
                f"this Loader belongs to process {self._process}, and cannot be used in a child "
                "after fork; make a new one there"
            )
        if self._last_state is not None:
            raise ConfigError("the loader is closed")

    def _refresh(self, anew: bool = False) -> Pipeline:
        """Starts the pipeline again if the ranks, the GPU or a dataset's length have changed."""
        self._check_usable()
        source = _as_source(self._source)
        ranks = self._settings["topology"] or torch_ranks()
        gpu = gpu_number(self._device)
        surroundings = (ranks, gpu, len(source) if isinstance(source, Dataset) else None)
        if self._pipeline is None or anew or surroundings != self._built_for:
            if self._transform is not None:
                source = source.map(self._transform)
            resume = None if self._can_replay else self._resume
            settings = {**self._settings, "topology": ranks, "resume": resume}
            rounds = self.epoch if self._starts_each_epoch else 0
            self._pipeline = Pipeline(source, self._collate, self._turns, gpu, rounds, settings)
            self._built_for, self._pass = surroundings, None
            if self._next_epoch and self._resume is None and not self._is_iterable:
                # A state that is taken now must not be that of epoch 0.
                self._pipeline.begin(self._next_epoch)
                self._pipeline.end()
        return self._pipeline

    def _running(self) -> Pipeline:
        self._check_usable()
        return self._pipeline or self._refresh()

    def _begin(self, token: object) -> Pipeline:
        epoch, saved = self.epoch, self._resume if self._can_replay else None
        pipeline = self._refresh(anew=self._starts_each_epoch or saved is not None)
        if saved is not None and epoch == _native.state_epoch(saved):
            self._replay(pipeline, epoch, saved)
        else:
            pipeline.begin(epoch)
        self._pass, self._resume, self._next_epoch = token, None, epoch + 1
        return pipeline

    def _replay(self, pipeline: Pipeline, epoch: int, saved: str) -> None:
        """An iterable cannot seek, so its batches up to the saved one are made again."""
        for earlier in range(0 if self._starts_each_epoch else epoch):
            pipeline.begin(earlier)
            while pipeline.next() is not None:
                pass
        pipeline.begin(epoch)
        wanted = json.loads(saved)
        while json.loads(pipeline.state_dict()["state"]) != wanted:
            if pipeline.next() is None:
                raise MismatchError("the iterable's epoch ended without coming to the saved state")

    def __iter__(self) -> Iterator[Any]:
        """A pass over the next epoch, which starts when its first batch is asked for."""
        self._check_usable()
        return _Pass(self)

    def __len__(self) -> int:
        """The batches in a whole epoch, the same on every rank."""
        steps = (self._running() if self._pass else self._refresh()).steps()
        if steps is None:
            raise TypeError("a stream has no length without `steps_per_epoch`")
        return steps

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch, which is otherwise the one after the last.

        After `load_state_dict`, the saved epoch's number keeps the saved place.
        """
        epoch = operator.index(epoch)
        if epoch < 0:
            raise ConfigError(f"there is no epoch {epoch}")
        self._next_epoch = epoch

    @property
    def epoch(self) -> int:
        """The epoch of the next loop, as in `range(loader.epoch, epochs)` after a resume."""
        if self._next_epoch is not None:
            return self._next_epoch
        return _native.state_epoch(self._resume) if self._resume else 0

    @property
    def sampler(self) -> "Loader":
        """The loader itself, for trainers that call `loader.sampler.set_epoch`."""
        return self

    @property
    def batch_sampler(self) -> None:
        """None. Lightning asks for it when it validates or predicts."""

    @property
    def dataset(self) -> Any:
        """The source, as it was given."""
        return self._source

    @property
    def batch_size(self) -> int:
        """The rows in each of this rank's batches."""
        return int(self._settings["batch_size"])

    def state_dict(self) -> dict[str, str]:
        """The place after the last batch that was delivered. Any one rank's will do for all.

        Its one entry, "state", is the JSON of Rust's `State`.
        """
        if self._resume is not None:
            return {"state": self._resume}
        return self._last_state or self._running().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next loop finish the saved epoch. A state of other data is refused."""
        saved = state_dict.get("state") if isinstance(state_dict, Mapping) else None
        if not isinstance(saved, str):
            raise ConfigError("not the `state_dict` of a batchline Loader")
        _native.state_epoch(saved)
        before, self._resume = self._resume, saved
        try:
            self._refresh(anew=True)
        except BaseException:
            self._resume = before
            raise
        self._next_epoch = None

    def stats(self) -> Stats:
        """Throughput, waiting time, skipped samples and the bottleneck so far."""
        return self._running().stats()

    def drawn(self) -> dict[str, Drawn]:
        """What a `Mix` has drawn from each of its sources."""
        return dict(self._running().drawn())

    def close(self) -> None:
        """Stops the threads, as dropping the loader does. Only `state_dict` works afterwards."""
        if self._pipeline and self._last_state is None and os.getpid() == self._process:
            self._last_state = self._pipeline.state_dict()
            self._pipeline.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Loader cannot be pickled; make one in each process")


class _Pass(Iterator[Any]):
    """No generator, which an interrupt would end for good, and in silence."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._token = object()
        self._pipeline: Pipeline | None = None
        self._has_ended = False

    def __next__(self) -> Any:
        loader = self._loader
        if self._has_ended:
            raise StopIteration
        loader._check_usable()
        if self._pipeline is None:
            self._pipeline = loader._begin(self._token)
        elif loader._pass is not self._token:
            raise ConfigError("a later loop or `load_state_dict` has taken this loader over")
        batch = self._pipeline.next()
        if batch is None:
            self._has_ended, loader._pass = True, None
            raise StopIteration
        if loader._convert is None:
            return batch
        try:
            return loader._convert(batch)
        except StopIteration as stop:
            raise RuntimeError("`convert` raised StopIteration") from stop

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        loader = self._loader
        if self._pipeline and loader._pass is self._token and getpid() == loader._process:
            loader._pass = None
            self._pipeline.end()


_LOADERS: weakref.WeakSet[Loader] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    _native.prepare_exit()
    for loader in list(_LOADERS):
        loader.close()
