"""The headline of a comparison, which claims no more than was looked at."""

from iotwin.features.compare.differences import Comparison, Difference
from iotwin.features.compare.storage import SPARE_REQUESTS, VOLUMES, Count, Storage
from iotwin.page.blocks import Toned
from iotwin.page.words import listed
from iotwin.support.units import format_bytes
from iotwin.workload.backends import LAYER_TITLES

Titles = tuple[str, str]
ORIGINAL_AND_TWIN = ("Original", "Twin")

HISTOGRAMS = {"read_histogram": "read sizes", "write_histogram": "write sizes"}


def comparison_verdict(
    comparison: Comparison, titles: Titles = ORIGINAL_AND_TWIN, *, of_storage: bool = True
) -> Toned:
    pair = " and ".join(titles) if len(titles[1]) == 1 else f"{titles[0]} and {titles[1].lower()}"
    differing, unknown = comparison.having("differs"), comparison.having("unknown")
    if comparison.outcome == "undecided":
        partial = comparison.has_partial_hdf5
        why = "the log's HDF5 records are partial" if partial else "they show different layers"
        return Toned(f"{pair} cannot be compared: {why}", "caution")
    storage = comparison.storage
    beneath = _of_storage(storage)
    if differing:
        judged = len(comparison.differences) - len(unknown)
        names = listed(list(map(_full_name, differing)), 3)
        text = f"{pair} differ in {len(differing)} of {judged} quantities: {names}"
        return Toned(f"{text}. {beneath[0].upper()}{beneath[1:]}" if of_storage else text, "bad")
    parts = (
        (len(comparison.having("equal")), "equal"),
        (len(comparison.having("within")), f"within {100 * comparison.tolerance:g}%"),
        (len(comparison.having("consistent")), "consistent"),
        (len(unknown), "unknown"),
    )
    tally = ", ".join(f"{n} {how}" for n, how in parts if n)
    if not of_storage:
        return Toned(f"{pair} match: {tally}", "good")
    layers = dict.fromkeys(LAYER_TITLES[one.layer] for one in comparison.differences[1:])
    calls = " ".join(filter(None, (_and(list(layers)), "calls")))
    if storage.judgement == "differs":
        return Toned(
            f"{pair} differ: {beneath}, though the other quantities agree ({tally})", "bad"
        )
    text = f"{pair} match in their {calls} ({tally})"
    if storage.judgement == "unknown":
        return Toned(f"{text}, but {beneath}", "caution")
    text = f"{text}, and {beneath}"
    if kinds := list(dict.fromkeys(lack.kind.replace("_", " ") for lack in comparison.lacks)):
        return Toned(f"{text}. See what the twin lacks: {listed(kinds, 3)}", "caution")
    return Toned(text, "good")


def quantity_name(one: Difference | Count) -> str:
    return HISTOGRAMS.get(one.quantity, one.quantity.replace("_", " "))


def both_amounts(count: Count) -> list[str]:
    return [format_bytes(n) if count.quantity in VOLUMES else f"{n:,}" for n in (count.a, count.b)]


def _of_storage(storage: Storage) -> str:
    if differing := storage.differing:
        worst = max(differing, key=lambda one: abs(one.a - one.b) / (min(one.a, one.b) + 1))
        rest = f" and {len(differing) - 1} more" * (len(differing) > 1)
        amounts = " against ".join(both_amounts(worst))
        return f"storage sees other I/O, in {_full_name(worst)} ({amounts}){rest}"
    if storage.judgement == "same":
        return (
            "storage sees the same requests, as far as both sides count them, to "
            f"within {100 * storage.tolerance:g}% or {SPARE_REQUESTS} requests"
        )
    if storage.hidden:
        layers = _and([LAYER_TITLES[layer] for layer in storage.hidden])
        return f"what storage sees beneath {layers} is unknown"
    return "what storage sees is unknown, as a side's counts are incomplete"


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _full_name(one: Difference | Count) -> str:
    return f"{LAYER_TITLES.get(one.layer, '')} {quantity_name(one)}".strip()
