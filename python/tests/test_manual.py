"""Every Python program in the manual, against the real trainers."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ISOLATED, REPOSITORY, indices, run, torchrun

import batchline as bl

SPY = Path(__file__).with_name("spy.py")


def programs():
    """Those that start with a file's name have a test of their own."""
    for page in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]:
        blocks = re.findall(r"^```(python|diff)\n(.*?)^```", page.read_text(), re.M | re.S)
        for number, (language, text) in enumerate(blocks):
            if language == "diff":
                text = "\n".join(line[1:] for line in text.splitlines() if line[:1] != "-")
            name = re.match(r"# (\w+\.py)\n", text)
            yield name[1] if name else f"{page.name}-{number}", text


PROGRAMS = dict(programs())


def script(name, *changes):
    text = PROGRAMS[name]
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    Path(name).write_text(text)
    return name


def seen(rank=0):
    """The batches since the last call."""
    log = Path(f"seen-{rank}.jsonl")
    batches = [json.loads(line) for line in log.read_text().splitlines()]
    log.unlink()
    return batches


def unbroken(length, batch_size, topology=(0, 1)):
    loader = bl.Loader(range(length), batch_size, topology=topology)
    return indices(loader) + indices(loader)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if not name.endswith(".py")])
def test_a_plain_program_runs(name, here):
    exec(PROGRAMS[name], {"__name__": "__main__"})


def test_no_named_program_goes_untested():
    named = {name for name in PROGRAMS if name.endswith(".py")}
    assert named == {"ddp.py", "deit.py", "lightning_fit.py", "fine_tune.py", "share.py"}


def test_sharing(here):
    assert run(*torchrun(2), script("share.py")).stdout.count("[12, 12]") == 2


def test_ddp_evaluates_exactly_and_resumes_on_other_ranks(here):
    run(*torchrun(2), SPY, script("ddp.py"), env={"SPY_LIMIT": "3"}, status=1)
    for rank in range(2):
        assert seen(rank) == unbroken(48, 4, (rank, 2))[:3]
    # As a kill during the next save leaves it.
    Path("checkpoints/0000-00000003").mkdir()
    Path("checkpoints/0000-00000003/__0_0.distcp").touch()
    shutil.copytree("checkpoints", "first")
    lines = run(*torchrun(2), SPY, "ddp.py").stdout.splitlines()
    for rank in range(2):
        assert seen(rank) == unbroken(48, 4, (rank, 2))[2:]
    assert len(lines) == 2 and all(line.endswith("of 11 right") for line in lines)
    shutil.rmtree("checkpoints")
    Path("first").rename("checkpoints")
    assert run(*torchrun(1), SPY, "ddp.py").stdout.count("of 11 right") == 2
    assert seen() == unbroken(48, 8)[2:]


def stop_and_resume(name, expected, stops):
    """Each stop is the batches that a run may take, and how many are saved in all by then."""
    saved = 0
    for limit, then_saved in stops:
        run(sys.executable, SPY, name, env={"SPY_LIMIT": str(limit)}, status=9)
        assert seen() == expected[saved : saved + limit]
        saved = then_saved
    run(sys.executable, SPY, name)
    assert seen() == expected[saved:]


def test_the_cookbook_s_job_resumes_within_an_epoch_and_at_its_end(here):
    stop_and_resume(script("deit.py"), unbroken(48, 8), [(3, 2), (5, 6), (3, 8)])


def test_lightning_resumes_within_an_epoch_and_at_its_end(here):
    stop_and_resume(script("lightning_fit.py"), unbroken(48, 8), [(3, 2), (5, 6), (3, 8)])


def test_lightning_s_own_launcher_gives_each_rank_its_share(here):
    two = ("logger=False", "logger=False, devices=2, strategy='ddp'")
    # Lightning starts the other rank from the script's own path.
    spy = ("import lightning\n", "import lightning\n" + SPY.read_text().split("runpy.run_path")[0])
    run(ISOLATED, sys.executable, script("lightning_fit.py", two, spy))
    for rank in range(2):
        assert seen(rank) == unbroken(48, 8, (rank, 2))


def test_hugging_face_resumes_within_an_epoch_and_at_its_end(here):
    stop_and_resume(script("fine_tune.py"), unbroken(96, 8), [(7, 4), (9, 12)])


def test_lightning_resumes_from_its_checkpoints_between_epochs(here):
    changes = [("every_n_train_steps=2, ", ""), ("max_steps=10**9, ", "")]
    stop_and_resume(script("lightning_fit.py", *changes), unbroken(48, 8), [(7, 6)])
