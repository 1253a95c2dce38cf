"""The workloads: their data, the commands of batchline and of each peer, and the targets."""

import os
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .model import SECONDS, Entry, Target, Workload

SCRIPTS = Path(__file__).resolve().parent.parent / "peers"
CORES = len(os.sched_getaffinity(0))
WINDOW = 2048
NO_ANTIALIASING = "no antialiasing"

# Name, Python module, workers beyond the cores that suit it best, and how its work differs.
PHOTO_PEERS = [
    ("grain-threads", "grain", 1, NO_ANTIALIASING),
    ("grain-processes", "grain", 0, NO_ANTIALIASING),
    ("mlx-data", "mlx.data", 1, "its own distribution of crops"),
    ("dali", "nvidia.dali", 1, ""),
    ("dali-aliased", "nvidia.dali", 1, NO_ANTIALIASING),
    ("spdl-opencv", "spdl", 0, NO_ANTIALIASING),
    ("spdl-ffmpeg", "spdl", 0, ""),
    ("torch-torchvision", "torchvision", 0, ""),
    ("torch-pil", "torchvision", 0, ""),
    ("ffcv", "ffcv", 0, "packed; fast DCT, area resize"),
    ("ffcv-reencoded", "ffcv", 0, "packed and re-encoded at quality 90; fast DCT, area resize"),
    ("litdata", "litdata", 0, "packed"),
    ("datago", "datago", 1, "resizes the whole image; no random crop or flip"),
]


@dataclass
class Setup:
    batchline: Path
    python: Path
    rust_peers: Path
    photos: Path | None
    data: Path
    scratch: Path
    big_list_records: int

    @cached_property
    def installed(self) -> set[str]:
        """The top-level packages of the peers' Python, found without importing any."""
        if not self.python.exists():
            return set()
        names = {module.partition(".")[0] for _, module, _, _ in PHOTO_PEERS}
        names |= {"torch", "timm", "numpy"}
        find = "import importlib.util as u, sys; print(*filter(u.find_spec, sys.argv[1:]))"
        return set(subprocess.check_output([self.python, "-c", find, *names], text=True).split())

    def ours(self, name: str, *arguments: str | Path, note: str = "") -> Entry:
        command = [self.batchline, "bench", *arguments, "--json"]
        command += ["--warm-up", "1", "--seconds", SECONDS]
        return Entry(name, "batchline", {"defaults": list(map(str, command))}, note)

    def python_peer(
        self,
        script: str,
        data: Path | None,
        name: str,
        module: str,
        workers: Iterable[int],
        note: str = "",
    ) -> Entry:
        start = [str(self.python), "-B", str(SCRIPTS / script)]
        start += [str(data), name] if data else [name]
        settings = {
            label(count): [*start, "--workers", str(count), "--seconds", SECONDS]
            for count in workers
        }
        return Entry(name, "peer", settings, note, module.partition(".")[0] in self.installed)

    def rust_peer(self, name: str, workers: Iterable[int], note: str = "") -> Entry:
        settings = {label(n): [str(self.rust_peers), name, str(n), SECONDS] for n in workers}
        return Entry(name, "peer", settings, note, self.rust_peers.exists())

    def pack(self, source: Path) -> Path:
        """Made on every run, since the batchline under test decides what a list holds."""
        packed = self.scratch / "packed.bl"
        subprocess.run([self.batchline, "pack", source, "-o", packed], check=True, stdout=2)
        return into_page_cache(packed)


def label(workers: int) -> str:
    return {0: "in process", 1: "1 worker"}.get(workers, f"{workers} workers")


def into_page_cache(path: Path) -> Path:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if not file.is_dir():
            with open(file, "rb", buffering=0) as source:
                while source.read(1 << 20):
                    pass
    return path


def photos(setup: Setup) -> Workload:
    assert setup.photos
    folder = into_page_cache(setup.photos)
    packed = setup.pack(folder)
    # With no memory for seek indices, every epoch over the folder is a first pass.
    in_place = (folder, "--workload", "images", "--index-memory", "0")
    from_list = (packed, "--workload", "images", "--index-memory", "0")
    first = two_workers = "batchline, in place"
    entries = [
        setup.ours(first, *in_place, note="first pass"),
        setup.ours(f"{first}, f32", *in_place, "--output", "f32", note="first pass"),
        setup.ours(f"{first}, 1 worker", *in_place, "--workers", "1", note="first pass"),
        setup.ours("batchline, packed", *from_list, note="the same pixels"),
        setup.ours("batchline, packed, f32", *from_list, "--output", "f32"),
    ]
    if CORES != 2:
        two_workers = f"{first}, 2 workers"
        entries.append(setup.ours(two_workers, *in_place, "--workers", "2", note="first pass"))
    for name, module, extra, note in PHOTO_PEERS:
        workers: tuple[int, ...] = (CORES + extra, CORES + 1 - extra)
        if module == "ffcv":  # It refuses more threads than cores.
            workers = (CORES,)
        entries.append(setup.python_peer("images.py", folder, name, module, workers, note))
    targets = [
        Target("Photos in place, first pass", first, 1.3),
        Target("Photos packed", "batchline, packed", 2),
        Target("Photos in place, f32 against u8", f"{first}, f32", 0.93, first),
        Target(
            "Photos packed, f32 against u8", "batchline, packed, f32", 0.93, "batchline, packed"
        ),
        Target("Photos, 2 workers against 1", two_workers, 1.9, f"{first}, 1 worker"),
    ]
    title = "Photos: decode, random resized crop to 224, flip"
    return Workload(
        "photos", title, "images", entries, targets, settings_are_close=True, f32_flag="--f32"
    )


def recipe(name: str, target: float) -> Callable[[Setup], Workload]:
    def make(setup: Setup) -> Workload:
        assert setup.photos
        folder = into_page_cache(setup.photos)
        ours = setup.ours(
            "batchline", setup.pack(folder), "--recipe", name, "--workers", str(CORES)
        )
        peer = setup.python_peer("recipes.py", folder, name, "timm", (CORES, CORES + 1))
        peer.name = "torch"
        title = f"The recipe {name}, from packed photos to normalized f32"
        targets = [Target(f"The recipe {name}", "batchline", target)]
        return Workload(name, title, "images", [ours, peer], targets)

    return make


def records(setup: Setup) -> Workload:
    source = setup.data / "records.jsonl"
    packed = (setup.pack(source), "--workload", "records")
    postcard = (*packed, "--codec", "postcard")
    entries = [
        setup.ours("batchline", *packed, note="MessagePack to structs"),
        setup.ours("batchline, postcard", *postcard, note="postcard to structs"),
    ]
    for name in ("torch", "grain"):
        note = "pickle to dicts"
        entries.append(setup.python_peer("records.py", source, name, name, (0, CORES), note))
    targets = [
        Target("Records, default codec", "batchline", 12),
        Target("Records, postcard", "batchline, postcard", 20),
    ]
    title = "COCO-like records, fully decoded"
    return Workload("records", title, "records", entries, targets, seconds=1.5)


def tokens(setup: Setup) -> Workload:
    source = into_page_cache(setup.data / "tokens.u16")

    def peer(name: str, module: str, workers: Iterable[int], note: str = "") -> Entry:
        return setup.python_peer("tokens.py", source, name, module, workers, note)

    gather = peer("numpy-gather", "numpy", [0], "no loader: one indexing call a batch")
    gather.named_by_a_target = True
    entries = [
        setup.ours("batchline", source, "--workload", "tokens", "--inputs-only"),
        gather,
        peer("numpy-loop", "numpy", [0], "no loader: a slice a window, then a stack"),
        peer("torch-batched", "torch", (0, CORES), "a batch sampler over the numpy gather"),
        peer("torch", "torch", (0, CORES)),
        peer("grain", "grain", (0, CORES)),
        peer("litdata", "litdata", (0, CORES), "packed; shuffles within chunks"),
    ]
    targets = [Target("Token windows", "batchline", 1.5, "numpy-gather")]
    title = f"Windows of {WINDOW} tokens, to i64"
    return Workload("tokens", title, "tokens", entries, targets, WINDOW, seconds=1.5)


def items(setup: Setup) -> Workload:
    burn = setup.rust_peer("burn", (0, CORES), "with workers, the order depends on timing")
    ai_dataloader = setup.rust_peer("ai-dataloader", dict.fromkeys((1, CORES)))
    burn.named_by_a_target = ai_dataloader.named_by_a_target = True
    loop = setup.rust_peer("loop", [0], "no loader: shuffle and gather on one thread")
    loop.role = "baseline"
    entries = [setup.ours("batchline", "--workload", "items"), burn, ai_dataloader, loop]
    targets = [
        Target("784-byte items", "batchline", 3, "burn"),
        Target("784-byte items", "batchline", 1.5, "ai-dataloader"),
    ]
    return Workload("items", "784-byte items from memory", "items", entries, targets, seconds=1)


def table(setup: Setup) -> Workload:
    notes = {"torch-batched": "a BatchSampler", "torch-index-tensors": "slices of a randperm"}
    entries = [setup.ours("batchline", "--workload", "table")]
    for name, note in notes.items():
        entries.append(setup.python_peer("table.py", None, name, "torch", (0, CORES), note))
    targets = [Target("Table rows", "batchline", 2)]
    return Workload("table", "Rows of 50 features and a label", "rows", entries, targets, seconds=1)


def start(setup: Setup) -> Workload:
    count, lines = setup.big_list_records, setup.scratch / "lines.txt"
    with open(lines, "wb") as out:
        subprocess.run(["seq", str(count)], stdout=out, check=True)
    packed = setup.pack(lines)
    lines.unlink()
    command = [str(setup.batchline), "bench", str(packed), "--samples", "1", "--json"]
    entry = Entry("batchline", "batchline", {"defaults": command})
    title = f"Start to first batch, list of {count:,} records"
    return Workload("start", title, "ms", [entry], [], first_batch_limit_ms=10)


WORKLOADS: dict[str, Callable[[Setup], Workload]] = {
    make.__name__: make for make in (photos, records, tokens, items, table, start)
}
RECIPES = {"deit": 5, "resnet-v2": 5, "dino": 8}
WORKLOADS |= {name: recipe(name, target) for name, target in RECIPES.items()}
