"""Our files against those of the real MACSio."""

import subprocess

import pytest
from kept_runs import datasets_of, run_and_keep, sizes_in
from support import peer

from iotwin.features.importing import ImportOptions, import_workload

pytestmark = pytest.mark.slow


def both(ranks, line, tmp_path):
    words = f"--num_dumps 2 {line}".split()
    real = tmp_path / "real"
    real.mkdir()
    command = [peer("mpiexec"), "-n", str(ranks), peer("macsio"), *words]
    subprocess.run(command, cwd=real, check=True, capture_output=True, timeout=200)
    workload = import_workload(["macsio", *words], ImportOptions(ranks, {}, None))
    dumps = {n: size for n, size in sizes_in(real).items() if "root" not in n and "log" not in n}
    assert dumps
    return real, run_and_keep(workload, tmp_path / "ours"), dumps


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
    real, ours, expected = both(ranks, f"--interface hdf5 {line}", tmp_path)
    assert sizes_in(ours) == pytest.approx(expected, rel=0.002)
    for name in expected:
        assert datasets_of(ours / name) == datasets_of(real / name)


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
    _, ours, expected = both(3, line, tmp_path)
    assert sizes_in(ours) == pytest.approx(expected, rel=0.02)
