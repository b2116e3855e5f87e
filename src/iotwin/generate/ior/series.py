"""IOR tests one after another, with the files and counts that each leaves to the next."""

from collections import Counter
from collections.abc import Sequence

from iotwin.generate.ior.pattern import Naming, Pattern
from iotwin.generate.ior.settings import IorTest
from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.model import HeldMemory
from iotwin.workload.shorthand import BARRIER
from iotwin.workload.steps import Step
from iotwin.workload.templates import Template


def ior_pattern(tests: Sequence[IorTest]) -> Builder:
    """The run removes the last files."""
    uses = Counter(phase for test in tests for phase in test.phases)
    namings = [
        Naming(str(number) * (len(tests) > 1), {p: f"{p}-{number}" for p in uses if uses[p] > 1})
        for number in range(1, len(tests) + 1)
    ]
    builder = Builder()
    for number, steps in enumerate(steps_of_each(builder, tests, namings)):
        builder.add(*[BARRIER] * (number > 0), *steps)
    return builder


def steps_of_each(
    builder: Builder, tests: Sequence[IorTest], namings: Sequence[Naming]
) -> list[list[Step]]:
    """Declares what the tests need. Other steps may come between theirs."""
    builder.verify |= any(test.check_read or test.check_write for test in tests)
    _hold_memory(builder, tests)
    holders: dict[Template, Pattern] = {}
    writers: dict[Template, Pattern] = {}
    parts: list[tuple[list[Step], Pattern]] = []
    for number, (test, naming) in enumerate(zip(tests, namings, strict=True), start=1):
        pattern, clearing = Pattern(builder, test, naming), []
        earlier = holders.get(path := pattern.path())
        if earlier is None and not test.write:
            builder.prepare.append(pattern.preparation())
        elif earlier is not None and not test.write:
            _inherit(pattern, earlier, writers.get(path), number)
        elif earlier is not None and not (earlier.test.keep and pattern.overwrites()):
            clearing = [earlier.clearing()]
        holders[path] = pattern
        if test.write:
            writers[path] = pattern
        parts.append((clearing, pattern))
    return [[*clearing, *pattern.steps()] for clearing, pattern in parts]


def _hold_memory(builder: Builder, tests: Sequence[IorTest]) -> None:
    amounts = {(test.memory, test.memory_per_rank) for test in tests if test.memory != "0"}
    if amounts and len({(test.memory, test.memory_per_rank) for test in tests}) > 1:
        raise InputError(
            "the tests hold different amounts of memory, but a Workload holds one",
            remedy="Import them one by one, or give all the same with --set memory=80%.",
        )
    for amount, per_rank in amounts:
        ((key, value),) = HeldMemory.model_validate(amount).given().items()
        held = {key: builder.param(f"memory_{key}", value), "per": "rank" if per_rank else "node"}
        builder.hold_memory = HeldMemory.model_validate(held)


def _inherit(reader: Pattern, holder: Pattern, writer: Pattern | None, number: int) -> None:
    reads = f"test {number} reads '{holder.test.name}'"
    if not holder.test.keep:
        raise InputError(
            f"{reads}, which an earlier test has removed", remedy="Give that test keepFile=1."
        )
    if writer is None:
        return
    # With -z -z, IOR asks the file for its size.
    is_told = reader.test.overlap or "" != reader.test.status_file == writer.test.status_file
    if writer.test.deadline and not (is_told and writer.test.wear_out):
        raise InputError(
            f"{reads}, whose size depends on an earlier deadline (-D)",
            remedy="Give both tests one stoneWallingStatusFile, and the first stoneWallingWearOut.",
        )
    if is_told:
        reader.follow(writer)
