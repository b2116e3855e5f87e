"""The page of `advise`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from iotwin.features.tune.advice import Advice, Choice
from iotwin.features.tune.pages.curves import advice_chart
from iotwin.features.tune.pages.words import factor_text, lines_to_paste, place_text, rate_text
from iotwin.page.blocks import Facts, Page, Section, Table, Toned
from iotwin.page.words import listed
from iotwin.running.placement.directory_layout import DirectoryLayout
from iotwin.support.units import counted, format_bytes, format_rate

_FROM_RULES = (
    "This advice rests on no measurement of your machine. "
    "'iotwin tune' or 'iotwin study run sweep-independent' measures it."
)
_PROGRESSIVE = (
    "{} has a progressive layout, which widens as a file grows. Leave it alone, unless one large "
    "shared file measures faster with a fixed count; 'iotwin tune' compares the two."
)


def advice_page(
    advice: Advice,
    layout: DirectoryLayout | None,
    cautions: Sequence[str],
    *,
    collective: bool,
    api: str | None = None,
    operation: str = "write",
) -> Page:
    """`api` is the job's, if that is known; the measurements may be of another program."""
    best, series = advice.best, advice.series
    is_progressive = layout is not None and layout.is_progressive
    notes = [*cautions, *advice.cautions, *_reservations(advice, layout)]
    expected = best.bytes_per_second
    about = f": about {format_rate(expected.estimate)}" if expected else ", as a first guess"
    verdict = Toned(
        f"Use {place_text(best.place)}{about}", "caution" if best.extrapolated else "good"
    )
    if is_progressive:
        verdict = Toned(
            f"Keep the progressive layout. Without one, use {place_text(best.place)}{about}",
            "caution",
        )

    options = series.options if series else {}
    size = options.get("stripe_size", "")
    hints = [hint.partition("=") for hint in options.get("hints", "").split(",") if hint]
    paste = lines_to_paste(
        replace(best.place, stripe_count=0) if is_progressive else best.place,
        layout,
        stripe_size=int(size) if size.isdecimal() else None,
        collective=series.is_collective if series else collective,
        hints={key: value for key, _, value in hints},
        api=api,
        operation=operation,
    )
    gain = None if is_progressive else advice.gain
    sections = [Section("To use it", [paste])]
    if series is not None and advice.default is not None:
        rows = [("Best", best), ("Cheapest within 10%", advice.cheapest)]
        rows += [] if is_progressive else [("Default", advice.default)]
        table = Table(
            ("", "Setting", "Expected bandwidth (90% interval)"),
            [(role, place_text(one.place), rate_text(one.bytes_per_second)) for role, one in rows],
        )
        facts = [("Gain", f"{factor_text(gain)} times the default")] if gain else []
        if close := advice.within_noise:
            same_job = all(
                (p.nodes, p.ranks_per_node) == (best.place.nodes, best.place.ranks_per_node)
                for p in close
            )
            names = [
                counted(p.stripe_count, "stripe") if same_job else place_text(p) for p in close
            ]
            facts.append(("Within noise", listed(names, 8, "; ")))
        stated = (f"{k}={v}" for k, v in options.items() if v != "false")
        volume = f"{format_bytes(best.place.bytes)}, " if best.place.bytes > 1 else ""
        facts.append(("For", f"{series.operation}, {volume}{' '.join(stated)}"))
        sections = [Section("Settings", [table, Facts(facts), advice_chart(advice)]), *sections]

    data = _choice_data(best) | {
        "basis": "measurements" if series else "paper",
        "cheapest": _choice_data(advice.cheapest),
        "default": None if is_progressive or not advice.default else _choice_data(advice.default),
        "gain": gain and asdict(gain),
        "within_noise": [_choice_data(Choice(place), brief=True) for place in advice.within_noise],
        "options": dict(options),
        "progressive_layout": is_progressive,
        "lines": paste.text.splitlines(),
    }
    return Page("Advice", verdict, sections, notes, data)


def _reservations(advice: Advice, layout: DirectoryLayout | None) -> list[str]:
    notes = []
    if advice.series is None:
        notes.append(_FROM_RULES)
    elif advice.best.extrapolated:
        notes.append(
            f"This extrapolates beyond the measured {' and '.join(advice.best.extrapolated)}."
        )
    if advice.series is not None and advice.left_out:
        names = listed([one.name for one in advice.left_out], 4, "; ")
        notes.append(
            f"Only '{advice.series.name}' is used. Runs with other options are not pooled with it "
            f"({names}); --where NAME=VALUE selects them."
        )
    if layout is not None and layout.is_progressive:
        notes.append(_PROGRESSIVE.format(layout.directory))
    elif layout is not None and layout.file_system is None:
        notes.append(
            f"Files in {layout.directory} cannot be striped, so the count does not apply there."
        )
    return notes


def _choice_data(choice: Choice, *, brief: bool = False) -> dict[str, Any]:
    place, speed = choice.place, choice.bytes_per_second
    setting = {
        "stripe_count": place.stripe_count,
        "ranks_per_node": place.ranks_per_node or None,
        "nodes": place.nodes,
    }
    expected = {
        "bytes_per_second": asdict(speed) if speed else dict.fromkeys(("low", "estimate", "high")),
        "extrapolated": bool(choice.extrapolated),
    }
    return setting if brief else {**setting, **expected}
