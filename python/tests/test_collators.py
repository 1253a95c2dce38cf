"""Settings that are only passed on to Rust, each called by its keywords."""

import inspect

import numpy as np
import pytest
from support import listed

import batchline as bl

ARGUMENTS = {
    "size": (20, 24),
    "scale": (0.3, 0.4),
    "ratio": (1, 1),
    "pixels": 3,
    "sides": [20],
    "degrees": (30, 40),
    "slope": (0.3, 0.4),
    "share": (0.3, 0.4),
    "factor": (0.3, 0.4),
    "turns": (0.3, 0.4),
    "sigma": (1, 2),
    "least": 128,
    "bits": 2,
    "count": 2,
    "magnitude": 9,
    "steps": [bl.Step.invert()],
    "longest": None,
    **dict.fromkeys(["brightness", "contrast", "saturation", "hue", "deviation"], 0.4),
}
STEPS = [name for name, it in vars(bl.Step).items() if isinstance(it, staticmethod)]


def first(source, collate, batch_size=4, **settings):
    return next(iter(bl.Loader(source, batch_size, collate=collate, **settings)))


@pytest.mark.parametrize("name", STEPS)
def test_each_step_is_the_one_of_its_name_and_changes_the_picture(name):
    make = getattr(bl.Step, name)
    recipe = bl.Recipe([make(**{it: ARGUMENTS[it] for it in inspect.signature(make).parameters})])
    assert name in str(recipe)
    pictures = [np.random.default_rng(0).integers(40, 200, (32, 32, 3), dtype=np.uint8)] * 4
    assert listed(first(pictures, recipe).pixels) != listed(first(pictures, bl.Recipe([])).pixels)


def test_groups_take_their_shape_and_crops_say_where_they_are_from():
    pictures = [np.zeros((20, 40, 3), dtype=np.uint8)] * 4
    groups = {"type": "group", "args": {"group_size": 4}}
    batch = first(pictures, bl.Images.grouped().shorter_side(10), sampler=groups)
    assert batch.pixels.shape == (4, 3, 10, 20)
    assert [crop.image_size for crop in batch.crops] == [(40, 20)] * 4
    assert first(pictures, bl.Recipe([]).multiple_of(16)).pixels.shape == (4, 3, 32, 48)


def test_a_corpus_counts_its_tokens_and_marks_its_documents(here):
    corpus = bl.Corpus("web")
    assert corpus.token_count == sum(corpus.lengths())
    batch = first(corpus.windows(64), bl.Tokens().segments(True), 1, sampler="default_eval")
    assert listed(batch.segment_ids)[0].count(1) == corpus.lengths()[0]


def test_flaws_and_a_share_of_bad_samples_are_counted():
    silent = bl.Conversation().turn([1, 2], False)
    loader = bl.Loader([silent] * 9 + ["no ids"], 5, collate=bl.Padding(0), skip_bad_share=0.1)
    assert sum(sum(listed(batch.valid)) for batch in loader) == 9
    assert loader.stats().skipped == 1 and sum(loader.stats().flaws.values()) >= 9
