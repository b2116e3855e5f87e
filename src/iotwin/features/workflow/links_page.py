"""The graph that `replicate --workflow` found, in the real job ids and paths."""

from dataclasses import asdict
from os.path import commonpath, dirname
from typing import Any

from iotwin.features.workflow.inference.joining import JoinedJobs
from iotwin.page.blocks import Block, Facts, Section, Table


def links_section(joined: JoinedJobs) -> tuple[Section, dict[str, Any]]:
    """A section, and keys for the JSON. Files that were passed on come first."""
    links = sorted(joined.links, key=lambda link: not link.readers)
    folders = [dirname(link.path) for link in links]
    common = commonpath(folders) if folders and all(f.startswith("/") for f in folders) else ""
    rows = [
        (
            ", ".join(link.writers),
            link.path.removeprefix(f"{common}/") if common else link.path,
            ", ".join(link.readers) or "-",
            link.alias or "-",
        )
        for link in links
    ]
    facts = [("Jobs", ", ".join(f"{label} is {alias}" for label, alias in joined.aliases))]
    blocks: list[Block] = [Facts(facts + [("Files below", common)] * bool(common))]
    if rows:
        blocks.append(Table(("Written by", "File", "Read by", "In the twin"), rows))
    if not any(link.readers for link in links):
        blocks.append("No job read a file that another wrote, so none waits for another.")
    data = {
        "jobs": [{"job": label, "alias": alias} for label, alias in joined.aliases],
        "files": list(map(asdict, links)),
    }
    return Section("Workflow (these names are not in the twin)", blocks), {"workflow": data}
