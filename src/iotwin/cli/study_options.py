"""Options that say where an experiment runs."""

from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli.options import storage_option

Directory = Annotated[Path | None, storage_option("The storage to run on.")]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="DIR", help="The study directory to make.")
]
Map = Annotated[
    Path | None,
    typer.Option("--map", metavar="FILE", help="A study's servers, routers and coordinates."),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target",
        metavar="TARGET",
        help="Spread files over these, in turn: a directory, a CephFS pool, or numbers of Lustre "
        "or BeeGFS targets such as 0-47. May be repeated.",
    ),
]
Submit = Annotated[bool, typer.Option("--slurm", help="Submit each run to Slurm as a job.")]
Account = Annotated[str | None, typer.Option(help="The Slurm account; implies --slurm.")]
Partition = Annotated[str | None, typer.Option(help="The Slurm partition; implies --slurm.")]
TimeLimit = Annotated[
    str | None,
    typer.Option("--time", metavar="LIMIT", help="Of each job, such as 30min; implies --slurm."),
]
