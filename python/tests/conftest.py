"""The data that the tests read, all of it generated."""

import json
import os
import random
import tarfile

import numpy as np
import pytest
from PIL import Image
from support import command

import batchline as bl

os.environ.update(
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
    GLOO_SOCKET_IFNAME="lo",
    HF_HUB_OFFLINE="1",
    JAX_PLATFORMS="cpu",
    OMP_NUM_THREADS="1",
)


def write_photos(folder, count, rng):
    for number in range(count):
        (folder / f"class{number % 3}").mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (5, 6, 3), dtype=np.uint8))
        photo = coarse.resize((48 + number, 40), Image.Resampling.BICUBIC)
        photo.save(folder / f"class{number % 3}" / f"{number:02}.jpg")


def write_tars(root):
    photos = sorted((root / "train").glob("*/*.jpg"))
    for shard in range(4):
        with tarfile.open(root / f"pairs-{shard}.tar", "w") as tar:
            for photo in photos[shard::4]:
                tar.add(photo, photo.name)
                for suffix, text in [("cls", photo.parent.name[-1]), ("txt", f"w{photo.stem} w1")]:
                    (root / "part").write_text(text)
                    tar.add(root / "part", f"{photo.stem}.{suffix}")


def write_text(root, rng):
    words = {f"w{number}": number for number in range(100)}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "w0"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model}
    (root / "tokenizer.json").write_text(json.dumps({**tokenizer, "added_tokens": []}))
    for name in ["web", "code"]:
        lines = [" ".join(rng.choices(list(words), k=rng.randint(5, 40))) for _ in range(60)]
        (root / f"{name}.txt").write_text("\n".join(lines))
        command("tokenize", f"{name}.txt", "--tokenizer", "tokenizer.json", "-o", name, cwd=root)
    chats = [[rng.randint(1, 99) for _ in range(rng.randint(4, 20))] for _ in range(96)]
    chats = [{"input_ids": ids, "mask": [0, 0] + [1] * (len(ids) - 2)} for ids in chats]
    bl.List.from_records(chats, root / "chat.bl")
    for shard in range(4):
        (root / f"chat-{shard}.jsonl").write_text("\n".join(map(json.dumps, chats[shard::4])))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("data"), random.Random(0)
    write_photos(root / "train", 48, np.random.default_rng(0))
    write_photos(root / "val", 11, np.random.default_rng(1))
    command("pack", "train", "-o", "train.bl", cwd=root)
    write_tars(root)
    write_text(root, rng)
    rows = [f"{rng.random():.3f},{rng.choice(['red', 'blue'])},{'abc'[n % 3]}" for n in range(30)]
    (root / "table.csv").write_text("\n".join(["size,colour,kind", *rows]))
    return root


@pytest.fixture
def here(data, tmp_path, monkeypatch):
    """A working directory of the test's own, with all the data in it."""
    for path in data.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
