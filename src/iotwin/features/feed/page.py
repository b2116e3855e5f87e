"""The report of `feed`, with the reasons why its answer may not be the storage's."""

from dataclasses import asdict

from iotwin.features.feed.search import Search
from iotwin.features.results.offer import UNOFFICIAL, page_cautions, training_cells
from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.support.units import counted

# Below this gain in samples a second, more accelerators got no more out of the storage.
_SATURATED = 1.1


def feed_page(search: Search, source: str) -> Page:
    trials = dict(sorted(search.trials.items()))
    floor = next((one.floor for _, one in trials.values()), None)
    deciding = [trials[count][0] for count in (search.fed, search.starved) if count in trials]
    doubts = _doubts(search)
    verdict = Toned(f"No run was finished, since {search.stopped}", "bad")
    if floor is not None:
        text = f"{counted(search.fed, 'accelerator')} can be kept {floor * 100:g}% busy"
        if search.stopped:
            upper = f", but not {search.starved:,}" if search.starved else ""
            text = f"At least {text}{upper}; the search ended since {search.stopped}"
        verdict = Toned(text, "caution" if search.stopped or doubts else "good")
        if search.starved == 1:
            verdict = Toned(f"Not even one accelerator is kept {floor * 100:g}% busy", "bad")
    rows = [
        {"Accelerators": f"{count:,}", "Nodes": f"{len(results.manifest.hosts):,}"}
        | training_cells(one)
        | {"Fed": Toned("yes", "good") if one.is_fed else Toned("no", "bad")}
        for count, (results, one) in trials.items()
    ]
    cautions = [*doubts.values(), *(text for run in deciding for text in page_cautions(run))]
    data = {
        "accelerators": search.fed,
        "starved": search.starved,
        "floor": floor,
        "stopped": search.stopped,
        "doubts": list(doubts),
        "runs": [{"accelerators": count, **asdict(one)} for count, (_, one) in trials.items()],
    }
    sections = [Section("Runs", [Table.of(rows), UNOFFICIAL] if rows else [])]
    return Page(
        f"Accelerators fed with {source}", verdict, sections, [*dict.fromkeys(cautions)], data
    )


def _doubts(search: Search) -> dict[str, str]:
    doubts = {}
    if search.fed:
        fed = search.trials[search.fed][0]
        if any(use.has_cached_reads for use in fed.cache_use.values()):
            doubts["cache"] = (
                "The data set fitted in the clients' cache, so the storage may feed fewer. "
                "Use --durable, or more files."
            )
        elif broken := fed.broken_rules:
            doubts["invalid"] = f"The run of {search.fed:,} is invalid, by the rule {broken[0]}"
    if not search.starved:
        return doubts
    results, starving = search.trials[search.starved]
    if results.manifest.oversubscribed:
        doubts["cores"] = "The clients have fewer cores than accelerators, and may be the limit."
    if len(results.manifest.hosts) == 1:
        doubts["node"] = (
            "All accelerators were on one node, whose processors or link may be the limit, and "
            "not the storage. Try several nodes, with --ranks-per-node."
        )
    best = max(one.samples_per_second for _, one in search.trials.values())
    if not search.fed or best > _SATURATED * starving.samples_per_second:
        doubts["loader"] = (
            "The storage was not seen to saturate: the loaders may be waiting for each request in "
            "turn. More workers, or a deeper prefetch, may feed more."
        )
    for count in filter(None, (search.fed, search.starved)):
        busy = search.trials[count][1].utilisation_by_repeat
        if min(busy) < starving.floor <= max(busy):
            doubts["noise"] = f"The repeats with {count:,} lie on both sides of the floor."
    return doubts
