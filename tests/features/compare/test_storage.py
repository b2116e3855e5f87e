import json
from dataclasses import replace

import numpy as np
import pytest
from made_logs import DEMO_LOG, MIB, made_log, posix
from support import FIXTURES, iotwin, shared, workload

from iotwin import compare as public_compare
from iotwin.features.compare.command import compare, compare_page
from iotwin.features.compare.differences import compare_profiles
from iotwin.features.compare.page import comparison_page
from iotwin.features.compare.planned import workload_profile
from iotwin.features.compare.recorded import recorded_profile
from iotwin.features.compare.timelines import _pixels
from iotwin.features.replicate.command import replicate
from iotwin.page.blocks import Table, text_of
from iotwin.page.html import render_html
from iotwin.plan.plan import lower
from iotwin.recording.readers.darshan import read_log
from iotwin.recording.readers.darshan.recording import recording_of


def with_writes_beneath(writes):
    """The demo's log, in which MPI-IO made this many POSIX writes in each file."""
    log = read_log(DEMO_LOG)
    records = replace(log.posix, words=log.posix.words.copy())
    is_beneath = np.isin(records.ids, log.mpiio.ids) & (records["WRITES"] > 0)
    records["WRITES"][is_beneath] = writes
    return recorded_profile("log", [recording_of(replace(log, posix=records))])


def written(calls, size=MIB, partial=(), **counters):
    row = posix(1, 0, 1.0, size, calls, **counters)
    return recorded_profile("log", [made_log(1, [row], partial=partial)])


def writing(calls, api="posix", then=""):
    return workload(f"""
ranks: 1
files: {{f: {{path: f, api: {api}}}}}
steps:
- {{open: f, do: [write: {{sizes: [[1MiB, {calls}]]}}]}}
{then}""")


def planned(source):
    return workload_profile("twin", lower(source, sharing=True))


def differing(comparison):
    return {count.quantity for count in comparison.storage.differing}


def test_other_calls_beneath_equal_mpiio_calls_differ():
    comparison = compare_profiles(with_writes_beneath(40_000), with_writes_beneath(2))
    page = comparison_page(comparison)
    assert (page.data["outcome"], page.data["storage"]) == ("match", "differs")
    assert "match" not in page.verdict.text and "storage sees other I/O" in page.verdict.text
    assert page.verdict.tone == "bad" and "writes" in differing(comparison)
    same = compare_profiles(with_writes_beneath(40_000), with_writes_beneath(41_000))
    assert same.storage.judgement == "same"


def test_a_workload_that_drives_mpiio_leaves_storage_unknown():
    _, page = compare_page(DEMO_LOG, replicate([DEMO_LOG]).workload)
    assert (page.data["outcome"], page.data["storage"]) == ("match", "unknown")
    assert "beneath MPI-IO is unknown" in page.verdict.text and page.verdict.tone == "caution"
    trace = FIXTURES / "trace-v1"
    assert public_compare(trace, trace)["storage"] == "unknown"


def test_other_bytes_differ_at_any_layer_but_another_interface_may_not():
    assert compare(writing(8, "mpiio"), writing(16, "mpiio")).storage.judgement == "differs"
    assert compare(writing(8, "mpiio"), writing(8)).storage.judgement == "unknown"


@pytest.mark.parametrize(
    ("calls", "other", "judgement"),
    [(12, 24, "same"), (15, 28, "differs"), (1000, 1050, "same"), (1000, 1051, "differs")],
)
def test_the_same_is_within_5_percent_or_12_requests(calls, other, judgement):
    a, b = (written(n, 2**26 // n, CONSEC_WRITES=n - 1) for n in (calls, other))
    assert compare_profiles(a, b).storage.judgement == judgement
    assert compare_profiles(a, b, tolerance=1).storage.judgement == "same"


def test_calls_on_names_are_compared_where_both_sides_know_them():
    stats = "- {for: {n: 20}, do: [meta: {stat: f}]}"
    assert differing(compare(writing(4), writing(4, then=stats))) == {"stats"}
    twin = planned(writing(4, then=stats))
    assert compare_profiles(written(4), twin).storage.judgement == "same"
    assert differing(compare_profiles(written(4, STATS=1), twin)) == {"stats"}
    assert differing(compare_profiles(written(4, RENAME_SOURCES=20), twin)) == {"renames"}


def test_jumps_are_compared_between_logs():
    assert differing(compare_profiles(written(99), written(99, CONSEC_WRITES=0))) == {"jumps"}


def test_a_partial_log_is_never_the_same_and_differs_only_by_having_more():
    partial = written(50, partial=("POSIX",))
    found = [compare_profiles(partial, written(n)).storage.judgement for n in (10, 50, 99)]
    assert found == ["differs", "unknown", "unknown"]


def test_stdio_hides_its_requests_unless_one_program_made_both_logs():
    log = shared("darshan/partial_data_stdio/partial_data_stdio.darshan")
    whole = replace(read_log(log), partial=())
    other = replace(whole, job=replace(whole.job, command="other"))
    a, b = (recorded_profile("log", [recording_of(one)]) for one in (whole, other))
    assert compare_profiles(a, a).storage.judgement == "same"
    assert compare_profiles(a, b).storage.hidden == ["stdio"]


def test_only_the_option_makes_storage_fail(tmp_path):
    plain = "iotwin: 1\nranks: 1\nfiles: {f: {path: f}}\nsteps:\n- {open: f, do: []}\n"
    a, b = tmp_path / "a.yaml", tmp_path / "b.yaml"
    a.write_text(plain)
    b.write_text(plain + "- {for: {n: 20}, do: [meta: {stat: f}]}\n")
    assert json.loads(iotwin("compare", a, b, "--json").stdout)["storage"] == "differs"
    iotwin("compare", a, b, "--storage", status=1)
    iotwin("compare", a, a, "--storage")


@pytest.mark.parametrize(("elements", "outcome"), [(2**17, "match"), (2**18, "differs")])
def test_a_log_is_compared_with_pnetcdf_by_its_mpiio_bytes(elements, outcome):
    (log,) = shared("darshan/ior_pnetcdf_hdf5").glob("*PNETCDF*.darshan")
    slab = f"{{name: x, start: [rank * {elements}], count: [{elements}]}}"
    arrays = workload(f"""
ranks: 4
files: {{f: {{path: f, api: pnetcdf}}}}
steps:
- {{open: f, do: [define: {{name: x, shape: [ranks * {elements}]}}, write: {slab}]}}
- {{open: f, mode: read, do: [read: {slab}]}}""")
    comparison = compare(log, arrays)
    assert (comparison.outcome, comparison.storage.judgement) == (outcome, "unknown")
    assert "mpiio" not in {one.layer for one in comparison.differences}


def test_the_page_leads_with_lacks_and_with_what_differs():
    lacking = writing(8, then="lacks: [{kind: threads, sentence: It had some., requests: 7}]")
    page = comparison_page(compare(writing(4), lacking))
    assert page.sections[0].blocks[0].pairs == [("threads", "It had some. At stake: 7 requests.")]
    assert page.data["lacks"][0]["requests"] == 7
    tables = [b for section in page.sections for b in section.blocks if isinstance(b, Table)]
    for table in tables:
        differs = [text_of(row[-1]) == "differs" for row in table.rows]
        assert differs == sorted(differs, reverse=True) and differs[0] and not differs[-1]
    assert len(tables) == 2


def test_timelines_share_their_axis():
    times = {"F_WRITE_START_TIMESTAMP": 2.0, "F_WRITE_END_TIMESTAMP": 3.0}
    log = recorded_profile("log", [made_log(2, [posix(1, 1, 1.0, **times)], run_time=4)])
    bands, bins = np.nonzero(_pixels(log, 8.0).min(axis=2) < 1)
    assert (set(bands), bins.min(), bins.max()) == ({1}, 150, 224)
    html = render_html(compare_page(DEMO_LOG, FIXTURES / "results-v1")[1])
    assert html.count("<image") == 2
