"""The storage targets that many jobs used."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from iotwin.features.diagnose.fleet import TargetScore
from iotwin.page.blocks import (
    BAD_COLOUR,
    IDLE_COLOUR,
    READ_COLOUR,
    WRITE_COLOUR,
    Block,
    Chart,
    Table,
    Tone,
    Toned,
)
from iotwin.support.grouping import grouped
from iotwin.support.units import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHARTED_SYSTEMS = 6
_STANDINGS: dict[str, tuple[Tone, str]] = {
    "slow_across_jobs": ("bad", BAD_COLOUR),
    "slow_in_some_jobs": ("caution", WRITE_COLOUR),
    "undecided": ("plain", IDLE_COLOUR),
    "normal": ("good", READ_COLOUR),
}


def target_name(score: TargetScore) -> str:
    return f"OST {score.id} of {score.file_system}" if isinstance(score.id, int) else score.id


def target_blocks(targets: Sequence[TargetScore]) -> list[Block]:
    if not targets:
        return ["No job used like files on three or more targets, so none can be scored."]
    accused = [score for score in targets if score.verdict.startswith("slow")]
    rows = [
        (
            target_name(score),
            f"{score.jobs:,}",
            f"{score.slow_in:,}",
            f"{score.leb['median']:.2f}",
            f"{score.peb['median']:.2f}",
            Toned(_standing(score), _STANDINGS[score.verdict][0]),
        )
        for score in accused
    ]
    normal = sum(score.verdict == "normal" for score in targets)
    systems = grouped(targets, lambda score: score.file_system)
    return [
        "LEB (lag effective bandwidth) is a target's rate over that of the best target in the same "
        "job. PEB (pair effective bandwidth) is its rate over the best in any job of the same "
        "program, ranks and pattern.",
        *[Table(("Target", "Jobs", "Slow in", "Median LEB", "Median PEB", "Verdict"), rows)]
        * bool(rows),
        f"{counted(len(targets), 'target')}: {len(accused):,} slow, {normal:,} normal, and "
        f"{len(targets) - len(accused) - normal:,} with too few or too varied measures to say.",
        *(_score_chart(scores[0].file_system, scores) for scores in systems[:_CHARTED_SYSTEMS]),
    ]


def _standing(score: TargetScore) -> str:
    if score.verdict == "slow_in_some_jobs" and score.slow_in:
        return "slow in this job" if score.jobs == 1 else f"slow in {counted(score.slow_in, 'job')}"
    return score.verdict.replace("_", " ")


def _score_chart(system: str, scores: Sequence[TargetScore]) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for verdict, (_, colour) in _STANDINGS.items():
            if chosen := [score for score in scores if score.verdict == verdict]:
                places = [score.id for score in chosen]
                low, middle, high = ([s.leb[n] for s in chosen] for n in ("min", "median", "max"))
                axes.vlines(places, low, high, color=colour, linewidth=1, alpha=0.6)
                label = verdict.replace("_", " ")
                axes.plot(places, middle, "o", color=colour, markersize=4, label=label)
        is_lustre = isinstance(scores[0].id, int)
        axes.set(xlabel="OST" if is_lustre else "Mount", ylabel="LEB", ylim=(0, 1.05))
        axes.grid(axis="y")
        figure.legend(loc="outside upper right", ncols=4)

    return Chart(f"Each target of {system}: its median LEB, and its range over jobs.", draw, 2.6)
