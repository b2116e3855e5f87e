"""Who made and who used each file and dataset, as a W3C PROV-JSON document."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import polars as pl

from iotwin.recording.readers.hdf5.summary import READS, SUCCEEDED, WRITES, Summary, is_operation


def lineage(summary: Summary) -> dict[str, Any]:
    """Processes are activities, users are agents, and a file is a collection of its datasets.
    PROV lets an entity be generated only once, so a later writer merely influences it."""
    trace = summary.trace
    document: dict[str, dict[str, Any]] = defaultdict(dict)
    document["prefix"] = {"iotwin": "urn:iotwin:"}

    def when(nanoseconds: int) -> str:
        return datetime.fromtimestamp((trace.epoch + nanoseconds) / 1e9, UTC).isoformat()

    def relate(relation: str, **ends: str) -> None:
        fields = {f"prov:{role}": end for role, end in ends.items()}
        document[relation][f"_:{relation}{len(document[relation]) + 1}"] = fields

    spans = summary.uses.group_by("process").agg(pl.col("first").min(), pl.col("last").max())
    activities = {}
    for number, first, last in spans.sort("first").iter_rows():
        process = trace.processes[number]
        activities[number] = f"iotwin:process/{quote(process.host)}/{process.pid}/{process.epoch}"
        document["activity"][activities[number]] = {
            "prov:label": process.command,
            "prov:startTime": when(first),
            "prov:endTime": when(last),
            "iotwin:host": process.host,
        } | ({} if process.rank is None else {"iotwin:rank": process.rank})
        agent = f"iotwin:user/{quote(process.user, safe='')}"
        document["agent"][agent] = {"prov:label": process.user}
        relate("wasAssociatedWith", activity=activities[number], agent=agent)

    def entity(number: int) -> str:
        found = trace.objects[number]
        file = f"iotwin:file/{quote(found.file, safe='')}"
        collection = {"$": "prov:Collection", "type": "prov:QUALIFIED_NAME"}
        document["entity"].setdefault(file, {"prov:label": found.file, "prov:type": collection})
        member = file if found.kind == "file" else file + quote(found.name)
        if member not in document["entity"]:
            document["entity"][member] = {"prov:label": found.name, "prov:type": "dataset"}
            relate("hadMember", collection=file, entity=member)
        return member

    role = (
        pl.when(is_operation("file_create", "dataset_create"))
        .then(pl.lit("made"))
        .when(WRITES)
        .then(pl.lit("wrote"))
        .when(READS | is_operation("file_open"))
        .then(pl.lit("used"))
    )
    acts = summary.uses.filter(SUCCEEDED).group_by("object", "process", role=role)
    makers: dict[int, int] = {}
    for number, process, act, first in (
        acts.agg(pl.col("first").min()).drop_nulls().sort("first").iter_rows()
    ):
        name, activity = entity(number), activities[process]
        if act == "used":
            relate("used", activity=activity, entity=name, time=when(first))
        elif act == "made" and number not in makers:
            makers[number] = process
            relate("wasGeneratedBy", entity=name, activity=activity, time=when(first))
        elif makers.get(number) != process:
            relate("wasInfluencedBy", influencee=name, influencer=activity)
    return dict(document)
