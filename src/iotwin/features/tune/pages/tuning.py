"""The page of `tune`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from iotwin.features.tune.measurements import Place
from iotwin.features.tune.pages.words import factor_text, lines_to_paste
from iotwin.features.tune.search import Outcome
from iotwin.page.axes import byte_unit
from iotwin.page.blocks import GOOD_COLOUR, PALETTE, Chart, Facts, Page, Section, Table, Toned
from iotwin.page.words import shortened
from iotwin.running.placement.directory_layout import DirectoryLayout
from iotwin.support.units import counted, format_rate, parse_size

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Tuned:
    """`choices` describes each setting. A replay also knows each one's `recorded` mean."""

    name: str
    outcome: Outcome
    places: Sequence[Place]
    choices: Sequence[Mapping[str, str]]
    layout: DirectoryLayout | None = None
    recorded: Sequence[float] = ()
    cautions: Sequence[str] = ()

    def label(self, setting: int) -> str:
        return " ".join(f"{name}={value}" for name, value in self.choices[setting].items())

    def tried(self) -> list[int]:
        return list(dict.fromkeys(trial.setting for trial in self.outcome.trials))


def tuning_page(tuned: Tuned) -> Page:
    outcome = tuned.outcome
    choice, gain = outcome.choice, outcome.gain
    if gain is None or choice == outcome.default:
        verdict = Toned(f"Keep the default, {tuned.label(choice)}: nothing tried proved faster")
    elif outcome.is_confirmed:
        how = "in a replay of recorded runs" if len(tuned.recorded) else "confirmed by fresh runs"
        text = f"{factor_text(gain)} times as fast as the default, {how}"
        verdict = Toned(f"Use {tuned.label(choice)}: {text}", "good")
    else:
        text = f"{factor_text(gain)} times as fast as the default, which is within noise"
        verdict = Toned(f"{tuned.label(choice)} is {text}", "caution")

    tried = [_setting_data(tuned, setting) for setting in tuned.tried()]
    rows = [
        (
            Toned(tuned.label(setting), "good" if setting == choice else "plain"),
            str(data["repeats"]),
            format_rate(data["search_bytes_per_second"]),
            format_rate(data["confirmed_bytes_per_second"]),
            "default" if setting == outcome.default else "",
        )
        for setting, data in zip(tuned.tried(), tried, strict=True)
    ]
    node_hours = sum(trial.node_seconds for trial in outcome.trials) / 3600
    facts = [
        ("Tried", f"{len(tried):,} of {counted(len(tuned.places), 'setting')}"),
        (
            "Cost",
            f"{counted(len(outcome.trials), 'run')}, {node_hours:.3g} node-hours without start-up",
        ),
    ]
    share = tuned.recorded[choice] / max(tuned.recorded) if tuned.recorded else None
    if share is not None:
        facts.append(("Replay", f"the choice has {share:.0%} of the best recorded mean"))
    table = Table(("Setting", "Runs", "In the search", "In fresh runs", ""), rows)
    sections = [Section("Search", [table, Facts(facts), _chart(tuned)])]
    if choice != outcome.default:
        sections.append(Section("To use it", _use(tuned, choice)))
    data = _setting_data(tuned, choice) | {
        "default": _setting_data(tuned, outcome.default),
        "gain": gain and asdict(gain),
        "confirmed": outcome.is_confirmed,
        "tried": tried,
        "settings": len(tuned.places),
        "runs": len(outcome.trials),
        "node_hours": node_hours,
        "share_of_best_recorded": share,
    }
    return Page(f"Tuning of {tuned.name}", verdict, sections, tuned.cautions, data)


def _use(tuned: Tuned, setting: int) -> list[Any]:
    given = {name: value for name, value in tuned.choices[setting].items() if value != "default"}
    place, size = tuned.places[setting], given.pop("stripe_size", None)
    hints = {k.removeprefix("hint."): given.pop(k) for k in list(given) if k.startswith("hint.")}
    paste = lines_to_paste(
        place if "stripes" in given or size else replace(place, stripe_count=0),
        tuned.layout,
        stripe_size=parse_size(size) if size else None,
        hints=hints,
    )
    rest = [f"{k}={v}" for k, v in given.items() if k not in ("nodes", "ranks_per_node", "stripes")]
    return [paste, *([f"In the application: {', '.join(rest)}."] if rest else [])]


def _setting_data(tuned: Tuned, setting: int) -> dict[str, Any]:
    place = tuned.places[setting]
    searched, fresh = (tuned.outcome.speeds(setting, confirms=flag) for flag in (False, True))
    return {
        "stripe_count": place.stripe_count or None,
        "nodes": place.nodes or None,
        "ranks_per_node": place.ranks_per_node or None,
        "choices": dict(tuned.choices[setting]),
        "repeats": len(searched) + len(fresh),
        "search_bytes_per_second": fmean(searched) if searched else None,
        "confirmed_bytes_per_second": fmean(fresh) if fresh else None,
    }


def _chart(tuned: Tuned) -> Chart:
    tried = tuned.tried()

    def draw(figure: "Figure") -> None:
        axes, trials = figure.subplots(), tuned.outcome.trials
        scale, unit = byte_unit(max(trial.bytes_per_second for trial in trials))
        for confirms, colour, label in (
            (False, PALETTE[0], "search"),
            (True, GOOD_COLOUR, "fresh"),
        ):
            shown = [trial for trial in trials if trial.confirms == confirms]
            rows = [tried.index(trial.setting) + 0.2 * confirms for trial in shown]
            axes.plot(
                [t.bytes_per_second / scale for t in shown],
                rows,
                "o",
                color=colour,
                alpha=0.7,
                label=label,
            )
        axes.set_yticks(
            range(len(tried)), [shortened(tuned.label(setting), 60) for setting in tried]
        )
        axes.set(xlabel=f"{unit}/s", xlim=(0, None), ylim=(len(tried) - 0.4, -0.5))
        axes.legend()
        axes.grid(axis="x")

    return Chart(
        "Every run, by setting, in the order of first trying.", draw, 1.2 + 0.25 * len(tried)
    )
