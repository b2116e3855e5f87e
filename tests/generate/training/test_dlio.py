import pytest

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError

TRAINING = """\
model: {name: toy, model_size_bytes: 700}
framework: pytorch
workflow: {train: True, checkpoint: True, evaluation: True}
dataset:
  format: indexed_binary
  num_files_train: 6
  num_files_eval: 1
  num_samples_per_file: 4
  record_length_bytes: 100.4
  colour: red
reader:
  data_loader: pytorch
  batch_size: 3
  read_threads: 2
  prefetch_size: 6
  sample_shuffle: off
train:
  epochs: 2
  computation_time: {type: uniform, min: 0.1, max: 0.3}
evaluation: {eval_time: 1e-2}
checkpoint: {fsync: True, checkpoint_after_epoch: 2}
metric: {au: 0.70}
storage: {storage_options: {secret_access_key: hush}}
"""
LAYERS = """\
model:
  num_layers: 5
  layer_parameters: [60, 40]
  optimization_groups: [7]
  model_size_bytes: 0
  parallelism: {pipeline: 2, tensor: 2, zero_stage: 1}
workflow: {train: False, checkpoint: True}
checkpoint: {num_checkpoints_write: 1}
"""


@pytest.fixture
def imported(tmp_path):
    def convert(text, ranks=None, changes=None):
        (path := tmp_path / "w.yaml").write_text(text)
        return import_workload([str(path)], ImportOptions(ranks, changes or {}, None))

    return convert


def test_the_keys_of_training_are_honoured(imported):
    workload = imported(TRAINING, 2)
    phases = lower(workload).phases
    assert phases["train-load"].bytes_read == 2 * 24 * 100
    assert phases["evaluate-load"].bytes_read == 2 * 4 * 100
    assert phases["checkpoint"].bytes_written == 700
    assert (workload.training.floor, workload.queues["ahead1"].capacity) == (0.7, 3)
    assert str(workload.params["compute"]) == "200ms"


def test_what_is_not_kept_is_named_without_its_value(imported):
    notes = imported(TRAINING).notes
    assert notes[-1] == (
        "Not kept: framework, dataset.colour, storage.storage_options.secret_access_key."
    )
    assert any("train.computation_time" in note for note in notes)


def test_a_format_that_is_loaded_whole_is_read_whole_for_each_sample(imported):
    workload = imported(TRAINING, changes={"dataset.format": "npz", "epochs": "1"})
    assert lower(workload).phases["train-load"].bytes_read == 24 * 400


def test_only_the_first_replica_writes_layers_and_all_write_the_optimizer(imported):
    totals = lower(imported(LAYERS, 8)).totals["posix"]
    assert (totals.files, totals.bytes_written, totals.syncs) == (10 + 8, 5 * 100 + 8 * 21, 0)


@pytest.mark.parametrize(
    ("old", "new", "changes", "complaint"),
    [
        ("batch_size: 3", "batch_size: 0", {}, r"w.yaml:13: batch"),
        ("100.4", "${size}", {}, r"w.yaml:9: dataset.record_length_bytes"),
        ("uniform", "unifrom", {}, "Did you mean 'uniform'"),
        ("train: True, checkpoint: True", "train: False", {}, "neither"),
        ("", "", {"dataset.num_file_train": "3"}, "would change nothing"),
    ],
)
def test_bad_files_are_refused(imported, old, new, changes, complaint):
    with pytest.raises(InputError, match=complaint):
        imported(TRAINING.replace(old, new), changes=changes)
