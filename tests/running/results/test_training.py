from dataclasses import replace

import polars as pl
import pytest
from support import workload

from iotwin.features.results.page import run_page
from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings
from iotwin.running.results.stored import Repeat, read_results
from iotwin.running.results.training import summarise_training
from iotwin.running.storing import run_and_store
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError


@pytest.fixture(scope="module")
def starved(tmp_path_factory):
    """Its one worker needs 40 ms for a batch, and its accelerator 10 ms."""
    folder = tmp_path_factory.mktemp("training")
    params = {"files": 20, "size": 10, "batch": 2, "workers": 1, "epochs": 1}
    params |= {"preprocess": "20ms", "compute": "10ms"}
    run_and_store(
        *load_workload("training", ranks=1, params=params), RunSettings({"": folder}), folder / "r"
    )
    return read_results(folder / "r")


def test_a_slow_loader_starves_the_accelerator(starved):
    found = run_page(starved).data["training"]["train"]
    assert found["utilisation"] == pytest.approx(0.25, abs=0.1)
    assert found["samples_per_second"] == pytest.approx(20 / 0.41, rel=0.3)
    assert not found["is_fed"]


def test_the_first_step_counts_for_samples_only_and_checkpoints_for_neither(starved):
    rows = [
        (0, "train-start", 0.0, 5.0, 1.0),
        (0, "train", 5.0, 7.0, 2.0),
        (0, "checkpoint", 7.0, 17.0, 0.0),
        (0, "train", 17.0, 20.0, 2.0),
        (0, "train-load", 0.0, 19.0, 9.0),
        (1, "train-start", 0.0, 1.0, 1.0),
        (1, "train", 1.0, 5.0, 4.0),
    ]
    frame = pl.DataFrame(rows, ["rank", "phase", "start", "end", "compute_seconds"], orient="row")
    changes = {"ranks": 2, "params": {"files": 80}, "repeats": [Repeat(seconds=20, totals={})]}
    results = replace(
        starved,
        rows=frame.with_columns(repeat=0, instance=0),
        manifest=starved.manifest.model_copy(update=changes),
    )
    found = summarise_training(results)["train"]
    assert found.utilisation == pytest.approx((4 / 5 + 1) / 2)
    assert found.samples_per_second == pytest.approx(40 / 10 + 40 / 5)
    assert found.share_of_run == pytest.approx(10 / 40)


def test_a_phase_that_no_step_has_is_refused():
    training = "training: {train: {first: a, rest: b, steps: 2, batch: 1}}"
    with pytest.raises(InputError, match="no step has the phase 'b'"):
        lower(workload(f"ranks: 1\n{training}\nsteps: [{{phase: a, compute: 1s}}]"))
