"""A loader before an accelerator that sleeps. Prints the utilisation of one epoch.

batch_loader.py threads|torch DIRECTORY SETTINGS, which are the training preset's, as JSON."""

import json
import random
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

given = json.loads(sys.argv[3])
paths = sorted(Path(sys.argv[2]).iterdir())


class Samples:
    def __len__(self):
        return len(paths) * given["samples_per_file"]

    def __getitem__(self, index):
        file, place = divmod(index, given["samples_per_file"])
        with paths[file].open("rb", buffering=0) as opened:
            opened.seek(place * given["size"])
            return len(opened.read(given["size"]))


def threads(samples):
    order, batch, ahead = (
        random.Random(1).sample(range(len(samples)), len(samples)),
        given["batch"],
        deque(),
    )
    with ThreadPoolExecutor(given["workers"]) as pool:
        for start in range(0, len(order) - batch + 1, batch):
            ahead.append(pool.submit(list, (samples[n] for n in order[start : start + batch])))
            if len(ahead) > given["workers"] * given["prefetch"]:
                yield ahead.popleft().result(60)
        yield from (future.result(60) for future in ahead)


def torch(samples):
    from torch import manual_seed
    from torch.utils.data import DataLoader

    manual_seed(1)
    return DataLoader(
        samples,
        batch_size=given["batch"],
        num_workers=given["workers"],
        prefetch_factor=given["prefetch"],
        shuffle=True,
        drop_last=True,
        timeout=60,
    )


steps = []
for _batch in {"threads": threads, "torch": torch}[sys.argv[1]](Samples()):
    began = time.monotonic()
    time.sleep(given["compute"])
    steps.append((began, time.monotonic()))
print(sum(end - began for began, end in steps[1:]) / (steps[-1][1] - steps[0][1]))
