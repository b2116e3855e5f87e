"""From IOR's options to a Workload."""

from collections.abc import Mapping, Sequence

from iotwin.generate import DEFAULT_RANKS
from iotwin.generate.ior.arguments import Request
from iotwin.generate.ior.conventions import stored_count
from iotwin.generate.ior.series import ior_pattern
from iotwin.generate.ior.settings import IorTest
from iotwin.workload.model import Workload
from iotwin.workload.validation import building, validate


def ior_workload(
    requests: Sequence[Request],
    source: str,
    *,
    ranks: int | None = None,
    params: Mapping[str, str] | None = None,
    seed: int | None = None,
) -> Workload:
    """`params` are settings of the `ior` preset, and override those of every test."""
    tests: list[IorTest] = []
    for request in requests:
        settings = request.settings() | dict(params or {})
        given_seed = settings.pop("seed") if "seed" in request.values else None
        if seed is None and isinstance(given_seed, int):
            seed = abs(given_seed)
        test = validate(IorTest, settings, request.place)
        is_left = any(one.write and one.status_file == test.status_file for one in (*tests, test))
        if test.status_file and not is_left and "transfers" not in (params or {}):
            count = stored_count(test.status_file, request.notes, "transfers")
            test = test.model_copy(update={"transfers": count})
        tests.append(test)
    notes = [note for request in requests for note in request.notes]
    if any(test.unique_directory and not test.file_per_process for test in tests):
        notes.append("As in IOR, -u does nothing without -F.")
    if ranks is None:
        ranks = max(test.tasks for test in tests) or DEFAULT_RANKS
    with building(source):
        builder = ior_pattern(tests)
    builder.description = "Imported from IOR."
    builder.notes = list(dict.fromkeys(notes + builder.notes))
    builder.lacks = list(dict.fromkeys(lack for request in requests for lack in request.lacks))
    builder.ranks, builder.seed = ranks, 1 if seed is None else seed
    return builder.build(source)
