"""IOR's files as iterations, each with its setting."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from iotwin.features.tune.ior_results.name_pattern import NamePattern
from iotwin.features.tune.ior_results.options import IorSetting, setting_of
from iotwin.features.tune.ior_results.resaved import Row
from iotwin.features.tune.ior_results.scanner import SIGNS, IorTest, number, scan
from iotwin.support.errors import InputError
from iotwin.support.text import files_with, shows
from iotwin.support.units import counted, parse_size

MEBIBYTE = 2**20
_SAME_TIME = 0.05
_COUNTS = ("nodes", "ranks", "ranks_per_node", "stripe_count", "stripe_size")
_ALIASES = {
    "tasks": "ranks",
    "stripes": "stripe_count",
    "osts": "stripe_count",
    "ppn": "ranks_per_node",
}


@dataclass(frozen=True)
class Iteration:
    """`seconds` runs from the first open to the last close, as in IOR's own bandwidth."""

    source: str
    test: int
    operation: str
    counts: dict[str, int]
    options: dict[str, str]
    bytes: float
    seconds: float
    rank_seconds: tuple[float, ...] = ()
    # The mean bandwidth of IOR's summary of this test, in bytes per second.
    stated_mean: float | None = None
    directory: str = ""
    # In the whole test.
    data_errors: int = 0


@dataclass
class IorResults:
    iterations: list[Iteration] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def is_ior_output(path: Path) -> bool:
    return shows(path, SIGNS)


def read_ior_results(paths: Sequence[Path], from_name: str | None = None) -> IorResults:
    """Directories are searched, and what IOR did not write there is passed over."""
    pattern = NamePattern(from_name) if from_name else None
    results = IorResults()
    by_rank: list[Iteration] = []
    overruled: Counter[str] = Counter()
    for path in files_with(paths, SIGNS):
        output = scan(path)
        tested = [
            iteration
            for index, setting in _settings(output.tests).items()
            for iteration in _iterations(
                path, index, output.tests[index], setting, results.cautions
            )
        ]
        ranked = list(_rank_iterations(path, output.rank_rows, results.cautions))
        if errors := output.data_errors:
            found = f"IOR found incorrect data ({counted(errors, 'error')})"
            results.cautions.insert(0, f"{path}: {found}, so its figures cannot be trusted.")
        if damaged := output.damaged_lines:
            results.cautions.append(
                f"{path}:{damaged[0]}: this result is damaged or cut short, and is left out"
                + (f", like {len(damaged) - 1:,} more." if len(damaged) > 1 else ".")
            )
        if not tested and not ranked:
            results.cautions.append(f"{path}: holds no result; IOR may have failed.")
            continue
        named = pattern.values(path) if pattern else {}
        # CSV states no options, so only a pattern can say that two files hold the same test.
        origin = "" if pattern else path.name
        tested, ranked = ([_set_apart(one, origin) for one in part] for part in (tested, ranked))
        results.iterations += [_renamed(path, one, named, overruled) for one in tested]
        by_rank += [_renamed(path, one, named, overruled) for one in ranked]
    _join_ranks(results, by_rank)
    if not results.iterations:
        remedy = results.cautions[0] if len(results.cautions) > 1 else "Did the run finish?"
        raise InputError("holds no usable result of IOR", place=paths[0], remedy=remedy)
    if overruled:
        results.cautions.append(
            f"File names and IOR disagree on {' and '.join(overruled)}; the names are used."
        )
    results.cautions += _mixed_directories(results.iterations)
    return results


def _settings(tests: Sequence[IorTest]) -> dict[int, IorSetting]:
    """IOR does not print all that a script sets, so its tests that look alike are kept apart."""
    settings = {index: setting_of(test) for index, test in enumerate(tests) if test.results}
    alike: dict[str, set[str]] = defaultdict(set)
    for index, setting in settings.items():
        alike[repr(setting)].add(tests[index].name)
    return {
        index: replace(setting, options=setting.options | {"test": f"#{tests[index].name}"})
        if setting.is_scripted and len(alike[repr(setting)]) > 1
        else setting
        for index, setting in settings.items()
    }


def _mixed_directories(iterations: Sequence[Iteration]) -> list[str]:
    """A directory's striping is a setting that IOR cannot see."""
    used: dict[object, set[str]] = defaultdict(set)
    for one in iterations:
        if "stripe_count" not in one.counts:
            setting = frozenset(one.counts.items()), frozenset(one.options.items())
            used[setting, round(one.bytes)].add(one.directory or ".")
    mixed = sorted(max(used.values(), key=len, default=()))
    if len(mixed) < 2:
        return []
    return [
        f"Runs in different directories, such as {mixed[0]} and {mixed[1]}, count as repeats. "
        "If their striping or storage differs, tell them apart with --from-name."
    ]


def _set_apart(iteration: Iteration, origin: str) -> Iteration:
    name = f"{origin}#{iteration.test}" if iteration.test else origin
    if "api" in iteration.options or not name:
        return iteration
    return replace(iteration, options=iteration.options | {"test": name})


def _iterations(
    path: Path, index: int, test: IorTest, setting: IorSetting, cautions: list[str]
) -> Iterator[Iteration]:
    if test.options.get("dryRun", "0") != "0" or setting.options.get("api") == "dummy":
        cautions.append(f"{path}: test {index} was a dry run, and is left out.")
        return
    ranks = setting.counts.get("ranks", 0)
    planned = (setting.bytes_per_rank or 0) * ranks or _whole_segments(test.results, ranks)
    unusable = 0
    for result in test.results:
        speed, seconds = number(result.get("bw(MiB/s)")), number(result.get("total(s)"))
        volume = number(result["moved"]) or planned
        # Times are printed with few digits, so they give the volume only where the plan does not.
        if speed and seconds and abs(volume / MEBIBYTE / speed - seconds) > 0.01 * seconds + 1e-4:
            volume = speed * MEBIBYTE * seconds
        if not speed or not volume or "total(s)" not in result:
            unusable += 1
            continue
        stated = number(test.summary.get(result["access"], {}).get("Mean(MiB)"))
        yield Iteration(
            str(path),
            index,
            result["access"],
            setting.counts,
            setting.options,
            volume,
            volume / (speed * MEBIBYTE),
            stated_mean=stated and stated * MEBIBYTE,
            directory=setting.directory,
            data_errors=test.data_errors,
        )
    done = max(Counter(result["access"] for result in test.results).values())
    if test.is_unsynced:
        cautions.append(f"{path}: IOR warns that it did not sync, so test {index} is unsynced.")
    if unusable:
        lacking = counted(unusable, "result")
        cautions.append(f"{path}: test {index} has {lacking} without a bandwidth, left out here.")
    if test.has_only_means:
        cautions.append(
            f"{path}: IOR 2 printed only the mean of test {index}'s repetitions, so they count as "
            "one measurement. With -vv it prints each."
        )
    elif done < (number(test.options.get("repetitions")) or 0):
        cautions.append(f"{path}: test {index} ends after {done} of its repetitions.")


def _whole_segments(results: list[Row], ranks: int) -> float:
    """The volume of a test that does not state its segments, from its most exactly timed result."""
    longest = max(results, key=lambda result: number(result.get("total(s)")) or 0)
    speed, seconds, block = (
        number(longest.get(name)) or 0 for name in ("bw(MiB/s)", "total(s)", "block(KiB)")
    )
    segment = block * 1024 * ranks
    return round(speed * MEBIBYTE * seconds / segment) * segment if segment else 0


def _rank_iterations(path: Path, rows: list[Row], cautions: list[str]) -> Iterator[Iteration]:
    """IOR gives every rank the mean volume, so only the sum of the volumes means anything."""
    starts = [index for index, row in enumerate(rows) if row["rank"] == "0" or index == 0]
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
        own = rows[start:end]
        speed = number(rows[start]["throughput-withopenclose"])
        seconds = tuple(filter(None, (number(row["runtime-with-openclose"]) for row in own)))
        ranks = {(row["access"], row["rank"]) for row in own}
        is_whole = ranks == {(own[0]["access"], str(rank)) for rank in range(len(own))}
        if not (speed and is_whole and len(seconds) == len(own)):
            cautions.append(
                f"{path}: the iteration that begins at row {start + 1:,} lacks a rank or a time, "
                "and is left out. Its rows must stand together, with rank 0 first."
            )
        else:
            volume = speed * seconds[0] * len(seconds)
            counts = {"ranks": len(seconds)}
            yield Iteration(
                str(path), 0, rows[start]["access"], counts, {}, volume, max(seconds), seconds
            )


def _join_ranks(results: IorResults, by_rank: list[Iteration]) -> None:
    """A per-rank file and the summary of the same iteration are one measurement, not two."""
    iterations, summarised = results.iterations, len(results.iterations)
    for ranked in by_rank:
        gaps = [
            (abs(other.seconds / ranked.seconds - 1), index)
            for index, other in enumerate(iterations[:summarised])
            if not other.rank_seconds
            and (other.operation, other.counts.get("ranks"))
            == (ranked.operation, ranked.counts["ranks"])
            and abs(other.bytes / ranked.bytes - 1) < 0.01
        ]
        gap, index = min(gaps, default=(1, 0))
        stems = {
            Path(one.source).with_suffix("") for one in (ranked, *iterations[index : index + 1])
        }
        if not gaps or (gap > _SAME_TIME and len(stems) > 1):
            iterations.append(ranked)
            continue
        other = iterations[index] = replace(iterations[index], rank_seconds=ranked.rank_seconds)
        if gap > _SAME_TIME:
            results.cautions.append(
                f"{other.source}: IOR's time is {other.seconds:,.4g} s, but its slowest rank took "
                f"{ranked.seconds:,.4g} s. Ranks started apart, or the nodes' clocks differ."
            )


def _renamed(
    path: Path, iteration: Iteration, named: dict[str, str], overruled: Counter[str]
) -> Iteration:
    counts, options = dict(iteration.counts), dict(iteration.options)
    for given, value in named.items():
        name = _ALIASES.get(given, given)
        if name not in _COUNTS:
            # The volume that IOR moved is exact, and a name's unit is unknown.
            options |= {} if name == "size" else {name: value}
            continue
        try:
            count = parse_size(value)
        except InputError as error:
            raise InputError(f"{given} in its name: {error.cause}", place=path) from None
        if counts.get(name, count) != count:
            overruled[name] += 1
        counts[name] = count
    if "ranks_per_node" in counts and "ranks" in counts and "nodes" not in named:
        counts["nodes"] = -(-counts["ranks"] // max(counts["ranks_per_node"], 1))
    return replace(iteration, counts={k: v for k, v in counts.items() if v}, options=options)
