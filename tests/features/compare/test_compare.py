import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_logs import DEMO_LOG, MIB, made_log, merged, posix
from peers import SOURCES, log_of, watcher
from support import FIXTURES, iotwin, refusal_of, shared, workload
from twins import run

from iotwin.features.compare.command import compare, compare_page
from iotwin.features.compare.differences import compare_profiles
from iotwin.features.compare.planned import workload_profile
from iotwin.features.compare.recorded import recorded_profile
from iotwin.features.replicate.command import replicate
from iotwin.page.html import render_html
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.running.results.stored import read_results
from iotwin.support.errors import InputError
from iotwin.workload.totals import totals_json


def shared_writes(calls, api="posix", extra=""):
    return workload(f"""
ranks: 4
files: {{f: {{path: f, api: {api}}}}}
steps:
- open: f
  do:
  - write: {{sizes: [[1, "{calls}"]], start: rank*4000{extra}}}""")


EVEN, LOPSIDED = shared_writes(1000), shared_writes("4000 if rank == 0 else 0")


def profile_of(source):
    return workload_profile("twin", lower(source, sharing=True))


def differing(comparison):
    return {one.quantity for one in comparison.having("differs")}


def test_a_twin_in_which_one_rank_does_everything_fails():
    assert differing(compare(EVEN, LOPSIDED)) == {"bytes_per_rank"}
    log = recorded_profile("log", [made_log(4, [merged(1, [1000] * 4)])])
    assert compare_profiles(log, profile_of(EVEN)).outcome == "match"
    assert differing(compare_profiles(log, profile_of(LOPSIDED))) == {"bytes_per_rank"}


def test_merged_records_tell_even_from_lopsided_in_both_directions():
    uneven = recorded_profile("log", [made_log(4, [merged(1, [1100, 1000, 1000, 900])])])
    lopsided = recorded_profile("log", [made_log(4, [merged(1, [0, 4000, 0, 0])])])
    assert compare_profiles(uneven, profile_of(EVEN)).having("consistent")
    assert compare_profiles(lopsided, profile_of(LOPSIDED)).outcome == "match"
    for a, b in ((uneven, profile_of(LOPSIDED)), (lopsided, profile_of(EVEN)), (uneven, lopsided)):
        assert differing(compare_profiles(a, b)) == {"active_ranks", "busiest_rank_bytes"}


def test_merged_files_with_a_writer_each_are_not_one_writer_of_all():
    def written_by(writer):
        rows = [
            merged(n + 1, [1000 * (r == writer(n)) for r in range(8)], writer(n), writer(n) + 1)
            for n in range(8)
        ]
        return recorded_profile("log", [made_log(8, rows)])

    assert compare_profiles(written_by(lambda n: n), written_by(lambda n: 0)).outcome == "differs"


@settings(max_examples=150)
@given(st.integers(1, 7), st.data())
def test_the_bounds_from_merged_records_hold_the_truth(ranks, data):
    amount = st.sampled_from([0, 0, 1, 7, 1000, 10**9])
    loads = data.draw(
        st.lists(st.lists(amount, min_size=ranks, max_size=ranks), min_size=1, max_size=4)
    )
    rank = st.integers(0, ranks - 1)
    rows = [merged(n + 1, own, data.draw(rank), data.draw(rank)) for n, own in enumerate(loads)]
    rows.append(posix(9, 0, 1.0, 1, extra := data.draw(amount)))
    truth = np.sum(loads, axis=0, dtype=float) + extra * (np.arange(ranks) == 0)
    found = recorded_profile("log", [made_log(ranks, rows)]).views[0].layers["posix"].rank_bytes
    active = truth.sum() ** 2 / (truth @ truth) if truth.any() else 0
    for bounds, value in ((found.busiest, truth.max()), (found.active_ranks, active)):
        assert bounds.low * (1 - 1e-6) <= value <= bounds.high * (1 + 1e-6)


@pytest.mark.parametrize(
    ("api", "extra", "quantities"),
    [
        ("posix", ", seeks: 5", {"seeks"}),
        ("posix", ", syncs: 5", {"syncs"}),
        ("mpiio", ", collective: true", {"collective_writes", "independent_writes"}),
    ],
)
def test_each_kind_of_call_is_checked(api, extra, quantities):
    assert differing(compare(shared_writes(9, api), shared_writes(9, api, extra))) == quantities


def test_sharing_and_sizes_are_checked():
    def files(index, sizes):
        steps = f"[{{open: 'f[{index}]', do: [{{write: {{sizes: {sizes}, start: rank*9000}}}}]}}]"
        return workload(f"ranks: 4\nfiles: {{f: {{path: 'f{{i}}'}}}}\nsteps: {steps}")

    pairs = files("rank//2", [[500, 2]])
    assert differing(compare(pairs, files("min(rank, 1)", [[500, 2]]))) == {"ranks_per_file"}
    assert differing(compare(pairs, files("rank//2", [[50, 1], [950, 1]]))) == {"write_histogram"}


def test_tolerance_is_relative_to_the_first_side():
    more = shared_writes(1040)
    assert compare(EVEN, more, tolerance=0.039).outcome == "differs"
    within = compare(EVEN, more, tolerance=0.041)
    assert within.outcome == "match"
    assert all(one.error == pytest.approx(0.04) for one in within.having("within"))
    assert compare(EVEN, shared_writes(1000, "mpiio"), tolerance=1e6).outcome == "differs"
    for bad in (-1, float("nan")):
        with pytest.raises(InputError, match="--tolerance"):
            compare(EVEN, EVEN, tolerance=bad)


def test_files_of_the_mpi_library_count_only_if_both_sides_have_them():
    rows = [merged(1, [1000] * 4), posix(2, 0, 0.1, 8, 1)]
    noisy = recorded_profile("log", [made_log(4, rows, names={2: "/scratch/f1.locktest.0"})])
    comparison = compare_profiles(noisy, profile_of(EVEN))
    assert comparison.outcome == "match" and "left out" in comparison.notes[0]
    plain = recorded_profile("log", [made_log(4, rows)])
    assert compare_profiles(noisy, plain).notes == []
    assert "files" in differing(compare_profiles(plain, profile_of(EVEN)))


def test_hdf5_against_a_log_without_that_layer_is_undecided():
    arrays = workload("""
ranks: 4
files: {f: {path: f, api: hdf5}}
steps:
- open: f
  do:
  - define: {name: x, shape: [ranks]}
  - write: {name: x, start: [rank], count: [1]}""")
    log = recorded_profile("log", [made_log(4, [merged(1, [1000] * 4)])], from_hdf5=True)
    comparison = compare_profiles(log, profile_of(arrays))
    assert comparison.outcome == "undecided"
    assert all(one.a is None for one in comparison.differences if one.layer == "hdf5")


def test_doing_more_than_partial_hdf5_records_show_is_no_difference():
    def writing(count):
        return profile_of(
            workload(f"""
ranks: 1
files: {{f: {{path: f, api: hdf5}}}}
steps:
- open: f
  do: [define: {{name: x, shape: [9]}}, write: {{name: x, count: [{count}]}}]""")
        )

    partial = replace(writing(5), has_partial_hdf5=True)
    outcomes = [compare_profiles(partial, writing(count)).outcome for count in (4, 5, 6)]
    assert outcomes == ["differs", "match", "undecided"]
    assert compare_profiles(writing(6), partial).outcome == "undecided"
    assert compare_profiles(writing(5), writing(6)).outcome == "differs"


def test_results_match_their_workload_and_incomplete_ones_are_refused():
    results = read_results(FIXTURES / "results-v1")
    comparison = compare(FIXTURES / "results-v1", results)
    assert comparison.outcome == "match" and not comparison.having("unknown")
    assert comparison.a.io_seconds > 0
    failed = replace(results, manifest=results.manifest.model_copy(update={"failure": "disk full"}))
    with pytest.raises(InputError, match="disk full"):
        compare(failed, results)


def test_a_trace_matches_its_twin_and_knows_no_other_layer():
    trace = FIXTURES / "trace-v1"
    comparison = compare(trace, replicate([trace]).workload)
    assert comparison.outcome == "match"
    assert {one.layer for one in comparison.differences} == {"job", "hdf5"}
    assert compare(trace, EVEN).outcome == "differs"


def test_logs_are_counted_as_the_reference_counts_them():
    for line in shared("darshan/totals.jsonl").read_text().splitlines():
        entry = json.loads(line)
        layers = (
            recorded_profile("log", [read_recording(shared("darshan") / entry["log"])])
            .views[0]
            .layers
        )
        for layer, expected in entry["totals"].items():
            found = dict(layers[layer].counts) | vars(layers[layer])
            assert {name: found[name] for name in expected} == expected, entry["log"]


def test_two_logs_are_explained():
    logs = sorted(shared("darshan/hdf5_collective").glob("*.darshan"))
    comparison, page = compare_page(logs[2], logs[0])
    assert comparison.outcome == "differs" and page.data["change"]["cause"] == "independent_io"
    assert "fell from 462 s to 30.8 s" in render_html(page)
    assert compare_page(logs[0], logs[1])[1].data["change"]["cause"] is None


def test_the_command_gives_its_verdict_as_a_status(tmp_path):
    twin = replicate([DEMO_LOG])
    assert compare(DEMO_LOG, twin.workload).outcome == "match"
    assert totals_json(twin.plan.totals)["mpiio"]["bytes_written"] > MIB
    page = tmp_path / "page.html"
    done = iotwin("compare", DEMO_LOG, "ior", "--tolerance", "5%", "--json", "-o", page, status=1)
    data = json.loads(done.stdout)
    assert (data["outcome"], data["tolerance"]) == ("differs", 0.05)
    assert "<svg" in page.read_text()
    assert "5%" in refusal_of("compare", DEMO_LOG, DEMO_LOG, "--tolerance", "x")
    assert "500%" in refusal_of("compare", DEMO_LOG, DEMO_LOG, "--tolerance", "5")


@pytest.mark.slow
@pytest.mark.parametrize("api", ["posix", "stdio", "mpiio"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_run_matches_what_darshan_saw_of_its_workload(tmp_path, api, source):
    def logged(name, job):
        (folder := tmp_path / name).mkdir()
        return log_of(
            source, f"{name}-{api}", folder, lambda log: run(job, folder, wrap=watcher(source, log))
        )

    padded = shared_writes("10 + rank", api, ", collective: true" * (api == "mpiio"))
    even = logged("even", padded)
    assert compare(even, run(padded, tmp_path)).outcome == "match"
    skewed = logged("skewed", shared_writes("46 if rank == 0 else 0", api))
    assert "active_ranks" in differing(compare(even, skewed))


def test_a_variance_leaves_no_dust_in_the_errors():
    (log,) = shared("darshan/ior_pnetcdf_hdf5").glob("*HDF5*.darshan")
    page = render_html(compare_page(log, replicate([log]).workload)[1])
    assert "consistent" in page and not re.search(r">[-+]?(\d[.\d]*e-\d+%|-0%)", page)


def test_a_twin_of_bytes_is_not_asked_for_the_hdf5_calls_of_its_log():
    log = shared("darshan/pydarshan/ior_hdf5_example.darshan")
    assert "hdf5" in read_recording(log).layers
    comparison = compare(log, replicate([log]).workload)
    assert comparison.outcome == "match"
    assert "hdf5" not in {difference.layer for difference in comparison.differences}
