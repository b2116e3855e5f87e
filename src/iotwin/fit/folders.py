"""The directories that a log's paths show. Names serve as keys, and numbers come from the order
of use. A log has no directory calls, so which of them the job made is a matter of judgement."""

from collections import defaultdict
from collections.abc import Sequence
from posixpath import commonpath, dirname, normpath

import numpy as np

from iotwin.fit.operations import File, Form, Operation, Schedule, Stage
from iotwin.recording.calls import NONE, most
from iotwin.recording.files import File as Recorded
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import INDEX, Value
from iotwin.workload.formulas import Axis, formula
from iotwin.workload.model import Fitted
from iotwin.workload.templates import Template, template

Folder = tuple[int, ...]

_TREE = Fitted(
    quantity="directories",
    basis="inferred",
    note="as the paths show; the job made those that hold only some of its outputs, and no input",
)


def in_folders(schedules: Sequence[Schedule], recorded: dict[File, Recorded]) -> None:
    """Gives each file its folder, and begins each schedule by making those that are its own."""
    users: dict[File, set[tuple[int, int]]] = defaultdict(set)
    for number, schedule in enumerate(schedules):
        for operation in (op for stage in schedule.stages for op in stage.all_operations()):
            for file in filter(None, (operation.file, operation.to)):
                users[file].add((number, NONE if file.shared else most(operation.ranks)))
    made: dict[Folder, set[tuple[int, int]]] = defaultdict(set)
    existing = set()
    for file, lasting in _placed({file: recorded[file] for file in users}).items():
        for depth in range(1, len(file.folder) + 1):
            made[file.folder[:depth]] |= users[file]
            if file.prepared or depth <= lasting:
                existing.add(file.folder[:depth])
    steps: dict[tuple[int, bool], list[Operation]] = defaultdict(list)
    # Parents come first, and each level is one loop.
    for folder in sorted(made, key=len):
        numbers, ranks = map(set, zip(*made[folder], strict=True))
        if folder not in existing and len(numbers) == 1:
            number, is_own = min(numbers), len(ranks) == 1 and NONE not in ranks
            rank = min(ranks) if is_own else schedules[number].first_rank
            directory = File("posix", folder=folder, is_directory=True)
            steps[number, is_own].append(Operation(Form("mkdir"), directory, rank))
    # A barrier follows those that several ranks need.
    for (number, _), operations in sorted(steps.items(), reverse=True, key=lambda item: item[0]):
        schedule = schedules[number]
        schedule.seal(operations)
        first = schedule.stages[0]
        schedule.stages.insert(0, Stage(operations, "metadata", first.gap))
        first.gap = 0
    schedules[0].assumed += [_TREE] * bool(made)


def _placed(recorded: dict[File, Recorded]) -> dict[File, int]:
    """Sets the folders, below what the files of a mount have in common. Returns for each file
    how deep the directory lies that holds all outputs of its mount."""
    mounts: dict[tuple[str, str], dict[File, str]] = defaultdict(dict)
    for file, own in recorded.items():
        folder = dirname(normpath("/" + own.name.strip("/")))
        # A log's list of mounts may be incomplete.
        mounts[own.mount.path, folder.split("/")[1]][file] = folder
    tops: dict[File, tuple[int, int, tuple[str, ...]]] = {}
    for folders in mounts.values():
        top = _parts(commonpath(set(folders.values())))
        outputs = {folder for file, folder in folders.items() if not file.prepared}
        depth = len(_parts(commonpath(outputs or ["/"]))) - len(top)
        tops |= {file: (len(top), depth, _parts(folder)) for file, folder in folders.items()}
    numbers: dict[Folder, dict[tuple[str, ...], int]] = defaultdict(dict)
    for file in recorded:
        first, _, parts = tops[file]
        for end in range(first + 1, len(parts) + 1):
            siblings = numbers[file.folder]
            file.folder += (siblings.setdefault(parts[:end], len(siblings)),)
    return {file: tops[file][1] for file in recorded}


def _parts(folder: str) -> tuple[str, ...]:
    return tuple(filter(None, folder.split("/")))


def path_in_folders(builder: Builder, files: list[File], leaf: Template) -> Template:
    """Of a family with these files. Any that a transform adds go round the same directories."""

    def numbers(values: Sequence[int]) -> Value:
        return formula(builder, "folder", np.array(values), [Axis(INDEX % len(files))])

    folders = [file.folder for file in files]
    if len(set(map(len, folders))) == 1:
        levels = (("/", "d", numbers(level)) for level in zip(*folders, strict=True))
        path = template(*[piece for level in levels for piece in level][1:])
        return path if files[0].is_directory else template(path, "/", leaf)
    places = {folder: at for at, folder in enumerate(dict.fromkeys(folders))}
    paths = ["".join(f"d{number}/" for number in folder) + "f" for folder in places]
    place = numbers([places[folder] for folder in folders])
    return template(builder.name_list("folders", paths)[place], "_", leaf)
