"""A suite's kit: a run.sh for each setting, and one that calls them round by round."""

import random

from iotwin.features.kit.contents import (
    allowed_seconds,
    kit_plan,
    rendered,
    whole_kit,
    workload_files,
)
from iotwin.features.kit.disclosure import disclosure
from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.plan.declarations import Binding
from iotwin.plan.scope import located
from iotwin.running.suites.description import DESCRIPTION, Suite
from iotwin.running.suites.planning import PlannedSuite
from iotwin.support.units import counted

_PREFACE = """What this kit discloses

suite.json is plain text. It has the suite's name, and each entry's name, weight, thresholds, rules
and settings, with what rescaling it lost. README.txt repeats the names and settings. Each folder
in settings/ is the kit of one Workload, and discloses the following.
"""


def suite_files(planned: PlannedSuite) -> dict[str, bytes]:
    """Contents by relative path."""
    suite = planned.suite
    files: dict[str, bytes] = {}
    plans, disclosed, seconds = [], [_PREFACE], 0.0
    for entry, setting in suite.settings():
        shape = setting.shape
        with located(entry.title(setting)):
            plan = kit_plan(planned.workloads[setting.digest], Binding(), shape.ranks_per_node)
            own = workload_files(
                plan,
                shape.ranks_per_node,
                shape,
                durable=entry.rules.durable,
                time_scale=suite.time_scale,
            )
        files |= {f"settings/{setting.number}/{name}": content for name, content in own.items()}
        plans.append(plan)
        heading = f"settings/{setting.number}: {entry.title(setting)}"
        disclosed.append(f"{heading}\n{'=' * len(heading)}\n{disclosure(plan)}")
        seconds += entry.repeats * allowed_seconds(plan, suite.time_scale)

    chance, schedule = random.Random(suite.seed), []
    for round_ in range(1, suite.rounds + 1):
        due = [f"{round_}-{setting.number}" for _, setting in suite.settings(round_)]
        schedule += chance.sample(due, len(due))
    settings = [setting for _, setting in suite.settings()]
    striped = [setting.number for setting in settings if setting.is_striped]
    files |= {
        DESCRIPTION: suite.text().encode(),
        "DISCLOSURE.txt": "\n".join(disclosed).encode(),
        "run.sh": rendered("suite.sh", schedule=schedule, striped=striped),
    }
    per_node = max(setting.shape.ranks_per_node for setting in settings)
    ranks = per_node * max(setting.shape.nodes for setting in settings)
    return whole_kit(files, plans, seconds, suite=suite, ranks=ranks, ranks_per_node=per_node)


def suite_page(suite: Suite) -> Page:
    rows = [
        (str(one.number), entry.title(one), f"{one.shape.nodes:,}", f"{one.shape.ranks:,}")
        for entry, one in suite.settings()
    ]
    return Page(
        f"Suite {suite.name}",
        Toned(f"The kit has {counted(len(rows), 'setting')} in {counted(suite.rounds, 'round')}"),
        [Section("Settings", [Table(("", "Setting", "Nodes", "Ranks"), rows)])],
        suite.losses,
        {"digest": suite.digest, "suite": suite.model_dump(mode="json")},
    )
