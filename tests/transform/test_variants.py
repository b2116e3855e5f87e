"""What variants do, seen in Plans, in the engine's own list of calls, and on disk."""

import gc
import tracemalloc
from itertools import pairwise

import h5py
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import EXAMPLES, iotwin_json, refusal_of, workload

from iotwin.plan.plan import lower
from iotwin.running.engine import describe_engine, list_operations
from iotwin.running.execution import RunSettings, execute
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.transform.layout import parse_layout
from iotwin.transform.variant import Change, transform
from iotwin.workload.file import format_workload, parse_workload
from iotwin.workload.totals import moved_bytes

STRIDED = """
ranks: 4
files: {f: {path: shared}}
steps:
- open: f
  do: [write: {sizes: [[4k, 40]], start: rank*8k, block: 8k, stride: ranks*8k}]
- barrier: all
- open: f
  do: [read: {sizes: [[4k, 40]], start: (rank+1)%ranks*8k, block: 8k, stride: ranks*8k}]
"""
PRIVATE = """
ranks: 4
files: {f: {path: "own{i}"}}
steps:
- for: {t: 2}
  open: f[t*ranks + rank]
  do: [write: 100, {for: {k: 3}, write: {bytes: 10000 + 1000*rank, transfer: 4000}}]
- barrier: all
- {open: "f[(rank + 1) % ranks]", do: [read: all]}
"""
# As a twin is: bound to its ranks by tables and numbers, with a rank that is unlike the others.
BOUND = """
ranks: 6
teams: {root: {from: 5, count: 1}}
tables: {calls: [3, 3, 3, 4, 4, 4]}
files:
  input: {path: input, origin: prepared}
  out: {path: out, api: mpiio}
  own: {path: "own{i}"}
  log: {path: log, api: stdio}
steps:
- {open: input, do: [read: {bytes: 64k, start: rank*64k}]}
- open: out
  do: [write: {sizes: [[1k, 8]], start: rank*1k, stride: 6k, collective: true}]
- {open: "own[rank]", do: [write: {sizes: [[2k, "calls[rank]"]]}]}
- {by: root, open: log, do: [write: 1MiB]}
"""
ARRAYS = """
ranks: 4
files: {f: {path: mesh.h5, api: hdf5}}
steps:
- open: f
  do:
  - define: {name: rho, shape: [ranks*8, 50], chunks: [8, 50]}
  - write: {name: rho, start: [rank*8, 0], count: [8, 50], collective: true}
  - define: {name: ids, type: i32, shape: [ranks*200]}
  - write: {name: ids, start: [rank], stride: [ranks], count: [200]}
"""
OWN_ARRAYS = """
ranks: 4
teams: {solo: {size: 1}}
files: {f: {path: "part{i}.h5", api: hdf5}}
steps:
- by: solo
  open: f[rank]
  do: [define: {name: x, shape: [100]}, write: {name: x, count: [100]}]
"""
needs_hdf5 = pytest.mark.skipif(not describe_engine()["hdf5"], reason="the engine has no HDF5")


def variant(text, **change):
    return transform(workload(text), Change(**change))


def extents(plan, operation="write"):
    """Of every rank's calls, by path."""
    found = {}
    for rank in range(plan.ranks):
        for call in list_operations(plan, rank):
            if call["operation"] == operation:
                found.setdefault(call["path"], []).append((call["offset"], call["bytes"]))
    return found


def is_tiled(calls):
    """Neither holes nor overlap."""
    ends = [0, *(offset + size for offset, size in sorted(calls))]
    return [offset for offset, _ in sorted(calls)] == ends[:-1]


def run(plan, directory):
    settings = RunSettings({"": directory}, time_scale=0, keep=True, verify=True)
    execution = execute(plan, settings, directory)
    assert execution.failure is None, str(execution.failure)
    assert moved_bytes(execution.measurement.totals) == moved_bytes(plan.totals)
    return sorted(path for path in execution.scratch.roots[""].rglob("[!.]*") if path.is_file())


@pytest.mark.parametrize("scaling, factor", [("weak", 2), ("strong", 1)])
def test_scaling_keeps_transfers_and_fills_the_file(scaling, factor):
    made = variant(STRIDED, ranks=8, scaling=scaling)
    assert moved_bytes(made.plan.totals) == factor * moved_bytes(made.original.totals)
    (calls,) = extents(made.plan).values()
    assert is_tiled(calls) and {size for _, size in calls} == {4096}


def test_weak_scaling_grows_an_amount_that_the_ranks_divide():
    text = "ranks: 2\nfiles: {f: {path: f}}\nsteps: [{open: f, do: [write: {bytes: 1m//ranks, start: rank*(1m//ranks)}]}]"  # noqa: E501
    assert variant(text, ranks=8).plan.bytes_by_rank["posix"].tolist() == [2**19] * 8


@needs_hdf5
@pytest.mark.parametrize("ranks", [2, 6])
def test_weak_scaling_keeps_the_load_of_small_hdf5_files(ranks):
    mesh, binding = load_workload("mesh", params={"files": 0, "size": "2MB", "plots": 0})
    made = transform(mesh, Change(ranks=ranks), binding)
    wanted = moved_bytes(made.original.totals) * ranks / 4
    assert moved_bytes(made.plan.totals) == pytest.approx(wanted, rel=0.01)


def test_losses_are_measured_against_the_original():
    text = """
ranks: 2
files: {f: {path: f}}
steps: [{open: f, do: [write: {sizes: [[512k//ranks, 1]], start: rank*(512k//ranks)}]}]
"""
    weak, strong = (variant(text, ranks=8, scaling=kind) for kind in ("weak", "strong"))
    assert not any("weight" in loss for loss in weak.losses)
    assert "other size bins" in strong.losses[0]


@pytest.mark.parametrize("change", [{"volume": 0.5}, {"ranks": 8, "scaling": "strong"}])
def test_scaling_a_workload_without_bytes_says_so(change):
    mdtest, binding = load_workload("mdtest")
    assert "no bytes to scale" in transform(mdtest, Change(**change), binding).losses[0]


def test_fewer_ranks_keep_the_odd_one_and_close_up():
    made = variant(BOUND, ranks=3)
    written = extents(made.plan)
    assert made.plan.totals["stdio"].bytes_written == 2**20
    assert len(written) == 5 and all(map(is_tiled, written.values()))
    assert made.plan.files[0].initial_size.tolist() == [3 * 65536]
    assert "play only 3 of the original 6" in made.losses[0]


def test_more_ranks_repeat_the_job_without_overlap(tmp_path):
    made = variant(BOUND, ranks=12)
    assert moved_bytes(made.plan.totals) == 2 * moved_bytes(made.original.totals)
    assert made.plan.totals["mpiio"].files == 1 and made.plan.totals["stdio"].files == 2
    assert sum(path.stat().st_size for path in run(made.plan, tmp_path)) == made.plan.disk_bytes


def test_one_rank_becomes_several_with_files_of_their_own():
    text = "ranks: 1\nfiles: {f: {path: f}}\nsteps: [{open: f, do: [write: 1k]}]"
    assert variant(text, ranks=4).plan.totals["posix"].files == 4


def test_a_wait_for_a_rank_that_is_gone_becomes_a_prepared_file(tmp_path):
    text = """
ranks: 2
teams: {a: {from: 0, count: 1}, b: {from: 1, count: 1}}
files: {f: {path: f}}
steps:
- {by: a, open: f, publish: true, do: [write: 1k]}
- {by: b, for: {t: 9}, open: f, wait: 9s, do: [read: all]}
"""
    made = variant(text, ranks=1)
    assert made.plan.totals["posix"].bytes_read == 9 * 1024
    assert "nobody waits" in " ".join(made.losses)
    run(made.plan, tmp_path)


@given(st.sampled_from([STRIDED, PRIVATE, BOUND]), st.floats(0.01, 20))
def test_a_volume_is_met(text, factor):
    made = variant(text, volume=factor)
    wanted = moved_bytes(made.original.totals) * factor
    assert wanted * 0.99 <= moved_bytes(made.plan.totals) <= wanted + 1


def test_direct_io_stays_aligned():
    text = "ranks: 2\nfiles: {f: {path: f, direct: true}}\nsteps: [{open: f, do: [write: {sizes: [[4k, 10]], start: rank*40k}]}]"  # noqa: E501
    (calls,) = extents(variant(text, volume=0.33).plan).values()
    assert {value % 512 for call in calls for value in call} == {0}


def test_reads_beyond_rounded_writes_are_prepared():
    text = "ranks: 1\nfiles: {f: {path: f}}\nsteps: [{open: f, do: [{for: {k: 9}, write: 3}, read: 27]}]"  # noqa: E501
    made = variant(text, volume=0.5)
    assert made.workload.files["f"].origin == "prepared" and "filled before" in made.losses[0]


def test_reads_beyond_rounded_writes_of_estimated_length_are_prepared():
    merged = variant(PRIVATE, layout="n-1").workload
    (files,) = transform(merged, Change(volume=0.12043)).plan.files
    assert (files.use.read_end <= files.final_size).all()


def test_unequal_collective_calls_become_independent_hyperslabs():
    made = variant(BOUND.replace("[[1k, 8]]", '[[1k, "calls[rank]"]]'), api="hdf5")
    assert made.plan.totals["hdf5"].collective_writes == 0
    assert "become independent (out)" in " ".join(made.losses)


def test_a_cap_folds_sparse_inputs_instead_of_starving_them():
    text = "ranks: 4\nfiles: {f: {path: f, origin: prepared}}\nsteps: [{open: f, do: [read: {bytes: 1m, start: rank*1t}]}]"  # noqa: E501
    made = variant(text, max_bytes=10**7)
    assert moved_bytes(made.plan.totals) == 4 * 2**20 and made.plan.disk_bytes <= 10**7


@pytest.mark.parametrize("text, outputs", [(STRIDED, 1), (PRIVATE, 2)])
@pytest.mark.parametrize("layout, files", [("n-1", 1), (2, 2), ("n-n", 4)])
def test_a_layout_moves_the_same_bytes_into_whole_files(text, outputs, layout, files):
    made = variant(text, layout=layout)
    written = extents(made.plan)
    assert len(written) == outputs * files and all(map(is_tiled, written.values()))
    assert moved_bytes(made.plan.totals) == moved_bytes(made.original.totals)


@pytest.mark.parametrize("separate", [False, True])
def test_files_are_removed_once_each_between_repetitions(separate):
    ior, _ = load_workload("ior", params={"repetitions": 2, "file_per_process": separate})
    plan = transform(ior, Change(layout=2)).plan
    calls = [call for rank in range(plan.ranks) for call in list_operations(plan, rank)]
    removed = sorted(call["path"] for call in calls if call["operation"] == "unlink")
    assert removed == sorted(plan.files[0].paths) and len(removed) == 2


def test_own_files_become_one_collective_file(tmp_path):
    made = variant(PRIVATE, layout="n-1", api="mpiio", collective=True)
    totals = made.plan.totals["mpiio"]
    assert totals.collective_writes == totals.writes > 0
    assert [path.stat().st_size for path in run(made.plan, tmp_path)] == [138400] * 2


def test_an_interface_names_what_it_lacks():
    made = variant(BOUND, api="posix")
    assert list(made.plan.totals) == ["posix"]
    assert made.losses == ["POSIX has no collective calls (out)."]
    assert made.workload.notes == [f"Transformed: {made.losses[0]}"]


def test_collective_calls_go_off_and_on():
    off = variant(BOUND, collective=False, hints={"cb_nodes": "2"})
    assert off.plan.totals["mpiio"].collective_writes == 0
    assert off.workload.files["out"].hints == {"cb_nodes": "2"}
    assert transform(off.workload, Change(collective=True)).plan.totals == off.original.totals


@needs_hdf5
@pytest.mark.parametrize(
    "text, change, shapes",
    [
        (ARRAYS, {"layout": 2}, [{"rho": (16, 50), "ids": (400,)}] * 2),
        (ARRAYS, {"volume": 0.5}, [{"rho": (32, 25), "ids": (408,)}]),
        (OWN_ARRAYS, {"layout": "n-1"}, [{"x": (4, 100)}]),
        (STRIDED, {"api": "hdf5"}, [{"data": (4 * 40 * 4096,)}]),
        (PRIVATE, {"api": "hdf5", "layout": "n-1"}, [{"data": (138400,)}] * 2),
    ],
)
def test_hdf5_variants_hold_these_datasets(text, change, shapes, tmp_path):
    found = []
    for path in run(variant(text, **change).plan, tmp_path):
        with h5py.File(path) as file:
            found.append({name: dataset.shape for name, dataset in file.items()})
    assert found == shapes


def test_datasets_become_regions_of_a_file():
    (calls,) = extents(variant(ARRAYS, api="mpiio").plan).values()
    assert is_tiled(calls) and len(calls) == 8


@needs_hdf5
@pytest.mark.parametrize("layout", [{}, {"files": 2, "turns": True}])
def test_growing_datasets_become_files_without_holes_or_overlap(layout):
    given = {"checkpoints": 2, "size": "1MB", "growth": "4", "variables": 2, "plots": 0}
    mesh, binding = load_workload("mesh", params=given | layout)
    files = extents(transform(mesh, Change(api="posix"), binding).plan)
    assert len(files) == 2 * layout.get("files", 1)
    for calls in map(sorted, files.values()):
        assert all(start + size <= following for (start, size), (following, _) in pairwise(calls))
        assert sum(calls[-1]) == pytest.approx(sum(size for _, size in calls), rel=0.01)


changes = st.builds(
    Change,
    ranks=st.none() | st.integers(2, 9),
    volume=st.none() | st.floats(0.001, 3),
    max_bytes=st.none() | st.just(50_000),
    api=st.sampled_from([None, "posix", "stdio", "mpiio", "hdf5"]),
    layout=st.sampled_from([None, "n-1", "n-n", 2]),
)


@settings(max_examples=60)
@given(st.sampled_from([STRIDED, PRIVATE, BOUND, ARRAYS, OWN_ARRAYS]), changes)
def test_any_change_gives_a_workload_that_lowers_from_its_text(text, change):
    made = transform(workload(text), change)
    plan = lower(parse_workload(format_workload(made.workload)))
    assert plan.totals == made.plan.totals and plan.has_checked_slabs
    assert moved_bytes(plan.totals) <= (change.max_bytes or 10**9)


@pytest.mark.slow
@needs_hdf5
@settings(max_examples=80)
@example(PRIVATE, Change(api="hdf5", layout=2))
@given(st.sampled_from([STRIDED, PRIVATE, BOUND, ARRAYS, OWN_ARRAYS]), changes)
def test_any_variant_runs(tmp_path_factory, text, change):
    run(transform(workload(text), change).plan, tmp_path_factory.mktemp("run"))


def test_a_workflow_graph_scales():
    graph, binding = load_workload("cmp2")
    made = transform(graph, Change(ranks=3, volume=0.5, api="stdio"), binding)
    assert made.plan.ranks == 3 and list(made.plan.totals) == ["stdio"]
    half = moved_bytes(made.original.totals) / 2
    assert moved_bytes(made.plan.totals) == pytest.approx(half, rel=0.01)


@pytest.mark.parametrize(
    "change, complaint",
    [
        ({"ranks": 0}, "--ranks"),
        ({"volume": float("nan")}, "--volume"),
        ({"scaling": "strong"}, "goes with --ranks"),
        ({"layout": 9}, "4 ranks cannot fill 9 files"),
        ({"collective": True}, "--api mpiio"),
        ({"hints": {"a": "b"}}, "--api mpiio"),
    ],
)
def test_refusals(change, complaint):
    with pytest.raises(InputError, match=complaint):
        variant(STRIDED, **change)


@given(st.text(max_size=8) | st.from_regex(r"[nN]-?[0-9nm]{1,3}", fullmatch=True))
def test_a_layout_is_read_or_refused(text):
    try:
        layout = parse_layout(text)
    except InputError as error:
        assert error.place == "--layout"
    else:
        assert layout in ("n-1", "n-n") or layout >= 1


def test_the_command(tmp_path):
    output = tmp_path / "small.yaml"
    words = ["transform", EXAMPLES / "unequal-files.yaml", "-o", output, "--ranks", 4]
    answer = iotwin_json(*words, "--max-bytes", "20MB")
    assert answer["ranks"] == 4 and answer["losses"]
    assert 19e6 < answer["totals"]["posix"]["bytes_written"] <= 20e6
    assert "already exists" in refusal_of(*words)


@pytest.mark.parametrize("volume", [0.001, 0.1, 0.37, 4])
@pytest.mark.parametrize(
    "access", ["sizes: [[4k, 100]]", "bytes: 400k, transfer: 4k", "sizes: [[4k, 100 - rank]]"]
)
def test_pauses_keep_their_sum_at_any_volume(access, volume):
    steps = f"[{{open: 'f[rank]', do: [write: {{{access}, pause: 10ms}}]}}]"
    paced = workload(f"ranks: 2\nfiles: {{f: {{path: 'f{{i}}'}}}}\nsteps: {steps}")
    variant = transform(paced, Change(volume=volume))
    assert variant.plan.compute_seconds == pytest.approx(1, rel=1e-6)


def test_pauses_of_a_whole_read_keep_their_sum():
    paced = workload(
        "ranks: 1\nfiles: {f: {path: f, origin: prepared, size: 400k}}\n"
        "steps: [{open: f, do: [read: {bytes: all, transfer: 4k, pause: 10ms}]}]"
    )
    assert transform(paced, Change(volume=0.25)).plan.compute_seconds == pytest.approx(1)


COUNTED_BY_REACHED = """
ranks: 2
files: {f: {path: "f{i}"}}
steps:
- {for: {t: 3}, deadline: 9s, reached: done, compute: 1ms}
- {for: {t: done}, open: "f[t*ranks + rank]", do: [write: 1000]}
"""


def test_the_files_of_a_loop_that_is_counted_by_reached_are_transformed():
    merged = variant(COUNTED_BY_REACHED, layout="n-1").plan
    assert merged.files[0].final_size.tolist() == [2000] * 3
    assert list(variant(COUNTED_BY_REACHED, api="hdf5").plan.totals) == ["hdf5"]


def test_a_file_that_is_opened_again_starts_again():
    text = """
ranks: 1
files: {f: {path: f}}
steps: [{do: [open: f]}, write: 9, close: f, open: f, read: 4, close: f, open: f, read: 9, close: f]
"""
    assert moved_bytes(variant(text, api="hdf5").plan.totals) == 22


def test_an_inner_team_does_not_change_which_file_is_meant():
    text = """
ranks: 2
teams: {solo: {size: 1}}
files: {f: {path: "f{i}"}}
steps: [{open: "f[member]", do: [{by: solo, write: {bytes: 100, start: 0}}]}]
"""
    assert extents(variant(text, layout="n-1").plan) == {"f-0": [(0, 100), (100, 100)]}


def test_another_back_end_for_arrays_keeps_the_datasets_and_names_what_it_lacks():
    text = ARRAYS.replace("hdf5", "hdf5, alignment: 4k") + "  - define: {name: group}\n"
    made = variant(text, api="pnetcdf")
    lacks = ("alignment of objects", "chunks", "groups")
    assert made.losses == [f"PnetCDF has no {option} (f)." for option in lacks]
    assert [step.access for step in made.workload.steps[0].do[:4]] == [
        step.access for step in workload(text).steps[0].do[:4]
    ]
    for api in ("hdf5", "mpiio", "posix"):
        back = transform(made.workload, Change(api=api)).plan
        assert moved_bytes(back.totals) == moved_bytes(made.original.totals)
    merged = transform(variant(OWN_ARRAYS, api="pnetcdf").workload, Change(layout="n-1"))
    assert merged.plan.files[0].paths == ["f-0.nc"]
    assert moved_bytes(variant(PRIVATE, api="pnetcdf").plan.totals) == moved_bytes(
        lower(workload(PRIVATE)).totals
    )


@pytest.mark.parametrize(
    ("path", "renamed"), [("mesh.h5", "mesh.nc"), ("'{i}.h5'", "0.nc"), ("mesh.h5x", "mesh.h5x")]
)
def test_a_file_takes_the_suffix_of_its_new_format(path, renamed):
    made = variant(ARRAYS.replace("mesh.h5", path), api="pnetcdf")
    assert made.plan.files[0].paths == [renamed]
    back = transform(made.workload, Change(api="hdf5"))
    assert back.plan.files[0].paths == made.original.files[0].paths


def test_files_that_differ_only_in_their_suffix_stay_apart():
    text = ARRAYS.replace("hdf5}", "hdf5}, g: {path: mesh.nc, api: pnetcdf}")
    text += "- {open: g, do: [define: {name: x, shape: [4]}]}\n"
    paths = [files.paths for files in variant(text, api="pnetcdf").plan.files]
    assert paths == [["mesh.h5"], ["mesh.nc"]]


def test_a_team_for_each_rank_takes_no_quadratic_memory():
    def held(ranks):
        teams = "".join(f"  t{r}: {{from: {r}, count: 1}}\n" for r in range(ranks))
        steps = "".join(f"- {{by: t{r}, open: 'f[{r}]', do: [write: 1]}}\n" for r in range(ranks))
        given = workload(
            f"ranks: {ranks}\nfiles: {{f: {{path: 'f{{i}}'}}}}\nteams:\n{teams}steps:\n{steps}"
        )
        tracemalloc.start()
        try:
            variant = transform(given, Change(api="mpiio"))
            assert variant.plan.totals["mpiio"].writes == ranks
            gc.collect()
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    held(2)  # The first use imports modules.
    assert held(200) < 3 * held(80)
