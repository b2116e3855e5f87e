import json
import shutil
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, workload

from iotwin.features.burst.command import burst
from iotwin.features.results.page import run_page
from iotwin.features.results.side_by_side import side_by_side_page
from iotwin.features.study.metadata_calls import planned_metadata_calls
from iotwin.page.html import render_html
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings
from iotwin.running.results.bandwidth import bandwidths
from iotwin.running.results.phases import latency_percentiles, summarise_phases
from iotwin.running.results.stored import FileSystem, read_results
from iotwin.running.results.timeline import activity, cumulative_bytes
from iotwin.running.storing import run_and_store
from iotwin.support.errors import InputError

STORED = FIXTURES / "results-v1"
SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), min_size=1, max_size=8)


def rows_of(spans):
    return pl.DataFrame(
        [
            {"rank": rank, "phase": "p", "start": float(start), "end": float(start + length)}
            | {"bytes_read": 0, "bytes_written": 100, "reads": 0, "writes": 1}
            for rank, (start, length) in enumerate(spans)
        ]
    )


@given(SPANS)
def test_a_phase_lasts_while_any_rank_is_in_it(spans):
    busy = {second for start, length in spans for second in range(start, start + length)}
    (phase,) = bandwidths(rows_of(spans), ["phase"]).to_dicts()
    assert phase["seconds"] == len(busy)
    assert phase["bytes_per_second"] == pytest.approx(100 * len(spans) / len(busy))


@given(SPANS)
def test_cumulative_bytes_follow_each_row(spans):
    for seconds, moved in cumulative_bytes(rows_of(spans), "bytes_written")[::29].iter_rows():
        expected = sum(100 * min(max((seconds - at) / length, 0), 1) for at, length in spans)
        assert moved == pytest.approx(expected, abs=1e-6)


def test_percentiles_weigh_their_buckets():
    histogram = {
        "phase": "p",
        "direction": "read",
        "seconds": [9.0, 1.0, 2.0],
        "calls": [5, 600, 395],
    }
    found = latency_percentiles(pl.DataFrame(histogram))
    assert found == {"p": {"read": {"median": 1, "p90": 2, "p99": 2, "p999": 9}}}


def test_format_1_still_opens():
    data = run_page(read_results(STORED)).data
    assert (data["ranks"], data["repeats"], data["complete"]) == (2, 3, True)
    assert [(phase["name"], phase["bytes"]) for phase in data["phases"]] == [("burst", 2 * 65536)]


def test_newer_or_damaged_results_are_refused_by_name(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "copy")
    (copy / "rows.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"rows\.parquet: is cut or damaged"):
        read_results(copy)
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(InputError, match="format 2 is newer"):
        read_results(copy)


def test_names_stay_text_in_a_page():
    results = read_results(STORED)
    name = "<script>$x^$</script>"
    page = render_html(
        run_page(replace(results, rows=results.rows.with_columns(phase=pl.lit(name))))
    )
    assert "<script" not in page and page.count("&lt;script&gt;$x^$") >= 2


@pytest.mark.parametrize(
    ("times", "words"), [((5.0, 5.1, 4.9), "beyond the noise"), ((0.5, 3, 1), "within the noise")]
)
def test_side_by_side_tells_a_gain_from_noise(times, words):
    def taking(seconds):
        results = read_results(STORED)
        pairs = zip(results.manifest.repeats, seconds, strict=True)
        repeats = [repeat.model_copy(update={"seconds": time}) for repeat, time in pairs]
        return replace(results, manifest=results.manifest.model_copy(update={"repeats": repeats}))

    page = side_by_side_page({"slow": taking(times), "fast": taking((1.0, 1.1, 0.9))})
    assert page.verdict.text.startswith("fast took") and words in page.verdict.text


def changed(**fields):
    results = read_results(STORED)
    return replace(results, manifest=results.manifest.model_copy(update=fields))


def test_runs_that_did_other_work_are_not_ranked():
    def examining(files):
        nothing = dict.fromkeys(("bytes_read", "bytes_written"), 0)
        return replace(real, rows=real.rows.with_columns(metadata_calls=files, **nothing))

    real = read_results(STORED)
    assert "cannot be" in side_by_side_page({"a": real, "b": changed(null=True)}).verdict.text
    page = side_by_side_page({"a": examining(10), "b": examining(1000)})
    assert "different work" in page.verdict.text
    hurried = side_by_side_page({"a": real, "b": changed(time_scale=0.123)})
    assert "--time-scale" in hurried.verdict.text


def test_charts_over_time_say_which_repeat_they_show():
    real = read_results(STORED)
    for page in (run_page(real), side_by_side_page({"a": real, "b": real})):
        assert "in the first repeat" in render_html(page)
    assert "first repeat" not in render_html(run_page(changed(repeats=real.manifest.repeats[:1])))


def test_a_twin_on_other_ranks_is_called_another_job():
    def doubted(ranks, fit):
        source = workload(f"ranks: {ranks}\nfit: {fit}\nsteps: [{{barrier: all}}]")
        return "another job" in " ".join(run_page(replace(real, workload=source)).cautions)

    real, fit = read_results(STORED), "[{quantity: gaps, basis: observed}]"
    assert doubted(2048, fit)
    assert not doubted(real.manifest.ranks, fit) and not doubted(2048, "[]")


def test_the_error_of_a_bandwidth_is_that_of_the_figure_shown():
    results = read_results(STORED)
    lasting = pl.col("repeat").replace_strict({0: 1.0, 1: 1.0, 2: 10.0})
    rows = results.rows.filter(phase="burst").with_columns(start=0.0, end=lasting)
    (phase,) = summarise_phases(replace(results, rows=rows))
    # The time is 4 ± 3.
    assert phase.bytes_per_second == pytest.approx(phase.bytes / 4)
    assert phase.bytes_per_second_standard_error == pytest.approx(phase.bytes_per_second * 3 / 4)


def test_one_root_in_memory_hides_no_caution_about_the_others():
    kinds = {"": "ext4", "fast": "tmpfs"}
    systems = {root: FileSystem(path="/", type=kind) for root, kind in kinds.items()}
    results = changed(file_systems=systems)
    unsynced = replace(results, rows=results.rows.with_columns(sync_seconds=0.0))
    cautions = " ".join(run_page(unsynced).data["cautions"])
    assert "tmpfs" in cautions and "Unsynced" in cautions


MIXED = """
ranks: 2
files: {f: {path: "f{i}"}}
steps:
- {open: "f[rank]", do: [{write: 100}]}
- for: {k: "rank + 2"}
  do:
  - {phase: look, meta: {stat: "f[rank]"}}
  - {phase: load, if: "k > 0", do: [{open: "f[rank]", mode: read, do: [{read: 100}]}]}
"""


def test_planned_metadata_calls_are_those_that_a_run_counts(tmp_path):
    results = run_and_store(workload(MIXED), Binding(), RunSettings({"": tmp_path}), None)
    counted = {p.name: p.metadata_calls for p in summarise_phases(results)}
    plan = lower(workload(MIXED))
    assert {name: planned_metadata_calls(plan, name) for name in counted} == counted
    assert counted == {"main": 2, "look": 5, "load": 3}


def test_burst_takes_only_the_bytes_written_from_a_run(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "copy")
    alone = burst(1, copy).data
    rows = pl.read_parquet(copy / "rows.parquet")
    rows = rows.with_columns(
        bytes_read="bytes_written", read_seconds=pl.col("end") - pl.col("start")
    )
    rows.write_parquet(copy / "rows.parquet")
    mixed = burst(1, copy).data
    assert mixed["bytes_per_second"] == pytest.approx(alone["bytes_per_second"])
    assert "also read" in str(mixed["cautions"]) and "also read" not in str(alone["cautions"])


def test_totals_say_that_they_are_of_one_repeat():
    stored = read_results(STORED)
    first = stored.manifest.repeats[0]

    def page_of(*sizes):
        totals = [
            {"posix": replace(first.totals["posix"], bytes_read=0, bytes_written=n)} for n in sizes
        ]
        repeats = [first.model_copy(update={"totals": one}) for one in totals]
        page = run_page(
            replace(stored, manifest=stored.manifest.model_copy(update={"repeats": repeats}))
        )
        [section] = [one for one in page.sections if one.title.startswith("Totals")]
        return page, section

    page, section = page_of(100, 300)
    assert "moved 200 B" in page.verdict.text and "per repeat, the mean of 2" in page.verdict.text
    assert section.title == "Totals of one repeat"
    assert section.blocks[-1].startswith("All 2 repeats together moved 400 B. They differ")
    assert page.data["totals"]["posix"]["bytes_written"] == 100
    assert "repeat" not in page_of(100)[0].verdict.text


def test_the_timeline_does_not_call_a_mixed_phase_a_write():
    rows = pl.DataFrame({"rank": [0, 1, 2], "bytes_read": [40, 1, 99]}).with_columns(
        bytes_written=100 - pl.col("bytes_read"),
        start=pl.col("rank") / 10,
        end=1.0,
        wait_seconds=0.0,
        phase=pl.lit("all"),
    )
    assert activity(rows, 3, 8).labels == ["read and write", "write", "read"]
