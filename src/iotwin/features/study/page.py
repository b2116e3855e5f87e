"""What a study will cost, and how far it has come."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from iotwin.features.study.cost import Cost
from iotwin.features.study.study_file import Proposal
from iotwin.page.blocks import Facts, Page, Section, Table, Tone, Toned
from iotwin.page.words import listed
from iotwin.running.studies.status import RunStatus
from iotwin.running.studies.store import Study
from iotwin.support.units import counted, format_bytes, format_seconds

_VALUES_SHOWN = 12
_TONES: dict[str, Tone] = {"finished": "good", "stopped": "bad", "unknown": "caution"}


def _product(**counts: int) -> str:
    return " × ".join(counted(n, noun) for noun, n in counts.items())


def cost_page(proposal: Proposal, cost: Cost) -> Page:
    site, schedule = proposal.manifest.site, proposal.manifest.schedule
    facts = {
        "Design": _product(run=cost.runs, round=proposal.rounds, setting=cost.settings),
        **{
            f"Varies {name}": listed(values, _VALUES_SHOWN)
            for name, values in proposal.vary.items()
        },
        "Each run": _product(node=cost.nodes, rank=cost.ranks_per_node)
        + (", here" if site.scheduler is None else f", as a {site.scheduler.title} job"),
        "Storage": f"{site.dir}, up to {format_bytes(cost.disk_bytes)} at a time",
        "Targets": listed(site.targets, _VALUES_SHOWN),
        "Spacing": schedule.spacing and f"{format_seconds(schedule.spacing)} between starts",
        "Time": cost.least_seconds and f"at least {format_seconds(cost.least_seconds)}",
        "Charge": cost.most_node_hours and f"at most {cost.most_node_hours:,.4g} node hours",
        "Seed": str(schedule.seed),
    }
    reading = f" and read {format_bytes(cost.bytes_read)}" * bool(cost.bytes_read)
    writing = f"write {format_bytes(cost.bytes_written)}"
    verdict = f"{counted(cost.instances, 'instance')} will {writing}{reading}"
    is_unlimited = site.scheduler is not None and cost.most_node_hours is None
    return Page(
        f"Study {proposal.manifest.name}",
        Toned(verdict),
        [Section("Cost", [Facts([(name, str(text)) for name, text in facts.items() if text])])],
        ["No time limit is given, so the partition's default applies."] * is_unlimited,
        asdict(cost) | {"rounds": proposal.rounds, "vary": proposal.vary},
    )


def status_page(
    study: Study, path: Path, runs: Sequence[RunStatus], left_out: Mapping[str, str]
) -> Page:
    finished, expected = sum(run.finished for run in runs), sum(run.instances for run in runs)
    states, quoted = {run.state for run in runs}, shlex.quote(str(path))
    count = f"{finished:,} of {expected:,} instances have finished"
    if finished == expected:
        state, verdict = "finished", Toned(f"{count}; see 'iotwin report {quoted}'", "good")
    elif active := [state for state in ("running", "queued", "unknown") if state in states]:
        state, verdict = active[0], Toned(count)
    else:
        state = "stopped"
        verdict = Toned(f"{count}; continue with 'iotwin study resume {quoted}'", "caution")
    rows = [
        (
            str(run.run),
            Toned(run.state, _TONES.get(run.state, "plain")),
            f"{run.finished:,} of {run.instances:,}",
            run.job or "-",
            run.detail,
        )
        # Those that need attention come first, since a long table is cut short.
        for run in sorted(runs, key=lambda run: run.state == "finished")
    ]
    cautions = [f"Run {run} is left out: {reason}." for run, reason in left_out.items()]
    if state != "stopped" and study.site.scheduler is not None and states & {"waiting", "stopped"}:
        cautions.append(f"Some runs have no job; 'iotwin study resume {quoted}' submits them.")
    return Page(
        f"Study {study.manifest.name}",
        verdict,
        [Section("Runs", [Table(("Run", "State", "Instances", "Job", "Detail"), rows)])],
        cautions,
        {
            "state": state,
            "finished": finished,
            "instances": expected,
            "runs": list(map(asdict, runs)),
            "left_out": dict(left_out),
        },
    )
