"""Our files against those of the real MACSio."""

import re
import subprocess

import pytest
from kept_runs import datasets_of, run_and_keep, sizes_in
from peers import as_json, done_by
from support import peer

from iotwin.features.importing import ImportOptions, import_workload

pytestmark = pytest.mark.slow


def both(ranks, line, tmp_path):
    """The size and the datasets of each of MACSio's dumps, and the directory of ours."""
    words = f"--num_dumps 2 {line}".split()

    def observe(macsio):
        (real := tmp_path / "real").mkdir()
        command = [peer("mpiexec"), "-n", str(ranks), macsio, *words]
        subprocess.run(command, cwd=real, check=True, capture_output=True, timeout=200)
        sizes = {n: size for n, size in sizes_in(real).items() if not re.search("root|log", n)}
        return sizes, {name: datasets_of(real / name) for name in sizes if "hdf5" in line}

    sizes, datasets = done_by("macsio", f"{ranks} ranks {line}", observe)
    assert sizes
    workload = import_workload(["macsio", *words], ImportOptions(ranks, {}, None))
    return sizes, datasets, run_and_keep(workload, tmp_path / "ours")


@pytest.mark.parametrize(
    ("ranks", "line"),
    [
        (4, ""),
        (5, "--parallel_file_mode MIF 2 --avg_num_parts 2 --part_size 50K --part_dim 3"),
        (2, "--parallel_file_mode MIF 1 --avg_num_parts 2.5 --part_dim 1 --vars_per_part 9"),
        (3, "--parallel_file_mode SIF 1 --avg_num_parts 2 --part_size 33000 --filebase a"),
        (4, "--parallel_file_mode SIF 1 --part_dim 3 --avg_num_parts 3 --fileext dat"),
        (2, "--parallel_file_mode SIF 1 --part_dim 1 --plugin_args --no_collective"),
        (2, "--parallel_file_mode SIF 1 --avg_num_parts 1.5 --part_type unstructured"),
        (2, "--parallel_file_mode SIF 1 --part_mesh_dims 30 70 1 --mesh_decomp 2 1 1"),
        (2, "--part_size 1M --vars_per_part 3 --part_dim 3"),
    ],
)
def test_files_have_macsios_names_datasets_and_sizes(ranks, line, tmp_path):
    expected, datasets, ours = both(ranks, f"--interface hdf5 {line}", tmp_path)
    assert sizes_in(ours) == pytest.approx(expected, rel=0.002)
    for name in expected:
        assert as_json(datasets_of(ours / name)) == datasets[name]


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--parallel_file_mode MIF 2 --part_dim 3 --part_size 300K --avg_num_parts 2",
        "--part_dim 1 --vars_per_part 11",
        "--part_type uniform --vars_per_part 5 --part_size 123456",
    ],
)
def test_json_files_have_about_macsios_sizes(line, tmp_path):
    expected, _, ours = both(3, line, tmp_path)
    assert sizes_in(ours) == pytest.approx(expected, rel=0.02)
