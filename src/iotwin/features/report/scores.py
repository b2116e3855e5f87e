"""The rates in mdtest's output and in IO500's result files, among whatever else a job printed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from iotwin.support.text import files_with, read_printed

SIGNS = re.compile(
    r"was launched with \d+ total task|\[RESULT(-invalid)?\] .*: time"
    r"|\]\s+(t_start|exe) += |\[SCORE\]\s+MD\b"
)
# IO500's rules ask each phase that writes to last this long.
_WRITE_SECONDS = 300
_NUMBER = r"(\d{1,18}(?:\.\d*)?)(?!\S)"
_PHASE = re.compile(
    rf"\[(RESULT\S*| +)\] (?:\w+ +phase \d+)? *([\w-]+) +{_NUMBER} \S+ +: time +{_NUMBER} seconds"
)
_SCORE = re.compile(rf"\[SCORE ?(?:-invalid)?\] .*: TOTAL +{_NUMBER}")
_OPERATION = re.compile(r"((?:File|Directory|Tree) [a-z]+(?: \(stonewall\))?) *:?([ \d.NAna-]+)$")
_STANDARD = re.compile(r"find|(ior|mdtest)-(easy|hard)-\w+")
_STANDARD_PHASES = 12


@dataclass
class Phase:
    name: str
    bytes_per_second: float | None = None
    operations_per_second: float | None = None
    seconds: float | None = None


@dataclass
class Run:
    """`faults` are the reasons not to trust its figures."""

    source: str
    tool: str
    ranks: int | None = None
    nodes: int | None = None
    score: float | None = None
    suspected_cache_hit: bool = False
    faults: list[str] = field(default_factory=list)
    phases: list[Phase] = field(default_factory=list)


def read_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """Runs, and cautions. IO500 writes each result to two files, which count as one run."""
    runs: list[Run] = []
    cautions = []
    for path in files_with(paths, SIGNS):
        text = read_printed(path)
        found = [*_io500_runs(str(path), text), *_mdtest_runs(str(path), text)]
        if not found or not all(run.phases for run in found):
            cautions.append(f"{path}: a run has no rates; it failed, or printed only times.")
        runs += [run for run in found if run.phases]
    first: dict[object, Run] = {}
    for number, run in enumerate(runs):
        key = (Path(run.source).resolve().parent, round(run.score, 3)) if run.score else number
        kept = first.setdefault(key, run)
        kept.faults = list(dict.fromkeys(kept.faults + run.faults))
        kept.phases = run.phases if run.phases[0].seconds else kept.phases
        kept.ranks = kept.ranks or run.ranks
    return list(first.values()), cautions


def _mdtest_runs(source: str, text: str) -> Iterator[Run]:
    """One launch has a summary for each number of ranks that it tries."""
    for launch in text.split("was launched with ")[1:]:
        size = re.match(r"(\d{1,9}) total task\(s\) on (\d{1,9}) node", launch)
        line = re.search(r"Command line used:.*", launch)
        words = re.sub("['\"]", "", line[0] if line else "")
        errors = re.search(r"verifying the data on read \((\d+) errors", launch)
        faults = [f"mdtest found incorrect data ({errors[1]} errors)"] if errors else []
        if "could not read stonewall status file" in launch:
            faults.append("mdtest could not read its status file")
        parts = re.split(r"\b(\d{1,9}) tasks, \d+ (?:files|directories)", launch)
        if len(parts) == 1:
            yield Run(source, "mdtest")
        for ranks, part in zip(parts[1::2], parts[2::2], strict=True):
            run = Run(source, "mdtest", int(ranks), int(size[2]) if size else None)
            run.faults, run.phases = [*faults], list(_rates(part, has_times=" -Z" in words))
            is_near = run.nodes == 1 or not re.search(r" -N[ =]?[1-9]", words)
            run.suspected_cache_hit = is_near and any(
                phase.name.endswith(("stat", "read")) for phase in run.phases
            )
            yield run


def _rates(text: str, *, has_times: bool) -> Iterator[Phase]:
    """The mean is the last column but one. A phase that did not run has 0."""
    is_rate = False
    for line in text.split("\n"):
        if "SUMMARY" in line:
            is_rate = "SUMMARY rate" in line or ("SUMMARY:" in line and not has_times)
        elif is_rate and (row := _OPERATION.search(line[:300])):
            cells = row[2].split()
            if len(cells) in (4, 7) and re.fullmatch(_NUMBER, cells[-2]) and float(cells[-2]):
                yield Phase(row[1].lower(), operations_per_second=float(cells[-2]))


def _io500_runs(source: str, text: str) -> Iterator[Run]:
    """From the lines of result_summary.txt, or the sections of result.txt."""
    run, section = Run(source, "io500"), ""
    for line in (line[:300].strip() for line in text.split("\n")):
        name = section
        if found := _PHASE.search(line):
            name = found[2].replace("_", "-")
            run.phases += [_phase(name, found[3], float(found[4]))] * (name != "timestamp")
        elif heading := re.fullmatch(r"\[([\w-]+)\]", line):
            section = heading[1]
        elif section and (pair := re.match(rf"(\w+) *= *{_NUMBER}", line)):
            if pair[1] == "score":
                run.phases.append(_phase(section, pair[2], None))
            elif pair[1] == "t_delta" and run.phases and run.phases[-1].name == section:
                run.phases[-1].seconds = float(pair[2])
            elif pair[1] == "procs":
                run.ranks = int(float(pair[2]))
        score = _SCORE.search(line) or (
            section == "SCORE" and re.match(rf"SCORE *= *{_NUMBER}", line)
        )
        if re.search(r"-invalid\]|\[INVALID\]|ERROR INVALID", line):
            is_whole = score or name in ("", "run", "SCORE")
            run.faults.append(f"IO500 marks {'the run' if is_whole else name} invalid")
        if score:
            run.score = float(score[1])
        if score and not section:
            yield _judged(run)
            run = Run(source, "io500")
    if run.phases:
        yield _judged(run)


def _phase(name: str, figure: str, seconds: float | None) -> Phase:
    """Older releases print GB/s for GiB/s."""
    if name.startswith("ior"):
        return Phase(name, bytes_per_second=float(figure) * 2**30, seconds=seconds)
    return Phase(name, operations_per_second=float(figure) * 1000, seconds=seconds)


def _judged(run: Run) -> Run:
    # Older releases print each result as it comes, and all of them again at the end.
    run.phases = list({phase.name: phase for phase in run.phases}.values())
    scored = [phase for phase in run.phases if _STANDARD.fullmatch(phase.name)]
    run.faults += [
        f"{phase.name} lasted under {_WRITE_SECONDS} s"
        for phase in scored
        if phase.name.endswith("write")
        and phase.seconds is not None
        and phase.seconds < _WRITE_SECONDS
    ]
    speeds = [phase.bytes_per_second / 2**30 for phase in scored if phase.bytes_per_second]
    rates = [phase.operations_per_second / 1000 for phase in scored if phase.operations_per_second]
    if run.score is None:
        run.faults.append("it ends before its score")
    elif not speeds or not rates or len(speeds + rates) != _STANDARD_PHASES:
        run.faults.append(f"{len(speeds + rates)} of its {_STANDARD_PHASES} phases have a rate")
    else:
        score = geometric_mean([geometric_mean(speeds), geometric_mean(rates)])
        if abs(run.score / score - 1) > 0.01:
            run.faults.append(f"its phases give a score of {score:,.2f}")
    return run
