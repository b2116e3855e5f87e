"""The scorecard for programs and spreadsheets. docs/scorecard.md describes the fields."""

from dataclasses import asdict
from typing import Any

import polars as pl

from iotwin.features.scorecard.estimates import CONFIDENCE, Estimate
from iotwin.features.scorecard.scores import Contest, Judged, Scorecard, leaders
from iotwin.support.text import legible

_TEXT = dict.fromkeys(("system", "entry", "setting", "figure"), pl.String)
_NUMBERS = dict.fromkeys(("value", "low", "high", "standard_error", "threshold"), pl.Float64)
_REST = {"verdict": pl.String, "counts": pl.Boolean, "weight": pl.Float64, "broken": pl.String}


def scorecard_json(card: Scorecard) -> dict[str, Any]:
    return {
        "suite": card.suite.name,
        "digest": card.suite.digest,
        "confidence": CONFIDENCE,
        "accepted": card.is_accepted,
        "leaders": leaders(card.scores),
        "systems": [
            {
                "label": system,
                "verdict": card.verdict(system),
                "score": _plain(card.scores.get(system)) or None,
                "platform": results.platform and results.platform.model_dump(mode="json"),
            }
            for system, results in card.systems.items()
        ],
        "workloads": [
            {
                "entry": contest.entry.name,
                "setting": contest.values,
                "weight": contest.weight,
                "leaders": leaders(contest.speeds),
                "results": {system: _result(contest.best(system)) for system in card.systems},
                "fastest": {system: _result(contest.fastest(system)) for system in card.systems},
            }
            for contest in card.contests
        ],
    }


def _result(one: Judged) -> dict[str, Any]:
    return {
        "setting": one.results.setting.values,
        "verdict": one.verdict,
        "checks": one.checks,
        "broken": one.results.broken,
        "figures": {name: _plain(figure) for name, figure in one.figures.items()},
    }


def _plain(estimate: Estimate | None) -> dict[str, float | None]:
    return asdict(estimate) if estimate else {}


def figures_table(card: Scorecard) -> pl.DataFrame:
    """A row for each system's score, and for each figure of each of its settings."""
    rows = [
        {"system": system, "figure": "score", "verdict": card.verdict(system)}
        | _plain(card.scores.get(system))
        for system in card.systems
    ]
    for contest in card.contests:
        for system in card.systems:
            rows += _rows(contest, system)
    return pl.DataFrame(legible(rows), schema={**_TEXT, **_NUMBERS, **_REST, "fastest": pl.Boolean})


def _rows(contest: Contest, system: str) -> list[dict[str, Any]]:
    best, fastest = contest.best(system), contest.fastest(system)
    return [
        {
            "system": system,
            "entry": contest.entry.name,
            "setting": one.results.setting.label or None,
            "figure": name,
            **_plain(one.figures.get(name)),
            "threshold": getattr(contest.entry.require, name, None),
            "verdict": one.checks.get(name, one.results.verdict),
            "counts": one is best,
            "weight": contest.weight,
            "broken": " ".join(one.results.broken) or None,
            "fastest": one is fastest and one.speed is not None,
        }
        for one in contest.by_system[system]
        for name in dict.fromkeys(["seconds", *one.figures, *one.checks])
    ]
