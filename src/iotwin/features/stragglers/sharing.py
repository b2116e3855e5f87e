"""What sharing a file costs, apart from which targets the files happened to lie on."""

import numpy as np
import polars as pl

from iotwin.running.results.ratios import student_factor

LEAST_COMPARISONS = 3
# An underscore parts words too. The two groups are what surrounds the word.
_WORD = r"(?i)(\b|_)(?:{})(\b|_)"
_SHARED = _WORD.format("shared=(?:1|true|yes)|file_per_process=(?:0|false|no)|shared")
_INDEPENDENT = _WORD.format(
    "shared=(?:0|false|no)|file_per_process=(?:1|true|yes)|independent|separate|unshared|fpp"
)
# The closest match comes first. `on` stands for the set of targets that a burst wrote to.
_MATCHES = (["setting", "on", "run"], ["setting", "on"], ["setting", "run"], ["setting"])


def sharing_ratios(
    bursts: pl.DataFrame, scored: pl.DataFrame, targets: pl.DataFrame
) -> pl.DataFrame:
    """Independent over shared bandwidth, for settings whose names differ only in that word.

    A burst is paired with one on the same targets where there is one. Otherwise each is divided
    by the speed of its slowest target, and `doubt` is the error of that, as a logarithm. It is
    null where a speed is unknown. Ratios with one `witness` share whatever their targets add.
    """
    name = pl.col("setting")
    named = bursts.filter(name.str.contains(_INDEPENDENT) | name.str.contains(_SHARED))
    keys = ["run", "instance", *(() if "launch" in scored.columns else ["setting"])]
    rows = named.join(
        _slowest_targets(scored.join(named, on="run", how="semi"), targets, keys),
        on=keys,
        how="left",
        maintain_order="left",
    ).select(
        "run",
        "doubt",
        pl.col("on").fill_null(0),
        pl.col("bytes_per_second") / pl.col("speed").fill_null(1),
        row=pl.int_range(pl.len()),
        independent=name.str.contains(_INDEPENDENT),
        setting=name.str.replace_all(_INDEPENDENT, "${1}*${2}").str.replace_all(
            _SHARED, "${1}*${2}"
        ),
    )
    found = []
    for match in _MATCHES:
        turns = rows.with_columns(turn=pl.int_range(pl.len()).over(*match, "independent"))
        paired = turns.filter("independent").join(
            turns.filter(~pl.col("independent")),
            on=[*match, "turn"],
            suffix="_shared",
            coalesce=False,
        )
        is_alike = pl.col("on") == pl.col("on_shared")
        doubt = (pl.col("doubt") ** 2 + pl.col("doubt_shared") ** 2).sqrt()
        found.append(
            paired.select(
                "setting",
                ratio=pl.col("bytes_per_second") / pl.col("bytes_per_second_shared"),
                doubt=pl.when(is_alike).then(0.0).otherwise(doubt),
                witness=pl.when(is_alike)
                .then(pl.format("{}", "row"))
                .otherwise(pl.format("{} {}", "on", "on_shared")),
            )
        )
        rows = rows.filter(~pl.col("row").is_in([*paired["row"], *paired["row_shared"]]))
    ratios = pl.concat(found).sort("setting", "ratio")
    is_free = pl.col("doubt").is_not_null()
    return ratios.filter(is_free | (is_free.sum().over("setting") < LEAST_COMPARISONS))


def _slowest_targets(scored: pl.DataFrame, targets: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    doubt = (pl.col("speed_high") / pl.col("speed")).log() / 2
    speeds = targets.select(pl.when(doubt.is_not_null()).then("speed"), target="id", doubt=doubt)
    if "launch" in scored.columns:
        scored = scored.with_columns(instance="launch")
    return (
        scored.select(*keys, "target")
        .join(speeds, on="target")
        .group_by(keys)
        .agg(
            pl.col("speed", "doubt").sort_by("speed").first(),
            on=pl.col("target").unique().hash().sum(),
        )
    )


def sharing_summary(ratios: pl.DataFrame) -> pl.DataFrame:
    """`estimate` lies between `low` and `high` with 95% confidence. All three are null where the
    comparisons are too few, or all rest on the same few targets of unknown speed."""
    ratio = pl.col("ratio")
    summary = ratios.group_by("setting", maintain_order=True).agg(
        pairs=pl.len(),
        median=ratio.median(),
        lower_quartile=ratio.quantile(0.25, "linear"),
        upper_quartile=ratio.quantile(0.75, "linear"),
        share_above_1_2=(ratio >= 1.2).mean(),
    )
    intervals = [_interval(one) for one in ratios.partition_by("setting")]
    schema = dict.fromkeys(("low", "estimate", "high"), pl.Float64())
    return summary.hstack(pl.DataFrame(intervals, schema, orient="row"))


def _interval(ratios: pl.DataFrame) -> list[float | None]:
    """Around the trimmed mean of the logarithms, by Tukey and McLaughlin's error."""
    by_witness = ratios.group_by("witness").agg(
        pl.col("ratio").log().median(), pl.col("doubt").first(), pl.len()
    )
    is_known = not ratios["doubt"].has_nulls()
    logs = np.sort(ratios["ratio"].log() if is_known else by_witness["ratio"])
    if (count := len(logs)) < LEAST_COMPARISONS:
        return [None] * 3
    kept = logs[count // 5 : count - count // 5]
    squares = logs.clip(kept[0], kept[-1]).var() * count
    of_targets = ((by_witness["doubt"] * by_witness["len"] / count) ** 2).sum() if is_known else 0
    error = np.sqrt(squares / len(kept) / (len(kept) - 1) + of_targets)
    ratio, factor = float(np.exp(kept.mean())), student_factor(error, len(kept) - 1, 0.95)
    return [ratio / factor, ratio, ratio * factor]
