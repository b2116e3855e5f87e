"""A study's finished instances as tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from iotwin.plan.resolver import OUTSIDE_PHASES
from iotwin.running.placement.layout import ALL_TARGETS
from iotwin.running.results.bandwidth import MOVED, bandwidths, join_runs, rate_of, uncovered
from iotwin.running.results.cache import CACHED_SHARE
from iotwin.running.results.doubts import IN_MEMORY, OVERSUBSCRIBED
from iotwin.running.studies.shift import find_shift
from iotwin.running.studies.store import Condition, Study, open_study
from iotwin.support.errors import InputError
from iotwin.support.overlaps import note_inputs
from iotwin.support.text import legible
from iotwin.support.units import size_literal

_TIME = pl.Datetime("us", "UTC")
_ROWS = pl.Schema(
    dict.fromkeys(("run", "instance", "rank", "visit", "reads", "writes"), pl.Int64())
    | dict.fromkeys(("bytes_read", "bytes_written", "sampled_pages", "cached_pages"), pl.Int64())
    | dict.fromkeys(("phase", "node", "target"), pl.String())
    | dict.fromkeys(("start", "end"), pl.Float64())
)
# By the flag of an instance's outcome.
_DOUBTS = {
    "oversubscribed": OVERSUBSCRIBED,
    "unsynced": "Some phases wrote without a sync, and may show the page cache's speed.",
    "in_memory": IN_MEMORY,
}
_OBSERVED = ("stripe_count", "stripe_size", "started", "cached_phases", *_DOUBTS)
_HEADER = pl.Schema(
    dict.fromkeys(("run", "instance", "round", "nodes", "ranks_per_node", "ranks"), pl.Int64())
    | dict.fromkeys(("stripe_count", "stripe_size", "target_count"), pl.Int64())
    | dict.fromkeys(("allocation", "setting", "workload", "stripes"), pl.String())
    | dict.fromkeys(_DOUBTS, pl.Boolean())
    | {"started": _TIME, "cached_phases": pl.List(pl.String)}
)
_MEASURES = (
    *("phase", "bytes", "bytes_read", "bytes_written", "seconds", "slowest_rank_seconds"),
    *("mean_rank_seconds", "bytes_per_second", "start", "cached", "left_out"),
)
_KEY = ("run", "instance")
# The part of run 3 that was resumed in another allocation is named 3.2.
RUN_NUMBER = pl.col("run").str.extract(r"^(\d+)").cast(int)


@dataclass(frozen=True)
class StudyTables:
    """`instances` has a row for each instance and phase, `ranks` one for each rank in those, and
    `pairs` is a pair table. The last two lack the runs that are left out."""

    study: Study
    # The columns of `instances` in which the settings differ.
    varied: list[str]
    instances: pl.DataFrame
    pairs: pl.DataFrame
    ranks: pl.DataFrame
    cautions: list[str]
    # Why, by run.
    left_out: dict[str, str]

    @property
    def bursts(self) -> pl.DataFrame:
        """The rows of `instances` that have a bandwidth and are not left out."""
        return self.instances.filter(~pl.col("left_out")).drop_nulls("bytes_per_second")


def read_tables(path: Path) -> StudyTables:
    study = open_study(path)
    headers, varied, expected = _headers(study)
    parts = [study.run(run).rows_path(instance) for run, instance in headers.select(_KEY).rows()]
    note_inputs(*parts)
    try:
        contents = [part.read_bytes() for part in parts]
        rows = pl.read_parquet(contents) if parts else pl.DataFrame(schema=_ROWS)
        rows = rows.select(_ROWS.names()).cast(_ROWS)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"is damaged: {str(error).splitlines()[0]}", place=path) from None

    ranks = (
        rows.filter(MOVED > 0)
        .sort("start")
        .with_columns(seconds=uncovered(*_KEY, "phase", "rank"))
        .group_by(*_KEY, "phase", "rank", "node")
        .agg(bytes=MOVED.sum(), seconds=pl.col("seconds").sum())
        .join(headers.select(*_KEY, "allocation", "setting"), on=_KEY)
        .sort(*_KEY, "phase", "rank")
    )
    left_out = _shifted(ranks, study.manifest.schedule.shift_limit)
    headers = headers.with_columns(left_out=pl.col("allocation").is_in(list(left_out)))
    kept = headers.filter(~pl.col("left_out"))
    instances = _instances(rows, headers)
    return StudyTables(
        study=study,
        varied=varied,
        instances=_named(instances).drop("started", "cached_phases", *_DOUBTS),
        pairs=_pairs(rows, kept, study.manifest.servers),
        ranks=_named(ranks.join(kept, on=_KEY, how="semi", maintain_order="left")),
        cautions=_lost_runs(study.runs()) + _cautions(headers, instances, expected, left_out),
        left_out=left_out,
    )


def _described(condition: Condition) -> dict[str, str]:
    """All that makes a setting. Where its targets start is only a matter of sampling."""
    shape = condition.shape
    reserved = (*_HEADER, *_MEASURES, "spread", "targets_asked", "stripe_size_asked")
    return {
        "workload": condition.workload,
        "nodes": str(shape.nodes),
        "ranks_per_node": str(shape.ranks_per_node),
        "stripes": "all" if shape.stripes == ALL_TARGETS else str(shape.stripes or "default"),
        "stripe_size_asked": str(size_literal(shape.stripe_size or 0) or "default"),
        "targets_asked": str(shape.target_count or "all"),
        "spread": shape.spread,
    } | {f"param_{k}" if k in reserved else k: value for k, value in condition.params.items()}


def _headers(study: Study) -> tuple[pl.DataFrame, list[str], int]:
    plans = {number: study.run(number).plan() for number in study.runs()}
    described = {number: list(map(_described, plan.conditions)) for number, plan in plans.items()}
    everything = [one for conditions in described.values() for one in conditions]
    names = list(dict.fromkeys(name for one in everything for name in one))
    varied = [name for name in names if len({one.get(name) for one in everything}) > 1]
    records: list[Mapping[str, object]] = []
    for number, plan in plans.items():
        run = study.run(number)
        outcomes = {n: run.outcome(n) for n in run.finished() if 0 < n <= len(plan.instances)}
        attempts = sorted({outcome.attempt for outcome in outcomes.values()})
        for position, outcome in outcomes.items():
            instance = plan.instances[position - 1]
            shape, text = (
                plan.conditions[instance.condition].shape,
                described[number][instance.condition],
            )
            label = " ".join(f"{name}={text[name]}" for name in varied if name in text)
            part = attempts.index(outcome.attempt) + 1
            own = {
                "run": number,
                "instance": position,
                "round": instance.round,
                "allocation": f"{number}.{part}" if part > 1 else str(number),
                "setting": label or text["workload"],
                "nodes": shape.nodes,
                "ranks_per_node": shape.ranks_per_node,
                "ranks": shape.ranks,
                "target_count": len(outcome.targets) or None,
            }
            records.append(text | own | {name: getattr(outcome, name) for name in _OBSERVED})
    schema = pl.Schema(dict.fromkeys(names, pl.String()) | dict(_HEADER))
    expected = sum(len(plan.instances) for plan in plans.values())
    return pl.DataFrame(legible(records), schema), varied, expected


def _named(frame: pl.DataFrame) -> pl.DataFrame:
    """A run is one allocation, so what was resumed in another counts as a run of its own."""
    others = pl.exclude(*_KEY, "allocation")
    return frame.select(
        pl.col("allocation").alias("run"), pl.col("instance").cast(pl.String), others
    )


def _moment(seconds: pl.Expr) -> pl.Expr:
    return pl.col("started") + pl.duration(microseconds=(seconds * 1e6).cast(pl.Int64))


def _instances(rows: pl.DataFrame, headers: pl.DataFrame) -> pl.DataFrame:
    by = (*_KEY, "phase")
    is_cached = pl.col("cached_pages").sum() > CACHED_SHARE * pl.col("sampled_pages").sum()
    return (
        headers.join(bandwidths(rows, by).drop("ranks"), on=_KEY)
        .filter((pl.col("phase") != OUTSIDE_PHASES) | (MOVED > 0) | (pl.len().over(_KEY) == 1))
        .join(rows.group_by(by).agg(cached=is_cached), on=by)
        .sort(*_KEY, "start")
        .with_columns(
            start=_moment(pl.col("start")),
            cached=pl.coalesce(pl.col("cached_phases").list.contains(pl.col("phase")), "cached"),
        )
        .select(*headers.drop("left_out").columns, *_MEASURES)
    )


def _pairs(rows: pl.DataFrame, headers: pl.DataFrame, servers: dict[str, str]) -> pl.DataFrame:
    """Of each visit of a phase that only writes, if the target of all its bytes is known."""
    burst = (*_KEY, "phase", "visit")
    is_pure = pl.col("target").is_not_null() & (pl.col("bytes_read") == 0)
    pairs = (
        rows.filter(MOVED > 0)
        .filter(is_pure.all().over(burst))
        .group_by(*burst, "node", "target")
        .agg(
            pl.col("start").min(),
            bytes=pl.col("bytes_written").sum(),
            ranks=pl.col("rank").n_unique(),
            seconds=pl.col("end").max() - pl.col("start").min(),
        )
        .join(headers.select(*_KEY, "allocation", "setting", "started", "unsynced"), on=_KEY)
        .sort(*burst, "node", "target")
    )
    setting, instance = pl.col("setting"), pl.col("instance").cast(pl.String)
    if pairs["phase"].n_unique() > 1:
        setting = pl.format("{} phase={}", setting, "phase")
    visited = pl.format("{}.{}", instance, "visit")
    return pairs.select(
        run="allocation",
        instance=pl.when(pl.col("visit").n_unique().over(*_KEY, "phase") > 1)
        .then(visited)
        .otherwise(instance),
        setting=setting,
        node="node",
        target="target",
        bytes="bytes",
        seconds="seconds",
        start=_moment(pl.col("start")),
        ranks="ranks",
        launch=instance,
        unsynced="unsynced",
        **({"server": pl.col("target").replace_strict(servers, default=None)} if servers else {}),
    )


def _shifted(ranks: pl.DataFrame, limit: float | None) -> dict[str, str]:
    """Judged by each instance's median rank: one target that turns slow is a finding to keep,
    whereas all of them turning slow spoils the comparison of settings."""
    typical = (
        ranks.group_by("allocation", "instance", "setting", "rank")
        .agg(rate=rate_of(pl.col("bytes").sum(), pl.col("seconds").sum()))
        .drop_nulls("rate")
        .group_by("allocation", "instance", "setting")
        # Of two ranks the faster, or one slow target would drag the median down.
        .agg(pl.col("rate").quantile(0.5, "higher"))
        .sort("allocation", "instance")
    )
    reasons = {}
    for (allocation,), run in typical.group_by("allocation", maintain_order=True):
        if limit and (shift := find_shift(run["rate"].to_numpy(), run["setting"].to_list(), limit)):
            reasons[str(allocation)] = (
                f"bandwidth {'rose' if shift.factor > 1 else 'fell'} to {shift.factor:.0%} "
                f"from instance {run['instance'][shift.at]} on"
            )
    return reasons


def _lost_runs(runs: list[int]) -> list[str]:
    lost = sorted(set(range(1, max(runs, default=0))) - set(runs))
    return [f"Run {number} is missing from the study's directory." for number in lost]


def _cautions(
    headers: pl.DataFrame, instances: pl.DataFrame, expected: int, left_out: dict[str, str]
) -> list[str]:
    cautions = [
        f"Run {run} is left out, since its conditions shifted: {reason}."
        for run, reason in left_out.items()
    ]
    if len(headers) < expected:
        cautions.append(f"Only {len(headers):,} of {expected:,} instances have finished.")
    cautions += [text for flag, text in _DOUBTS.items() if headers[flag].any()]
    if instances["cached"].any():
        cautions.append("Some reads came from the page cache, not from storage.")
    return cautions


def join_studies(
    studies: Sequence[StudyTables], of: Callable[[StudyTables], pl.DataFrame]
) -> pl.DataFrame:
    if len(studies) == 1:
        return of(studies[0])
    # Settings are named by what differs within a study, so two studies' never compare.
    return join_runs(
        [
            of(one).with_columns(setting=f"{n} {one.study.manifest.name}: " + pl.col("setting"))
            for n, one in enumerate(studies, start=1)
        ]
    )


def nothing_measured(study: Path, also: str = "") -> InputError:
    return InputError(
        f"has no finished measurement that {also}can be used",
        place=study,
        remedy="'iotwin study status' says how far it has come.",
    )
