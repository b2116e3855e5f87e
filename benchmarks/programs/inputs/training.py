"""Threads read shuffled samples ahead of a training loop: training.py prepare|EPOCHS"""

import os
import queue
import sys
import threading
from pathlib import Path

import numpy as np

CLASSES, SAMPLES, WORKERS, BATCH = 4, 20, 4, 8
random = np.random.default_rng(2)


def prepare():
    for label in range(CLASSES):
        (folder := Path("samples", f"class{label}")).mkdir(parents=True)
        for number in range(SAMPLES):
            (folder / f"{number}.raw").write_bytes(random.bytes(random.integers(20_000, 50_000)))


def load(paths, ready):
    for path in paths:
        ready.put(np.frombuffer(path.read_bytes()[: 128 * 128], "u1").reshape(128, 128) / 255)


def checkpoint(weights, epoch):
    with open("checkpoints/partial", "wb") as file:
        np.save(file, weights)
        file.flush()
        os.fsync(file.fileno())
    os.replace("checkpoints/partial", f"checkpoints/epoch{epoch}.npy")
    Path(f"checkpoints/epoch{epoch - 2}.npy").unlink(missing_ok=True)


def train(epochs):
    paths = sorted(Path("samples").glob("*/*.raw"))
    weights = random.random((128, 1024))
    os.makedirs("checkpoints", exist_ok=True)
    for epoch in range(epochs):
        order, ready = random.permutation(paths), queue.Queue(2 * BATCH)
        workers = [
            threading.Thread(target=load, args=(order[n::WORKERS], ready)) for n in range(WORKERS)
        ]
        for worker in workers:
            worker.start()
        for _ in range(len(paths) // BATCH):
            batch = np.concatenate([ready.get(timeout=60) for _ in range(BATCH)])
            weights -= 1e-6 * batch.T @ np.tanh(batch @ weights)
        for worker in workers:
            worker.join(60)
        checkpoint(weights, epoch)
        with open("loss.csv", "a") as log:
            print(epoch, weights.mean(), sep=",", file=log)


if sys.argv[1] == "prepare":
    prepare()
else:
    train(int(sys.argv[1]))
