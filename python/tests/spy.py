"""`spy.py SCRIPT` runs a script, and writes down the batches that it trains on.

With SPY_LIMIT set, the process is killed when it asks for more batches than that.
"""

import json
import os
import runpy
import sys

import numpy as np

import batchline as bl

make, taken = bl.Loader.__init__, 0


def spied(loader, *arguments, convert=lambda batch: batch, **settings):
    def note(batch):
        global taken
        taken += 1
        if taken > int(os.environ.get("SPY_LIMIT", taken)):
            os._exit(9)
        rank = os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0"))
        with open(f"seen-{rank}.jsonl", "a") as log:
            print(json.dumps(np.from_dlpack(batch.indices).tolist()), file=log)
        return convert(batch)

    make(loader, *arguments, convert=convert if "sampler" in settings else note, **settings)


bl.Loader.__init__ = spied
runpy.run_path(sys.argv[1], run_name="__main__")
