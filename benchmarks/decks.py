"""Imports the IOR scripts, IOR and mdtest lines and IO500 ini files below a folder, and runs them.

    python benchmarks/decks.py FOLDER --dir SCRATCH

Each is imported and planned at its own number of ranks, and then run on 2 ranks, scaled down. Of
those that differ only in numbers and paths one is run, and its outcome counts for all. Lines for
interfaces other than POSIX and MPI-IO are counted apart. Hints files are seldom published, so an
empty one stands in. Unaligned O_DIRECT needs a SCRATCH that allows it, such as tmpfs.
"""

import argparse
import os
import re
import time
from collections import Counter
from pathlib import Path

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower, lower_for_any_layout
from iotwin.running.execution import RunSettings
from iotwin.running.storing import run_and_store
from iotwin.support.errors import IotwinError
from iotwin.workload.file import format_workload

SMALL_BYTES, SMALL_FILES, INI_RANKS = 2**20, 40, 1000


def inputs(folder):
    """The kind, words, ranks and shape of each."""
    for path in sorted(folder.rglob("*")):
        if path.suffix == ".ior":
            yield "IOR script", [str(path)], None, str(path)
        elif path.name == "config-orig.ini":
            text = re.sub(r"[#;].*", "", path.read_text(errors="replace")).lower()
            is_other = re.search(r"api *= *(?!posix|mpiio)\w", text)
            shape = {*re.findall(r"api *= *\w.*|(?:direct|dir|proc|ive|caches) *= *[tf]", text)}
            yield "other" if is_other else "IO500 ini", [str(path)], INI_RANKS, str(sorted(shape))
        elif path.suffix == ".txt" and path.is_file():
            text = path.read_text(errors="replace")
            tasks = re.search(r"^(?:tasks|clients) *[:=] (\d+)|with (\d+) total task", text, re.M)
            for line in re.findall(r"^Command line[ a-z]*: *\S+(.*)", text, re.M):
                yield line_of(re.sub("[\"']", "", line), int(tasks[1] or tasks[2]) if tasks else 4)


def line_of(line, ranks):
    tool = "mdtest" if re.search(r" -n \d", line) else "ior"
    line = re.sub(r"( -U|hintsFileName)[ =]\S+", f"\\1={os.devnull}", line)
    is_other = re.search(r" -a[ =](?!posix|mpiio)", line, re.I)
    shape = sorted({re.sub(r"\S*/\S*|-?\d+[kmgt]?b?", "", word.lower()) for word in line.split()})
    shape += ["47008"] * ("47008" in line)
    return "other" if is_other else f"{tool} line", [tool, *line.split()], ranks, str(shape)


def scaled_down(kind, words):
    params = {"scale": 1e-6, "deadline": "100ms"}
    if kind != "IO500 ini":
        whole = import_workload(words, ImportOptions(1, {}, None))
        if kind == "mdtest line":
            params = {"scale": min(1, SMALL_FILES / whole.params["files"])}
        else:
            params = {"scale": min(1, SMALL_BYTES / lower(whole).disk_bytes)}
        params |= {"memory": "1%"} if whole.hold_memory else {}
    return import_workload(words, ImportOptions(2, {k: str(v) for k, v in params.items()}, None))


def attempt(action, *arguments):
    try:
        action(*arguments)
    except IotwinError as error:
        return f"{action.__name__}: {error.cause[:110]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dir", type=Path, required=True)
    parser.add_argument("--only", help="one kind, such as 'ior line'")
    given = parser.parse_args()

    def plan(words, ranks):
        workload = import_workload(words, ImportOptions(ranks, {}, None))
        lower_for_any_layout(workload, Binding())
        format_workload(workload)

    def run(kind, words):
        run_and_store(scaled_down(kind, words), Binding(), RunSettings({"": given.dir}), None)

    counts, failures, slowest, ran = Counter(), Counter(), Counter(), {}
    for kind, words, ranks, shape in inputs(given.folder):
        counts[kind] += 1
        if kind == "other" or given.only not in (None, kind):
            continue
        began = time.process_time()
        failure = attempt(plan, words, ranks)
        slowest[kind] = max(slowest[kind], time.process_time() - began)
        if not failure and (kind, shape) not in ran:
            ran[kind, shape] = attempt(run, kind, words)
        if failure := failure or ran[kind, shape]:
            failures[kind, failure] += 1
    for kind, seconds in slowest.items():
        passed = counts[kind] - sum(n for (one, _), n in failures.items() if one == kind)
        print(
            f"{kind}: {passed} of {counts[kind]} ({passed / counts[kind]:.1%}) import and run, in "
            f"{sum(one == kind for one, _ in ran)} shapes; the slowest import took {seconds:.2f} s"
        )
    print(f"for other interfaces: {counts['other']}")
    for (kind, failure), count in failures.most_common():
        print(f"{count:5} {kind}, {failure}")


if __name__ == "__main__":
    main()
