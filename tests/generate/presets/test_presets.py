import pytest
from kept_runs import datasets_of, run_and_keep
from support import iotwin_json, refusal_of

from iotwin.features.presets.command import list_presets, new_workload
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError
from iotwin.workload.file import read_workload
from iotwin.workload.totals import moved_bytes


def plan_of(name, ranks=4, **params):
    return lower(new_workload(name, params, ranks=ranks))


@pytest.mark.parametrize("name", ["vpic", "bdcats", "hacc", "xgc", "chombo", "ior"])
@pytest.mark.parametrize("ranks", [1, 37])
def test_scale_multiplies_every_volume(name, ranks):
    whole, half = (moved_bytes(plan_of(name, ranks, scale=scale).totals) for scale in (1, 0.5))
    assert half == pytest.approx(whole / 2, rel=1e-4)


@pytest.mark.parametrize("name", ["hacc", "xgc"])
def test_shared_and_separate_files_move_the_same_bytes(name):
    shared, separate = (plan_of(name, layout=it).totals["posix"] for it in ("shared", "separate"))
    assert shared.bytes_written == separate.bytes_written
    assert separate.files == 4 * shared.files


@pytest.mark.parametrize(
    ("ranks", "particles", "burst"), [(32, 1e5, 4.4), (8, 1e6, 39.2), (128, 1e7, 362.6)]
)
def test_hacc_has_the_bursts_that_xie_reports(ranks, particles, burst):
    written = plan_of("hacc", ranks, particles=int(particles)).totals["posix"].bytes_written
    assert written / ranks / 2**20 == pytest.approx(burst, abs=0.05)


def test_vpic_writes_eight_arrays_a_step(tmp_path):
    root = run_and_keep(new_workload("vpic", {"particles": 500, "steps": 2}, ranks=2), tmp_path)
    datasets = datasets_of(root / "particles.h5")
    assert len(datasets) == 16
    assert datasets["Timestep_1/px"] == ((1000,), "<f4")
    assert datasets["Timestep_1/id2"] == ((1000,), "<i4")


def test_chombos_uneven_boxes_fill_each_level_exactly(tmp_path):
    workload = new_workload("chombo", {"edge": 4, "steps": 1}, ranks=3)
    datasets = datasets_of(run_and_keep(workload, tmp_path, verify=True) / "plot000000.3d.hdf5")
    sizes = [shape[0] * (6 if shape[1:] else 1) * int(kind[2]) for shape, kind in datasets.values()]
    assert sum(sizes) == lower(workload).totals["hdf5"].bytes_written


@pytest.mark.parametrize("ranks", [1, 6])
def test_iors_total_is_divided_among_the_ranks(ranks):
    plan = plan_of("ior", ranks, total="96m", transfer="4m", segments=2)
    assert plan.totals["posix"].bytes_written == 96 * 2**20


def test_every_parameter_is_described():
    presets = list_presets().data["presets"]
    assert all(entry["description"] for preset in presets for entry in preset["parameters"])


@pytest.mark.parametrize(
    ("name", "params", "complaint"),
    [
        ("hac", {}, "Did you mean 'hacc'"),
        ("hacc", {"partikles": 1}, "Did you mean 'particles'"),
        ("mdtest", {"files": -5}, "files"),
        ("vpic", {"scale": "nan"}, "scale"),
        ("mesh", {"growth": "2,2", "checkpoints": 2}, "more values"),
        ("mesh", {"growth": "1e300,1e300"}, "64 bits"),
        ("mesh", {"checkpoints": 0, "restart": "end"}, "no checkpoint"),
    ],
)
def test_bad_parameters_are_refused(name, params, complaint):
    with pytest.raises(InputError, match=complaint):
        new_workload(name, params)


def test_the_commands_list_and_write_presets(tmp_path):
    assert "mphys-b" in [preset["name"] for preset in iotwin_json("presets")["presets"]]
    output = tmp_path / "x.yaml"
    assert iotwin_json("new", "xgc", "-n", 3, "--set", "steps=2", "-o", output)["ranks"] == 3
    assert read_workload(output).params["steps"] == 2
    assert "already exists" in refusal_of("new", "xgc", "-o", output)
