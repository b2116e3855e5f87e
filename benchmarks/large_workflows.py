"""Time and memory for a graph of 100,000 tasks, and for a data set of 327,680 files.

python benchmarks/large_workflows.py [--tasks N] [--files N]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

IOTWIN = Path(sys.executable).with_name("iotwin")
WIDTH = 1000


def measured(label: str, *arguments: object) -> None:
    began = time.monotonic()
    process = subprocess.Popen([IOTWIN, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    print(
        f"{label}: {time.monotonic() - began:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of "
        f"CPU, {usage.ru_maxrss * 1024 / 1e6:.0f} MB",
        flush=True,
    )


def layered(tasks: int) -> list[list[int]]:
    """Each task reads the outputs of two tasks of the layer before."""
    draw = random.Random(1)
    return [
        [(task // WIDTH - 1) * WIDTH + n for n in draw.sample(range(WIDTH), 2) if task >= WIDTH]
        for task in range(tasks)
    ]


def wfformat(parents: list[list[int]]) -> str:
    names = [f"stage{task // WIDTH}_ID{task:07}" for task in range(len(parents))]
    tasks = [
        {
            "name": names[task],
            "id": names[task],
            "parents": [names[parent] for parent in own],
            "children": [],
            "inputFiles": [f"output{parent}.dat" for parent in own],
            "outputFiles": [f"output{task}.dat"],
        }
        for task, own in enumerate(parents)
    ]
    files = [{"id": f"output{n}.dat", "sizeInBytes": 1000 + n % 977} for n in range(len(parents))]
    times = [{"id": name, "runtimeInSeconds": n % 89 / 8} for n, name in enumerate(names)]
    workflow = {"specification": {"tasks": tasks, "files": files}, "execution": {"tasks": times}}
    return json.dumps({"schemaVersion": "1.5", "workflow": workflow})


def wemul(parents: list[list[int]]) -> str:
    lines = [f"TASK T{n} step_{n} {n % 7}\nDATA D{n} out 1" for n in range(len(parents))]
    for task, own in enumerate(parents):
        lines.append(f"PARENT T{task} CHILD D{task}")
        lines += [f"PARENT D{parent} CHILD T{task}" for parent in own]
    return "\n".join(lines)


def graphs(folder: Path, tasks: int) -> None:
    for form in (wfformat, wemul):
        source, output = folder / f"{form.__name__}.txt", folder / f"{form.__name__}.yaml"
        source.write_text(form(layered(tasks)))
        measured(f"import and lower {form.__name__}", "import", source, "-o", output)
    measured("read and lower it again for 128 ranks", "show", folder / "wfformat.yaml", "-n", 128)


def data_set(folder: Path, files: int) -> None:
    """The paper's tree of 1,024 files to a directory, with empty files."""
    for number in range(files):
        directory = folder / "data" / f"directory{number // 1024:04}"
        if number % 1024 == 0:
            directory.mkdir(parents=True)
        (directory / f"sample{number:07}.jpg").touch()
    run = [
        "run",
        "dl-training",
        "-n",
        2,
        "--set",
        f"dataset={folder / 'data'}",
        "--set",
        "epochs=1",
    ]
    measured("one epoch", *run, "--time-scale", 0, "--dir", folder, "-o", folder / "results")
    manifest = json.loads((folder / "results" / "manifest.json").read_text())
    print(f"the largest rank: {manifest['repeats'][0]['peak_memory'] / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--files", type=int, default=327_680)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="iotwin-benchmark-") as folder:
        if given.tasks:
            graphs(Path(folder), given.tasks)
        if given.files:
            data_set(Path(folder), given.files)


if __name__ == "__main__":
    main()
