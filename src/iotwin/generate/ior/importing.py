"""From IOR's options to a Workload."""

from collections.abc import Mapping, Sequence

from iotwin.generate import DEFAULT_RANKS
from iotwin.generate.ior.arguments import Request
from iotwin.generate.ior.pattern import ior_pattern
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
    tests = []
    for request in requests:
        settings = request.settings() | dict(params or {})
        given_seed = settings.pop("seed") if "seed" in request.values else None
        if seed is None and isinstance(given_seed, int):
            seed = abs(given_seed)
        tests.append(validate(IorTest, settings, request.place))
    notes = [note for request in requests for note in request.notes]
    if any(test.unique_directory and not test.file_per_process for test in tests):
        notes.append("As in IOR, -u does nothing without -F.")
    if ranks is None:
        ranks = max(test.tasks for test in tests) or DEFAULT_RANKS
    with building(source):
        builder = ior_pattern(tests)
    builder.description, builder.notes = "Imported from IOR.", list(dict.fromkeys(notes))
    builder.ranks, builder.seed = ranks, 1 if seed is None else seed
    return builder.build(source)
