"""The benchmark's own arithmetic, and what it takes for the measured launch."""

import pytest
from bed.fixtures import current_bed
from bed.priced import PRICE_LISTS, Counts, priced_storage
from programs.tables import agree, judge, print_summary
from programs.trials import Trial

READER = """
iotwin: 1
ranks: 2
files: {input: {path: "input{i}", api: posix, origin: prepared}}
steps:
- open: input[rank]
  do:
  - read: {bytes: 5000, transfer: 1000}
"""


@pytest.mark.parametrize(
    ("quantity", "program", "lowest", "highest"),
    [("data", 1000, 950, 1050), ("metadata", 20, 8, 32), ("bytes", 20, 19, 21)],
)
def test_the_tolerance(quantity, program, lowest, highest):
    passing = [twin for twin in range(2000) if agree(quantity, program, twin)]
    assert (passing[0], passing[-1]) == (lowest, highest)


def launches(*seconds, **counts):
    return [
        {"seconds": one, "covered": one - 2, "counts": Counts(**counts)._asdict()}
        for one in seconds
    ]


def test_errors_come_from_medians_and_the_guess_from_free_storage():
    program = launches(4, 50, 3, renames=100, bytes_written=7000)
    twin = launches(5, 0, 6, renames=50, bytes_written=7000)
    row = judge(program, twin, launches(1, bytes_read=500, bytes_written=1500), 1000)
    assert (row["error"], row["naive_error"], row["differing"]) == (0.25, -0.25, ["metadata"])
    assert row["covered_error"] == 0.5


def test_the_summary_has_both_errors_of_a_log_and_the_lacks_of_what_is_far_off(capsys):
    def row(kind, program, seconds, *lacks):
        verdict = judge(launches(4), launches(seconds), launches(4), 0, from_log=kind != "record")
        named = {"kind": kind, "program": program, "storage": "narrow"}
        return named | verdict | {"lacks": [{"kind": lack} for lack in lacks]}

    rows = [row("dxt", "near", 4, "flags"), row("dxt", "far", 3, "start"), row("record", "mute", 6)]
    print_summary(rows, timed=True)
    said = capsys.readouterr().out
    assert "whole launch, off by 12.5%" in said and "log covers, off by 25.0%" in said
    assert said.count("log covers") == 1
    assert [line.split()[-1] for line in said.splitlines() if "lacks" in line] == [
        "start",
        "NOTHING",
    ]


@pytest.mark.cluster
def test_a_twins_preparation_and_clean_up_are_not_counted(tmp_path):
    current_bed()
    trial = Trial("pipeline", 1, tmp_path)
    trial.twin("record").write_text(READER)
    with priced_storage(PRICE_LISTS["free"]) as storage:
        counts = trial.run_twin("record", storage).counts
        assert storage.counts().bytes_written >= 10_000
    assert counts._replace(lookups=0) == Counts(opens=2, reads=10, bytes_read=10_000)
    # Both files and their directory, although the preparation had just used those names.
    assert counts.lookups >= 3
