import json
from dataclasses import replace

import polars as pl
import pytest
from matplotlib.figure import Figure
from workflow_support import run

from iotwin.features.workflow.page import workflow_report
from iotwin.page.blocks import Chart
from iotwin.workload.validation import make_workload

GRAPH = {
    "data": "id size tier\nbig 1000\nsmall 1000 ssd\nfinal 1000",
    "tasks": "id stage rank reads writes\n"
    "a make 0 - big\nb make 1 - small\nc join 1 big,small final",
}
# Task, rank, phase, start, end, data item. b would be done at 3 s, but c waits for a until 7 s.
SPANS = [
    (0, 0, "compute", 0, 1, None),
    (0, 0, "write", 1, 7, 0),
    (1, 1, "compute", 0, 1, None),
    (1, 1, "write", 1, 3, 1),
    (2, 1, "wait", 3, 7, None),
    (2, 1, "read", 7, 8, 0),
    (2, 1, "read", 8, 8.5, 1),
    (2, 1, "compute", 8.5, 9, None),
    (2, 1, "write", 9, 10, 2),
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    workload = make_workload({"iotwin": 1, "ranks": 2, "graph": GRAPH})
    return run(workload, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def report(results):
    """Of three repeats with known times: twice as long, as listed, and half as long."""
    blank = dict.fromkeys(results.rows.columns, 0)
    rows = [
        blank
        | {"repeat": repeat, "instance": task, "rank": rank, "phase": phase, "file_index": datum}
        | {"start": start * pace, "end": end * pace, "family": None if datum is None else "data"}
        | {f"{phase}_seconds": (end - start) * pace, "host": "h"}
        | {
            "read": {"bytes_read": 1000, "reads": 1},
            "write": {"bytes_written": 1000, "writes": 1},
        }.get(phase, {})
        for repeat, pace in enumerate((2.0, 1.0, 0.5))
        for task, rank, phase, start, end, datum in SPANS
    ]
    known = replace(results, rows=pl.DataFrame(rows, schema=results.rows.schema))
    return workflow_report(known)[1]["workflow"]


def test_the_critical_path_follows_the_late_input(report):
    path = report["critical_path"]
    assert (report["repeat"], path["seconds"]) == (1, 10)
    assert [(s["task"], s["waited_for"]) for s in path["tasks"]] == [("a", None), ("c", "big")]
    assert {row["task"]: row["wait_seconds"] for row in report["timeline"]}["c"] == 4


def test_a_saving_ends_where_another_path_becomes_critical(report):
    # Without big's 7 s, c still has to wait for b: 4 s are saved before it, and 1 s in it.
    savings = [(row["data"], row["seconds_saved"]) for row in report["faster_tier"]]
    assert savings == [("big", 5), ("final", 1), ("small", 0.5)]


def test_stages_have_means_and_standard_errors_over_repeats(report):
    make = report["stages"][0]
    rates = pl.Series([2000 / 12, 2000 / 6, 2000 / 3])
    assert (make["stage"], make["direction"], make["tasks"]) == ("make", "write", 2)
    assert make["bytes_per_second"] == pytest.approx(rates.mean())
    assert make["bytes_per_second_standard_error"] == pytest.approx(rates.std() / 3**0.5)
    assert make["task_seconds"] == pytest.approx((8 + 4 + 2) / 3)


def drawn(results):
    sections, data = workflow_report(results)
    charts = [block for section in sections for block in section.blocks if isinstance(block, Chart)]
    for chart in charts:
        chart.draw(figure := Figure(layout="constrained"))
        assert figure.axes[0].collections
    return len(charts), json.loads(json.dumps(data, allow_nan=False))["workflow"]


def test_a_real_run_gives_both_pictures_and_clean_json(results):
    charts, data = drawn(results)
    assert charts == 2 and data["critical_path"]["tasks"][-1]["task"] == "c"
    assert data["critical_path"]["seconds"] <= data["seconds"]


@pytest.mark.parametrize("width", [100, 400])
def test_large_graphs_and_graphs_without_data_are_drawn_too(tmp_path, width):
    graph = {"tasks": f"id ranks after\nwide {width}\nlast - wide"}
    charts, data = drawn(run(make_workload({"iotwin": 1, "ranks": 2, "graph": graph}), tmp_path))
    assert (charts, data["tasks"], data["stages"]) == (2, width + 1, [])


def test_other_workloads_get_nothing(results):
    plain = results.workload.model_copy(update={"graph": None})
    assert workflow_report(replace(results, workload=plain)) == ([], {})
