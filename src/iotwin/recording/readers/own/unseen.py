"""What a job did that the recorder cannot see into. It needs no calls, so `record` can say it."""

from collections import Counter

from iotwin.recording.readers.own.choice import Choice
from iotwin.recording.readers.own.images import Contents, Defined, Process
from iotwin.support.units import counted, format_bytes


def unseen_in(contents: Contents, choice: Choice) -> list[str]:
    images = [image for image in contents.images if not image.is_launcher]
    used = sorted({text for image in images for text in image.texts(Defined.UNSEEN)})
    sentences = [f"The job used {what}, which the recorder cannot see into." for what in used]
    mapped: dict[str, int] = {}
    for image in images:
        for (number, size, *_), _ in image.defined[Defined.MAPPING]:
            name = choice.real(image.names[number])
            if not choice.reason(name) and not name.startswith("/memfd:"):
                mapped[name] = max(mapped.get(name, 0), size)
    if mapped:
        sentences.append(
            f"The job mapped {format_bytes(sum(mapped.values()))} of "
            f"{counted(len(mapped), 'file')} into memory, where reads and writes are not seen."
        )
    if lost := _lost_programs(contents.processes):
        sentences.append(
            f"The job started {counted(lost, 'program')} that left no recording. Such a one is "
            "linked statically or setuid, had its environment cleared, or failed to start."
        )
    return sentences


def _lost_programs(processes: list[Process]) -> int:
    """A child may outlive its parent, so one whose id is known is looked for by that."""
    seen = {(process.host, process.pid) for process in processes}
    children = Counter(process.parent for process in processes)
    orphans, lost = children[None] - 1, 0
    for process in processes:
        started = [n[0] for image in process.images for n, _ in image.defined[Defined.CHILD]]
        missing = sum((process.host, pid) not in seen for pid in started if pid)
        unmatched = max(len(started) - missing - children[process], 0)
        adopted = min(unmatched, orphans)
        orphans -= adopted
        lost += missing + unmatched - adopted + process.lost_its_last_program
    return lost
