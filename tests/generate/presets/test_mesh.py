import math

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kept_runs import run_and_keep, sizes_in

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.features.presets.command import new_workload
from iotwin.generate.macsio.plugins import factors
from iotwin.generate.mesh.simulation import grown, shares
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError

SMALL = {"checkpoints": 3, "size": "4MB", "growth": "1.5,2", "variables": 9, "plot_size": "3MB"}


@given(st.integers(1, 10**13), st.lists(st.floats(0.5, 3), max_size=12))
def test_states_sum_to_the_total_and_follow_the_factors(total, growth):
    weights = grown(growth, len(growth) + 1)
    sizes = shares(total, weights)
    nested = 1.0
    for factor in reversed(growth):
        nested = 1 + factor * nested
    assert sum(sizes) == total
    assert sizes == pytest.approx([total / nested * weight for weight in weights], abs=1.01)


@pytest.mark.parametrize(
    "layout",
    [
        {"parts": 2, "restart": "end"},
        {"files": 2, "turns": True, "parts": 2, "restart": "start"},
        {"files": 0, "collective": False, "collective_metadata": True},
    ],
)
def test_files_on_disk_have_the_sizes_asked_for(layout, tmp_path):
    root = run_and_keep(new_workload("mesh", SMALL | layout, ranks=3), tmp_path, verify=True)
    sizes = sizes_in(root)
    dumps = [sum(n for name, n in sizes.items() if f"checkpoint_{d:04}" in name) for d in range(3)]
    assert dumps == pytest.approx([4e6, 6e6, 12e6], rel=0.002)
    assert sizes["visualisation.h5"] == pytest.approx(3e6, rel=0.005)
    with h5py.File(root / "visualisation.h5") as file:
        cells = [len(state["mesh/quant0007/TIO_DATA"]) for state in file.values()]
    assert len(cells) == 6
    assert cells[-1] / cells[0] == pytest.approx(3, rel=0.1)


def test_problem_b_has_the_papers_totals_at_any_rank_count():
    workload = new_workload("mphys-b", ranks=4)
    sizes = [int(size) for size in workload.tables["checkpoint_size"].split()]
    assert (len(sizes), sizes[0], sizes[-1]) == (27, 259_000_000, 1_900_000_000)
    for ranks in (1, 500):
        plan = lower(workload, Binding(ranks=ranks))
        assert plan.phases["checkpoint"].bytes_written == pytest.approx(sum(sizes), rel=1e-3)
        assert plan.phases["visualisation"].bytes_written == pytest.approx(285e6, rel=5e-3)
        assert plan.compute_seconds == pytest.approx(131 * 60)


def test_a_size_below_hdf5s_own_structure_is_pointed_out():
    assert "larger than asked" in new_workload("mesh", {"size": "10kB", "plots": 0}).notes[0]


def macsio(line, ranks=4):
    return import_workload(["macsio", *line.split()], ImportOptions(ranks, {}, None))


@given(st.integers(1, 10**6), st.integers(1, 3))
def test_a_parts_shape_holds_all_its_points(points, dimensions):
    assert math.prod(factors(points, dimensions)) == points


def test_the_forks_problem_e_comes_out_near_the_papers_sizes():
    line = (
        "--interface typhonio --parallel_file_mode SIF 1 --num_dumps 3 --num_plots 88 --part_dims 2"
        " --part_size 2276448 --vars_per_part 43 --plot_part_size 4552 --sleep_time 540,10,200"
    )
    plan = lower(macsio(line, 80))
    assert plan.phases["checkpoint"].bytes_written == pytest.approx(3 * 7.7e9, rel=0.02)
    assert plan.phases["visualisation"].bytes_written == pytest.approx(1.4e9, rel=0.03)
    assert plan.compute_seconds == pytest.approx(540 + 540 + 10 + 200)


@pytest.mark.parametrize("mode", ["SIF 1", "MIF 1"])
def test_macsio_dumps_grow_by_their_factor(mode, tmp_path):
    line = f"--interface hdf5 --parallel_file_mode {mode} --num_dumps 3 --dataset_growth 1.5"
    sizes = list(sizes_in(run_and_keep(macsio(line, 2), tmp_path)).values())
    assert np.divide(sizes[1:], sizes[:-1]) == pytest.approx([1.5, 1.5], rel=0.01)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("--part_size banana", "--part_size"),
        ("--interface silo", "--interface silo"),
        ("--parallel_file_mode MIFOPT 1", "MIFOPT"),
        ("--parallel_file_mode SIF 1", "miftmpl"),
        ("--interface hdf5 --plugin_args --compression gzip level=9", "--compression"),
        ("--num_dump 3", "Did you mean 'num_dumps'"),
        ("--num_dumps -1", "num_dumps"),
        ("--interface hdf5 --num_plots 3", "--plot_part_size"),
        ("--mesh_decomp 3 3 1", "--mesh_decomp"),
        ("--dataset_growth 1000 --num_dumps 999", "64 bits"),
    ],
)
def test_macsio_flags_that_cannot_be_honoured_are_refused_by_name(line, named):
    with pytest.raises(InputError, match=named):
        macsio(line)


FLAGS = ["part_size", "avg_num_parts", "part_dim", "part_mesh_dims", "sleep_time", "filebase"]
WORDS = [f"--{flag}" for flag in FLAGS] + ["0", "1", "2.5", "1K", "nan", "1,2", "{x}", "", "--"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=6))
def test_any_macsio_line_is_imported_or_refused(words):
    try:
        plan = lower(import_workload(["macsio", *words], ImportOptions(2, {}, None)))
    except InputError:
        return
    assert plan.ranks == 2


def test_a_file_for_each_rank_stays_so_at_another_rank_count():
    line = "--interface typhonio --parallel_file_mode MIFFPP --num_dumps 3"
    for workload in new_workload("mesh", SMALL | {"files": 0, "plots": 0}, ranks=2), macsio(line):
        assert lower(workload, Binding(ranks=7)).totals["hdf5"].files == 3 * 7


def test_more_files_than_ranks_are_refused():
    with pytest.raises(InputError, match="4 ranks cannot fill 9 files"):
        new_workload("mesh", {"files": 9}, ranks=4)


def test_a_part_type_that_the_mesh_model_lacks_is_pointed_out():
    notes = macsio("--interface typhonio --part_type unstructured").notes
    assert any("--part_type" in note for note in notes)


def test_states_below_hdf5s_own_structure_leave_the_files_size_as_asked(tmp_path):
    given = SMALL | {"size": "200kB", "growth": "8,2", "plot_size": "250kB"}
    workload = new_workload("mesh", given, ranks=2)
    assert "visualisation dumps will be larger" in workload.notes[0]
    size = sizes_in(run_and_keep(workload, tmp_path))["visualisation.h5"]
    assert size == pytest.approx(250e3, rel=0.005)
