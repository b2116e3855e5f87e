"""What a suite's twins stand for. It names logs, so it stays at the site."""

from typing import Any

import numpy as np

from iotwin.features.centre.command import Centre
from iotwin.features.centre.likeness import TRAITS, time_error
from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.page.words import shortened
from iotwin.support.units import counted, format_bytes

# More ranks than this hardly fit on one node.
_NODE_RANKS = 128


def centre_page(centre: Centre) -> Page:
    data, weight = _data(centre), centre.choice.weight
    ours, naive = data["stands_for"], data["one_twin_for_all"]
    twins = [
        (
            twin["name"],
            f"{twin['weight']:.1%}",
            f"{twin['jobs']:,}",
            _factor(twin["time_error"]),
            f"{twin['ranks']:,}",
            format_bytes(twin["bytes"]),
            shortened(centre.jobs[made.job].logs[0].name, 32, head=1),
        )
        for twin, made in zip(data["twins"], centre.twins.values(), strict=True)
    ]
    shares = [
        (f"Share of the {of}", f"{ours[of]:.1%}", f"{naive[of]:.1%}") for of in centre.amounts
    ]
    shares.append(("Time error", _factor(ours["time_error"]), _factor(naive["time_error"])))
    explained = (
        "A twin stands for the jobs that are like its typical job in every trait. The time error "
        "is the factor by which their I/O time for a byte differs from that job's, at the median "
        f"of the {weight}. Both columns take it over the same "
        f"{counted(sum(twin['jobs'] - 1 for twin in data['twins']), 'job')} besides the typical."
    )
    left_out = [(str(path), why) for path, why in centre.left_out]
    columns = ("Twin", "Weight", "Jobs", "Time error", "Ranks", "Moves", "Typical job")
    sections = [
        Section("Twins", [Table(columns, twins, len(twins))]),
        Section(
            "What they stand for",
            [Table(("", "These twins", "One twin for all"), shares), explained],
        ),
        Section("Logs not used", [Table(("Log", "Reason"), left_out)] * bool(left_out)),
    ]
    verdict = (
        f"{counted(len(twins), 'twin stands', 'twins stand')} for {ours[weight]:.1%} of the "
        f"{weight} of {counted(len(centre.jobs), 'job')}"
    )
    return Page("Typical jobs", Toned(verdict), sections, _cautions(centre), data)


def _factor(error: float | None) -> str:
    return "-" if error is None else f"{error:,.2f}x"


def _data(centre: Centre) -> dict[str, Any]:
    jobs, groups, blur = centre.jobs, centre.groups, centre.choice.size.blur
    chosen = np.array([twin.job for twin in centre.twins.values()])
    others = (groups >= 0) & ~np.isin(np.arange(len(jobs)), chosen)
    typical, first = chosen[groups], np.full(len(jobs), chosen[0])
    twins = [
        {
            "name": name,
            "weight": centre.share(groups == number),
            "jobs": int((groups == number).sum()),
            "time_error": time_error(jobs, centre.weights, others & (groups == number), typical),
            "ranks": twin.ranks,
            "bytes": twin.bytes,
            "losses": twin.losses,
            "logs": list(map(str, jobs[twin.job].logs)),
        }
        for number, (name, twin) in enumerate(centre.twins.items())
    ]
    ours, naive = (
        {of: centre.share(own >= 0, of) for of in centre.amounts}
        | {"time_error": time_error(jobs, centre.weights, others, guess)}
        for own, guess in ((groups, typical), (centre.naive, first))
    )
    names = [*centre.twins, None]
    return {
        "twins": twins,
        "stands_for": ours,
        "one_twin_for_all": naive,
        "jobs": [
            {
                "logs": list(map(str, job.logs)),
                "twin": names[group],
                "weight": float(weight),
                "traits": {name: trait.of(job.sums) for name, trait in TRAITS.items()},
            }
            for job, group, weight in zip(jobs, groups, centre.weights, strict=True)
        ],
        "left_out": [{"log": str(path), "reason": why} for path, why in centre.left_out],
        "blur_seed": blur and str(blur.seed),
    }


def _cautions(centre: Centre) -> list[str]:
    choice = centre.choice
    cautions = [f"{name}: {said}" for name, twin in centre.twins.items() for said in twin.cautions]
    if centre.left_out:
        cautions.append(
            f"{counted(len(centre.left_out), 'log')} could not be used. Shares leave out the I/O "
            "of those that could not be read."
        )
    if incomplete := sum(job.sums["incomplete"] > 0 for job in centre.jobs):
        cautions.append(
            f"The logs of {counted(incomplete, 'job')} lack some files or interfaces, so those "
            "jobs did more than is counted."
        )
    if skipped := sum(job.sums["skipped"] for job in centre.jobs):
        cautions.append(
            f"{counted(skipped, 'recorded call')} on system files and streams are left out; "
            "'iotwin replicate' lists them."
        )
    if choice.ranks_per_node is None and choice.weight == "node-hours":
        cautions.append(
            "Few logs record their nodes. Without --ranks-per-node, each rank of the others "
            "counts as a node."
        )
    if choice.ranks_per_node is None and any(t.ranks > _NODE_RANKS for t in centre.twins.values()):
        cautions.append(
            "Each twin is set to run on one node; give --ranks-per-node or --max-ranks."
        )
    if choice.size.blur:
        cautions.append(f"Keep --blur-seed {choice.size.blur.seed} secret: it undoes the blur.")
    return cautions
