"""A log has no open flags. A program that writes a whole file again seldom does so in place, which
would make a caching client read each page that it half fills."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from iotwin.fit.operations import File, Operation, Schedule
from iotwin.recording.calls import Flag
from iotwin.workload.model import Fitted

_TRUNCATED = Fitted(
    quantity="open flags",
    basis="assumed",
    note="an output that one rank writes whole each time that it opens it is truncated",
)


@dataclass
class _Version:
    opening: Operation
    volume: float = 0
    extent: int = 0


def truncate_rewritten(schedules: Sequence[Schedule]) -> None:
    """Only files whose contents nothing needs, so that no read can come short."""
    versions: dict[File, list[_Version]] = defaultdict(list)
    spared: set[File | None] = set()
    for stage in (stage for schedule in schedules for stage in schedule.stages):
        for operation in stage.all_operations():
            verb, file = operation.form.verb, operation.file
            if verb == "open":
                versions[file].append(_Version(operation))
            elif verb == "write":
                version = versions[file][-1]
                version.volume += operation.volume
                version.extent = max(version.extent, operation.extent)
            elif verb in ("read", "rename"):
                spared |= {file, operation.to}
    for file, own in versions.items():
        is_own = not (file.shared or file.prepared or file.layer == "mpiio" or file in spared)
        if is_own and not file.appended and _are_whole(own):
            schedules[0].assumed.append(_TRUNCATED)
            for opening in (version.opening for version in own):
                opening.form = opening.form._replace(flags=Flag.CREATE | Flag.TRUNCATE)


def _are_whole(versions: list[_Version]) -> bool:
    """One that is far shorter than the last is more likely an update of a header."""
    return (
        len(versions) > 1
        and all(0 < one.extent <= one.volume for one in versions)
        and all(2 * later.extent >= earlier.extent for earlier, later in pairwise(versions))
    )
