"""Random layouts and patterns of access: traffic.py SEED CASES

Prints, as JSON, how many bytes the kernel counted for each."""

import json
import os
import random
import sys
from pathlib import Path

import h5py
import numpy as np

dice = random.Random(int(sys.argv[1]))


def patterns(shape):
    rows, columns = shape[:2]
    step, tile = dice.choice((1, 2, 7, 40)), dice.choice((4, 30, 64))
    some = [dice.randrange(rows) for _ in range(40)]
    return {
        "whole": [np.s_[...]],
        "rows": [np.s_[n] for n in range(0, rows, step)[:100]],
        "rows backward": [np.s_[n] for n in range(0, rows, step)[:-60:-1]],
        "random rows": [np.s_[n] for n in some],
        "slabs": [np.s_[n : n + tile] for n in range(0, rows, tile)[:60]],
        "columns": [np.s_[:, n] for n in range(0, columns, step)[:12]],
        "down a column": [np.s_[n, columns // 2] for n in range(0, rows, step)[:100]],
        "tiles": [np.s_[n : n + tile, m : m + tile] for n in some[:5] for m in (0, columns // 2)],
        "strided": [np.s_[n :: step + 1, :: step + 1] for n in range(2)],
        "listed rows": [np.s_[sorted(set(some[n::4]))] for n in range(4)],
    }


def counted(field):
    lines = Path("/proc/self/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)[field])


def case(name):
    shape = dice.choice(((512, 1024), (20000, 24), (24, 20000), (60, 80, 100)))
    chunks = dice.choice((None, True, "random", "random"))
    if chunks == "random":
        chunks = tuple(max(n // dice.choice((1, 3, 8, 25)), 1) for n in shape)
    sieve, cache = dice.choice((0, 2**12, 2**16, 2**16)), dice.choice((2**16, 2**20, 2**20, 2**23))
    # A checksum is a filter that keeps the size, so the kernel's count can be compared.
    filtered = bool(chunks) and dice.random() < 0.5
    # The input is made under another name, so that its write is not among the case's calls.
    with h5py.File("case.h5", "w") as file:
        file.create_dataset("input", data=np.ones(shape, "f4"), chunks=chunks, fletcher32=filtered)
        file.move("input", name)
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(sieve)
    access.set_cache(0, 521, cache, 0.75)
    pattern, selections = dice.choice(list(patterns(shape).items()))
    writes, reopens = dice.random() < 0.3, dice.random() < 0.2
    field = "wchar" if writes else "rchar"
    with h5py.File(h5py.h5f.open(b"case.h5", h5py.h5f.ACC_RDWR, access)) as file:
        before, kept = counted(field), None if reopens else file[name]
        for selection in selections:
            dataset = kept or file[name]
            if writes:
                dataset[selection] = np.zeros(np.broadcast_to(0, shape)[selection].shape, "f4")
            else:
                dataset[selection]
            del dataset
    os.remove("case.h5")
    setting = f"{shape} {chunks=} {filtered=} {sieve=} {cache=} {writes=} {reopens=}"
    return {
        "name": name,
        "pattern": pattern,
        "setting": setting,
        "counted": counted(field) - before,
    }


print(json.dumps([case(f"/{number}") for number in range(int(sys.argv[2]))]))
