"""Each member's slowdown, and the report of a mix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import isnan, nan
from statistics import fmean
from typing import TYPE_CHECKING

from iotwin.features.mix.stored import MixResults
from iotwin.features.results.offer import page_cautions
from iotwin.page.blocks import IDLE_COLOUR, PALETTE, Block, Chart, Page, Section, Table, Toned
from iotwin.page.json_text import finite
from iotwin.page.words import listed, names_by_text, shortened
from iotwin.running.results.bandwidth import IN_CALLS
from iotwin.running.results.ratios import Estimate, paired_ratio
from iotwin.running.results.stored import Results
from iotwin.support.units import counted, format_seconds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONFIDENCE = 0.9
_LATE_SECONDS = 0.1


@dataclass(frozen=True)
class Figures:
    name: str
    ranks: int
    start: float
    seconds_alone: float
    seconds_together: float
    slowdown: Estimate | None
    io_slowdown: Estimate | None
    # The share of its time in the mix during which another member ran.
    overlap: float
    validity: str
    broken_rules: list[str]


def mix_page(results: MixResults) -> Page:
    members, rounds = figures_of(results), len(results.mix.members[0].late)
    table = Table.of(
        [
            {
                "Member": shortened(one.name, 32),
                "Ranks": f"{one.ranks:,}",
                "Start": format_seconds(one.start),
                "Alone": format_seconds(one.seconds_alone),
                "Together": format_seconds(one.seconds_together),
                "Slowdown": _spelt(one.slowdown),
                "Of I/O calls": _spelt(one.io_slowdown),
                "Overlap": f"{one.overlap:.0%}",
            }
            for one in members
        ],
        terminal_rows=len(members),
    )
    legend = (
        "A slowdown is the time together over the time alone"
        + f", with its {CONFIDENCE:.0%} interval" * (rounds > 1)
        + ". Overlap is the share of a member's time during which another ran."
    )
    broken: list[Block] = [
        Toned(f"{one.name} is invalid, by the rule {rule}", "bad")
        for one in members
        for rule in one.broken_rules
    ]
    sections = [
        Section(f"Slowdowns over {counted(rounds, 'round')}", [table, legend, _chart(members)]),
        Section("Validity", broken or [Toned("valid: no run broke a rule.", "good")]),
    ]
    data = {"complete": rounds == results.mix.repeats, "repeats": rounds, "seed": results.mix.seed}
    document = data | {"members": finite(list(map(asdict, members)))}
    return Page("A mix", _verdict(members, rounds), sections, _cautions(results, members), document)


def figures_of(results: MixResults) -> list[Figures]:
    entries = results.mix.members
    spans = [
        [
            (entry.start + late, entry.start + late + seconds)
            for late, seconds in zip(entry.late, _seconds(together), strict=True)
        ]
        for entry, (_, together) in zip(entries, results.runs, strict=True)
    ]
    figures = []
    for number, (entry, (alone, together)) in enumerate(zip(entries, results.runs, strict=True)):
        broken = [*together.broken_rules]
        named = {rule.partition(":")[0] for rule in broken}
        broken += (rule for rule in alone.broken_rules if rule.partition(":")[0] not in named)
        figures.append(
            Figures(
                name=entry.name,
                ranks=alone.manifest.ranks,
                start=entry.start,
                seconds_alone=fmean(_seconds(alone)),
                seconds_together=fmean(_seconds(together)),
                slowdown=_slowdown(_seconds(together), _seconds(alone)),
                io_slowdown=_slowdown(_call_seconds(together), _call_seconds(alone)),
                overlap=fmean(_overlap(number, one) for one in zip(*spans, strict=True)),
                validity="invalid" if broken else "valid",
                broken_rules=broken,
            )
        )
    return figures


def _seconds(run: Results) -> list[float]:
    return [repeat.seconds for repeat in run.manifest.repeats]


def _call_seconds(run: Results) -> list[float]:
    total = IN_CALLS.sum()
    return [run.rows.filter(repeat=n).select(total).item() for n in range(len(_seconds(run)))]


def _slowdown(together: Sequence[float], alone: Sequence[float]) -> Estimate | None:
    """The time together over the time alone. One round gives no interval: its ends are NaN."""
    if min(*together, *alone) <= 0:
        return None
    if len(alone) == 1:
        return Estimate(nan, together[0] / alone[0], nan)
    return paired_ratio(together, alone, CONFIDENCE)


def _spelt(ratio: Estimate | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio.estimate:.2f}" + f" ({ratio.low:.2f} to {ratio.high:.2f})" * (
        not isnan(ratio.low)
    )


def _overlap(number: int, spans: Sequence[tuple[float, float]]) -> float:
    begin, end = spans[number]
    shared, reached = 0.0, begin
    for start, stop in sorted([*spans[:number], *spans[number + 1 :]]):
        shared += max(min(stop, end) - max(start, reached), 0)
        reached = max(reached, stop)
    return shared / (end - begin) if shared else 0


def _verdict(members: Sequence[Figures], rounds: int) -> Toned:
    if not any(one.overlap for one in members):
        return Toned("No two members ran at the same time", "caution")
    found = [(one.slowdown, one) for one in members if one.slowdown and one.overlap]
    clear = [(ratio, one) for ratio, one in found if ratio.low > 1]
    ratio, worst = max(clear or found, key=lambda pair: pair[0].estimate)
    text = f"{worst.name} took {ratio.estimate:.2f} times as long in the mix as alone"
    if rounds == 1:
        return Toned(
            f"{text}, in a single round; --repeat would show whether that is noise", "caution"
        )
    if ratio.high < 1:
        return Toned(f"No member was slowed; {text}", "caution")
    if not clear:
        return Toned(f"{text}, which is within the noise between rounds", "caution")
    return Toned(text, "caution" if any(one.broken_rules for one in members) else "plain")


def _cautions(results: MixResults, members: Sequence[Figures]) -> list[str]:
    mix = results.mix
    said = []
    hosts = Counter(host for _, run in results.runs for host in set(run.rows["host"].unique()))
    for entry, one, runs in zip(mix.members, members, results.runs, strict=True):
        own = [*entry.cautions, *(caution for run in runs for caution in page_cautions(run))]
        if any(hosts[host] > 1 for host in runs[1].rows["host"].unique()):
            own.append(
                "Members shared a node, so slowdowns include competing for its cores, memory and "
                "network link."
            )
        if (late := max(entry.late)) > _LATE_SECONDS:
            own.append(f"It started up to {format_seconds(late)} late.")
        if not one.overlap:
            own.append("No other member ran at the same time.")
        said += [(entry.name, caution) for caution in own]
    cautions = [
        caution if len(names) == len(members) else f"{listed(names)}: {caution}"
        for caution, names in names_by_text(said).items()
    ]
    if (rounds := len(mix.members[0].late)) < mix.repeats:
        cautions.insert(0, f"Only {rounds} of {mix.repeats} rounds finished.")
    return cautions


def _chart(members: Sequence[Figures]) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        starts = [one.start for one in members]
        for label, shift, colour, lengths in (
            ("alone", -0.18, IDLE_COLOUR, [one.seconds_alone for one in members]),
            ("together", 0.18, PALETTE[0], [one.seconds_together for one in members]),
        ):
            places = [number + shift for number in range(len(members))]
            axes.barh(places, lengths, 0.34, left=starts, color=colour, label=label)
        axes.set_yticks(range(len(members)), [shortened(one.name, 32) for one in members])
        axes.invert_yaxis()
        axes.set(xlabel="seconds from the start of the mix")
        figure.legend(loc="outside upper left", ncols=2)

    return Chart("When each member ran, and its mean time.", draw, 1.4 + 0.45 * len(members))
