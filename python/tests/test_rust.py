"""The same settings give the same bytes as in Rust, and a state moves between the two."""

import json
import os

import pytest
import torch
from support import listed, run

import batchline as bl


def recipe():
    turn = bl.Step.rotate((-20, 20)).filter("bilinear").chance(0.7)
    return bl.Recipe.deit(16).classes(3).then(bl.Step.one_of([turn, bl.Step.invert()]))


def evaluation():
    images = bl.Images.eval(16).layout("nhwc").normalize(bl.IMAGENET_MEAN, bl.IMAGENET_STD)
    return images.dtype(torch.bfloat16)


def pairs():
    shards = bl.ImageShards("pairs-{0..3}.tar", with_field="cls", shuffle_window=4)
    return shards.filter(lambda pair: pair[1] != 1)


def mix():
    code = bl.Corpus("code")
    return (
        bl.Mix()
        .source("web", bl.Corpus("web").windows(32), 0.7)
        .source("code", bl.Packed(code, code.lengths(), 32, "split"), 0.3)
        .weights_from(16, {"code": 2.0})
    )


def table():
    records = bl.List.from_files("table.csv")
    columns = bl.Columns().numbers(["size"]).one_hot(["colour"]).label("kind")
    return bl.Encoding(columns.fit(records).json).apply(records)


REPEATED = {"type": "repeated", "args": {"repeats": 3}}
JOBS = {
    "folder": lambda: (bl.ImageFolder("train"), bl.Images.train(16), {}),
    "evaluation": lambda: (bl.ImageList("train.bl"), evaluation(), {"sampler": "default_eval"}),
    "recipe": lambda: (bl.ImageList(bl.List("train.bl")), recipe(), {"sampler": REPEATED}),
    "pairs": lambda: (pairs(), (bl.Images.train(16), bl.Stack()), {}),
    "windows": lambda: (bl.TokenWindows("web.bin", "uint16", 32), bl.Tokens(), {}),
    "mix": lambda: (mix(), bl.Packing(0), {"steps_per_epoch": 9}),
    "chat": lambda: (
        bl.TokenColumn("chat.bl", "input_ids", mask_field="mask"),
        bl.Padding(0).labels(-100),
        {},
    ),
    "packing": lambda: (
        bl.Shards("chat-*.jsonl").map(lambda record: record["input_ids"]).pack_tokens(24),
        bl.Packing(0),
        {},
    ),
    "table": lambda: (table(), bl.Features(), {}),
}


def in_rust(*arguments):
    lines = run(os.environ["BATCHLINE_TWIN"], *arguments).stdout.splitlines()
    return [json.loads(line) for line in lines]


def in_python(job, names, workers, state=None):
    source, collate, settings = JOBS[job]()
    loader = bl.Loader(source, 4, collate=collate, seed=7, workers=workers, **settings)
    if state:
        loader.load_state_dict({"state": state})
    for batch in loader:
        data = batch[0] if isinstance(batch.data, tuple) else batch
        tensors = {name: torch.from_dlpack(getattr(data, name)) for name in names}
        arrays = {name: it.flatten().view(torch.uint8).tolist() for name, it in tensors.items()}
        state = loader.state_dict()["state"]
        yield {"indices": listed(batch.indices), "arrays": arrays, "state": state}


@pytest.mark.parametrize("job", JOBS)
def test_batches_and_states_are_those_of_rust(job, here):
    expected = in_rust(job)
    names = list(expected[0]["arrays"])
    assert len(expected) > 3
    found = list(in_python(job, names, workers=32))
    assert found == expected
    assert list(in_python(job, names, workers=1, state=expected[1]["state"])) == expected[2:]
    assert in_rust(job, found[2]["state"]) == expected[3:]
