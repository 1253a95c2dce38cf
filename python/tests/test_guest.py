"""Interrupts, exits, forks and imports, each in a process of its own."""

import signal
import subprocess

import pytest
from support import command, program, run

import batchline as bl

STUCK = """
import threading, time
def stuck(*_):
    print("waiting", flush=True)
    threading.Event().wait()
"""


@pytest.mark.parametrize(
    "wait",
    [
        "next(iter(bl.Loader([1], transform=stuck)))",
        "next(iter(bl.Loader(iter(stuck, 0))))",
        "bl.Node().share(stuck)",
        "class Slow(list): __getitem__ = stuck\nbl.Columns().numbers(['a']).fit(Slow([0]))",
        "threading.Timer(0.1, print, ['waiting'], dict(flush=True)).start(); "
        "bl.Node(topology=(0, 2), job=f'alone-{time.time()}')",
    ],
)
def test_ctrl_c_ends_a_wait_and_the_process_exits(wait):
    """What it waits for never comes; `benches/peers/python.py` measures how soon the wait ends."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell starts a background job with the signal ignored.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(program(start + STUCK + wait), **pipes) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert errors.splitlines()[-1] == "KeyboardInterrupt"
    assert process.returncode == -signal.SIGINT


def test_an_interrupted_wait_loses_no_batch():
    source = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupted = threading.Event()
        def slow(sample):
            if sample == 1:
                asked.wait()
                os.kill(os.getpid(), signal.SIGINT)
                interrupted.wait()
            return sample
        asked = threading.Event()
        batches = iter(bl.Loader(range(3), transform=slow, sampler="default_eval", workers=1))
        seen = [*next(batches)]
        try:
            asked.set()
            next(batches)
        except KeyboardInterrupt:
            interrupted.set()
        assert seen + [batch[0] for batch in batches] == [0, 1, 2]
    """
    run(*program(source))


@pytest.mark.parametrize(
    "loader",
    [
        "bl.Loader(bl.ImageFolder('train'), 4, collate=bl.Images.train(64), workers=32)",
        "bl.Loader(range(9999), transform=lambda n: sum(range(n)), workers=32, thread_safe=True)",
        "bl.Loader(iter(int, 1), 4, collate=bl.Stack())",
        "bl.Loader(range(99), transform=lambda n: n and poll(), sampler='default_eval', workers=1)",
        "bl.Loader(n and poll() for n in range(9))",
    ],
)
def test_exit_with_a_live_loader_is_clean(loader, here):
    source = f"""
        import time
        def poll():
            while True:
                time.sleep(0.001)
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # User code on the loader's threads wakes while Python is finalizing.
        import sys; sys.slow = SlowToGo()
        batches = iter({loader})
        kept = next(batches).indices.__dlpack__()
    """
    assert run(*program(source)).stderr == ""


def test_a_loader_raises_after_a_fork_and_a_new_one_works(here):
    source = """
        import os, numpy
        make = lambda: bl.Loader(bl.ImageFolder("train"), 4, collate=bl.Images.train(8))
        loader = make()
        batches = iter(loader)
        pixels = numpy.from_dlpack(next(batches).pixels)
        if os.fork() == 0:
            for use in [batches.__next__, loader.__iter__, loader.__len__, loader.state_dict]:
                try:
                    use()
                except bl.ConfigError as error:
                    print("after fork" in str(error))
            del pixels, use, batches, loader
            print(len(list(make())))
        else:
            assert os.wait()[1] == 0
            print(len(list(batches)))
    """
    assert run(*program(source)).stdout.split() == ["True"] * 4 + ["12", "11"]


def test_a_timeout_names_the_stuck_sample():
    source = (
        STUCK
        + """
try:
    list(bl.Loader(range(4), 4, transform=lambda n: n == 2 and stuck(), timeout=0.3))
except TimeoutError as error:
    print(error)
"""
    )
    assert "sample 2" in run(*program(source)).stdout


def test_no_framework_is_imported(here):
    source = """
        import sys
        list(bl.Loader(bl.ImageFolder("train"), 4, collate=bl.Images.train(8)))
        list(bl.Loader([(1, 2.0)], collate=bl.Stack()))
        assert not {"torch", "numpy", "jax"} & set(sys.modules)
    """
    run(*program(source))


def test_the_command_has_the_package_s_version_and_its_exit_status():
    assert command("--version").stdout.split() == ["batchline", bl.__version__]
    assert "nowhere.bl" in command("verify", "nowhere.bl", status=1).stderr
    assert "Usage: batchline" in command("frobnicate", status=2).stderr


def test_everything_public_has_a_docstring():
    for name in bl.__all__:
        value = getattr(bl, name)
        if callable(value):
            members = (
                [getattr(value, it) for it in vars(value) if it[0] != "_" and it != "sample"]
                if isinstance(value, type)
                else []
            )
            assert all(it.__doc__ for it in [value, *members]), name
