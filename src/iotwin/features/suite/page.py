"""What a suite will do, and which of its results are valid."""

from dataclasses import asdict
from statistics import harmonic_mean

from iotwin.features.suite.command import CheckedSuite
from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.page.words import with_error
from iotwin.running.results.phases import run_seconds
from iotwin.running.suites.results import SettingResults, SuiteResults
from iotwin.support.units import counted, format_bytes, format_rate, format_seconds


def plan_page(checked: CheckedSuite) -> Page:
    suite = checked.suite
    asked = suite.settings(skip_striping=checked.skip_striping)
    pairs = list(zip(asked, checked.design.conditions, strict=True))
    rows = [
        (
            entry.title(setting),
            f"{setting.shape.nodes:,} × {setting.shape.ranks_per_node:,}",
            f"{entry.repeats:,}",
            *map(format_bytes, (one.bytes_written, one.bytes_read, one.disk_bytes)),
            format_seconds(one.compute_seconds),
        )
        for (entry, setting), one in pairs
    ]
    totals = {
        name: sum(entry.repeats * getattr(one, name) for (entry, _), one in pairs)
        for name in ("bytes_written", "bytes_read", "compute_seconds")
    }
    runs = sum(entry.repeats for entry, _ in asked)
    cautions = suite.losses
    if skipped := len(suite.settings()) - len(asked):
        cautions.append(f"--skip-striping leaves out {counted(skipped, 'setting')}.")
    header = ("Setting", "Nodes × ranks", "Repeats", "Writes", "Reads", "Space", "Compute")
    return Page(
        f"Suite {suite.name}",
        Toned(
            f"{counted(runs, 'run')} will write {format_bytes(totals['bytes_written'])} and read "
            f"{format_bytes(totals['bytes_read'])}"
        ),
        [Section("Each run", [Table(header, rows)])],
        cautions,
        {"digest": suite.digest, "runs": runs, **totals, "suite": suite.model_dump(mode="json")},
    )


def status_page(results: SuiteResults) -> Page:
    settings = [(one.entry, setting) for one in results.entries for setting in one.settings]
    rows = [
        (
            entry.title(one.setting),
            f"{len(one.repeats):,} of {entry.repeats:,}",
            _time(one),
            _mean_rate(one, "write_bandwidth"),
            _mean_rate(one, "read_bandwidth"),
            Toned(one.verdict, "bad" if one.broken else "good"),
        )
        for entry, one in settings
    ]
    valid = sum(not one.broken for _, one in settings)
    verdict = f"{valid:,} of {counted(len(settings), 'result')} valid"
    if not results.is_whole:
        verdict = f"Incomplete, with {counted(results.missing, 'run')} to go; {verdict}"
    header = ("Setting", "Repeats", "Time", "Write", "Read", "Result")
    broken = [
        f"{entry.title(one.setting)}: {rule}" for entry, one in settings for rule in one.broken
    ]
    return Page(
        f"Suite {results.suite.name} on {results.label}",
        Toned(verdict, "caution" if broken else "good"),
        [Section("Results", [Table(header, rows)])]
        + [Section("Broken rules", broken)] * bool(broken),
        [],
        {
            "suite": results.suite.name,
            "digest": results.suite.digest,
            "label": results.label,
            "whole": results.is_whole,
            "missing": results.missing,
            "platform": results.platform and results.platform.model_dump(mode="json"),
            "results": [
                {
                    "entry": entry.name,
                    "setting": one.setting.values,
                    "result": one.verdict,
                    "broken": one.broken,
                    "repeats": list(map(asdict, one.repeats)),
                }
                for entry, one in settings
            ],
        },
    )


def _time(setting: SettingResults) -> str:
    mean, error = run_seconds([repeat.seconds for repeat in setting.repeats])
    return with_error(mean, error or None, format_seconds)


def _mean_rate(setting: SettingResults, name: str) -> str:
    """The mean bytes over the mean time, as `run` has it."""
    rates = [rate for repeat in setting.repeats if (rate := getattr(repeat, name))]
    return format_rate(harmonic_mean(rates) if rates else None)
