"""Ordinary Python programs, each with one fault. Usage: planted_scripts.py JOB DIRECTORY [fixed]

With `fixed`, the job does what the remedy says. make-JOB writes its input. remedies.py runs them.
"""

import importlib
import json
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

job, folder, fixed = sys.argv[1], Path(sys.argv[2]), len(sys.argv) > 3
PACKAGES, SAMPLES, BATCH = 60, 160, 4


def make_imports():
    for number in range(PACKAGES):
        (folder / f"package{number}").mkdir()
    for number in range(20):
        (folder / f"package{PACKAGES - 1}" / f"module{number}.py").write_text("value = 1\n")


def imports():
    """As with a directory on PYTHONPATH for each installed package, some of which are gone."""
    sys.dont_write_bytecode = True
    listed = [f"{folder}/{kind}{n}" for n in range(PACKAGES) for kind in ("removed", "package")]
    sys.path += listed[-1:] if fixed else listed
    for number in range(20):
        importlib.import_module(f"module{number}")


def make_labels():
    for number in range(0, SAMPLES, 10):
        (folder / f"{number}.json").write_text("1")


def labels():
    """Few samples have a label, and it may be in any of three formats."""
    there = set(folder.iterdir()) if fixed else set()
    for number in range(SAMPLES):
        for path in (folder / f"{number}.{ending}" for ending in ("txt", "xml", "json")):
            if path in there if fixed else path.exists():
                json.loads(path.read_text())


def scratch():
    """Each step hands its numbers to a tool through a directory of its own."""
    with (folder / "results").open("w") as results:
        for step in range(40):
            with tempfile.TemporaryDirectory(dir="/dev/shm" if fixed else folder) as place:
                Path(place, "input").write_text(json.dumps([step] * 100))
                print(sum(json.loads(Path(place, "input").read_text())), file=results)


def make_loader():
    for number in range(SAMPLES):
        (folder / str(number)).write_bytes(bytes(50_000))


def loader():
    def batch(first):
        return [(folder / str(number)).read_bytes() for number in range(first, first + BATCH)]

    workers, ahead = 8 if fixed else 1, deque()
    with ThreadPoolExecutor(workers) as pool:
        for first in range(0, SAMPLES + 2 * workers * BATCH, BATCH):
            if first < SAMPLES:
                ahead.append(pool.submit(batch, first))
            if first >= 2 * workers * BATCH:
                ahead.popleft().result(60)
                time.sleep(0.05)


def field(*shape):
    import numpy as np

    return np.random.default_rng(1).random(shape, "f4")


def opened(mode):
    import h5py

    return h5py.File(folder / "data.h5", mode)


def columns():
    """A time series for each of 16 probes, side by side."""
    series = field(16, 40_000)
    with opened("w") as file:
        table = file.create_dataset("probes", series.T.shape, "f4")
        if fixed:
            table[...] = series.T
        for probe in range(0 if fixed else len(series)):
            table[:, probe] = series[probe]


def make_chunks():
    with opened("w") as file:
        chunks = (1, 256, 256) if fixed else (48, 64, 64)
        file.create_dataset("film", data=field(48, 256, 256).round(1), chunks=chunks, compression=1)


def chunks():
    """Reads frame by frame what is stored for reading through time."""
    with opened("r") as file:
        film = file["film"]
        for frame in range(0, len(film), 4):
            film[frame].mean()


def make_sieve():
    with opened("w") as file:
        file["table"] = field(40_000, 32)


def sieve():
    with opened("r") as file:
        table = file["table"][...] if fixed else file["table"]
        for column in range(8):
            table[:, column].mean()


def noise():
    values = field(32, 512, 512)
    with opened("w") as file:
        compression = None if fixed else "gzip"
        file.create_dataset("noise", data=values, chunks=(1, 512, 512), compression=compression)


globals()[job.replace("-", "_")]()
