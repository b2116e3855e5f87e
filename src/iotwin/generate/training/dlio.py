"""A workload file of the DLIO benchmark. Every key is honoured or named in the notes."""

from collections.abc import Iterator, Mapping
from functools import partial
from math import prod, sqrt
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, create_model

from iotwin.generate.presets.preset import P, Parameters, Preset
from iotwin.generate.training import checkpoints, loader
from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath, parse_yaml
from iotwin.workload.validation import validate

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Shuffle = Literal["off", False, "seed", "random"]
_WIDTHS = {"int8": 1, "uint8": 1, "fp16": 2, "bf16": 2, "fp32": 4, "fp64": 8}
# Of each parameter that is copied: DLIO's key, and its default.
_TRAINING = {
    "files": ("dataset.num_files_train", 8),
    "samples_per_file": ("dataset.num_samples_per_file", 1),
    "batch": ("reader.batch_size", 1),
    "workers": ("reader.read_threads", 1),
    "transfer": ("reader.transfer_size", 2**18),
    "direct": ("reader.odirect", False),
    "epochs": ("train.epochs", 1),
    "floor": ("metric.au", 0.9),
}
_EVALUATION = {
    "eval_files": ("dataset.num_files_eval", 0),
    "eval_batch": ("reader.batch_size_eval", 1),
    "eval_after": ("evaluation.eval_after_epoch", 1),
    "eval_every": ("evaluation.epochs_between_evals", 1),
}
_SCHEDULE = {
    "checkpoint_after": ("checkpoint.checkpoint_after_epoch", 1),
    "checkpoint_every": ("checkpoint.epochs_between_checkpoints", 1),
}
_MODEL = {
    "hidden": ("model.transformer.hidden_size", 2048),
    "feed_forward": ("model.transformer.ffn_hidden_size", 8192),
    "heads": ("model.transformer.num_attention_heads", 32),
    "key_heads": ("model.transformer.num_kv_heads", 8),
    "vocabulary": ("model.transformer.vocab_size", 32000),
    "tensor": ("model.parallelism.tensor", 1),
    "pipeline": ("model.parallelism.pipeline", 1),
    "zero": ("model.parallelism.zero_stage", 0),
    "fsync": ("checkpoint.fsync", False),
}
# The mean and the standard deviation of each distribution of times, from its keys.
_MOMENTS: dict[str, Any] = {
    "normal": lambda key: (key("mean"), key("stdev")),
    "uniform": lambda key: ((key("min") + key("max")) / 2, (key("max") - key("min")) / sqrt(12)),
    "gamma": lambda key: (key("shape") * key("scale"), sqrt(key("shape")) * key("scale")),
    "exponential": lambda key: (key("scale"), key("scale")),
    "poisson": lambda key: (key("lam"), sqrt(key("lam"))),
}


class _File:
    """Hands out values by dotted key, and remembers which were not asked for."""

    def __init__(self, text: str, source: str, changes: Mapping[str, str]) -> None:
        data, lines = parse_yaml(text, source)
        self.source, self.notes = source, list[str]()
        self.lines = {_dotted(path): line for path, line in lines.items()}
        self.values = dict(_flattened(data, ()))
        for key, value in changes.items():
            self.values[key] = parse_yaml(value, "--set")[0]
            self.lines.pop(key, None)
        self.unused = dict.fromkeys(self.values)
        self.origins: dict[KeyPath, int] = {}

    def get(self, key: str, kind: Any, default: Any) -> Any:
        self.unused.pop(key, None)
        if self.values.get(key) is None:
            return default
        fields: dict[str, Any] = {"value": (kind, Field(alias=key))}
        lines: dict[KeyPath, int] = {(key,): self.lines[key]} if key in self.lines else {}
        model = create_model("Key", **fields)
        return vars(validate(model, {key: self.values[key]}, self.source, lines))["value"]

    def count(self, key: str) -> int:
        """DLIO writes -1 for none."""
        return max(0, int(self.get(key, int, 0)))

    def copied(self, keys: Mapping[str, tuple[str, object]]) -> dict[str, Any]:
        self.origins |= {(n,): self.lines[key] for n, (key, _) in keys.items() if key in self.lines}
        return {name: self.get(key, Any, default) for name, (key, default) in keys.items()}

    def time(self, key: str, *, may_vary: bool = False) -> tuple[float, float]:
        kind = self.get(f"{key}.type", Literal[tuple(_MOMENTS)], "normal")
        mean, stdev = _MOMENTS[kind](lambda name: self.get(f"{key}.{name}", _Amount, 0))
        mean, stdev = self.get(key, _Amount, mean), self.get(f"{key}_stdev", _Amount, stdev)
        if stdev and not (may_vary and kind == "normal"):
            kept = "mean and standard deviation" if may_vary else "mean"
            self.notes.append(f"Of the distribution of {key}, only the {kept} is kept.")
        return mean, stdev


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path)).replace("data_reader.", "reader.")


def _flattened(data: Any, path: KeyPath) -> Iterator[tuple[str, Any]]:
    if not isinstance(data, dict):
        yield _dotted(path), data
        return
    for key, value in data.items():
        yield from _flattened(value, (*path, key))


def _model(file: _File) -> dict[str, Any]:
    def width(key: str, default: str) -> int:
        return _WIDTHS[file.get(f"model.{key}_datatype", Literal[tuple(_WIDTHS)], default)]

    # MLPerf Storage's files have the shorter key.
    state = file.get("model.model_size_bytes", int, file.get("model.model_size", int, 10240))
    return file.copied(_MODEL) | {
        "layers": file.count("model.num_layers"),
        "replicas": file.count("model.parallelism.data"),
        "weight_bytes": width("model", "fp16"),
        "optimizer_bytes": width("optimizer", "fp32"),
        "state_size": 0 if file.get("model.type", str, "") == "transformer" else state,
        "layer_size": sum(file.get("model.layer_parameters", list[int], [])),
        "optimizer_size": 3 * sum(file.get("model.optimization_groups", list[int], [])),
    }


def _training(file: _File) -> dict[str, Any]:
    given = file.copied(_TRAINING)
    size = file.get("dataset.record_length_bytes", _Amount, 2**16)
    if shape := file.get("dataset.record_dims", list[int], []):
        element = file.get("dataset.record_element_type", Literal[tuple(np.sctypeDict)], "uint8")
        size = prod(shape) * np.dtype(element).itemsize
    form = file.get("dataset.format", str, "tfrecord")
    kind = file.get("reader.data_loader", str, "tensorflow")
    if "synthetic" in (form, kind):
        raise InputError("a synthetic loader reads nothing from storage", place=file.source)
    file.notes.append(f"Samples are plain bytes, without the headers and decoding of {form}.")
    if kind not in ("pytorch", "tensorflow"):
        file.notes.append(f"The loader {kind} is not kept; the nearest of iotwin's stands for it.")
    is_stream, ahead = (
        kind in ("tensorflow", "native_dali"),
        file.get("reader.prefetch_size", int, 2),
    )
    reading = "whole_file" if form in ("npz", "npy", "csv") else "sample"
    if form == "mmap_indexed_binary":
        reading = "kept_open"
    keys = ["reader.file_shuffle", *["reader.sample_shuffle"] * (not is_stream)]
    is_shuffled = {file.get(key, _Shuffle, False) for key in keys} - {"off", False}
    shuffle = "each_epoch" if file.get("train.seed_change_epoch", bool, True) else "once"
    sharers = 1 if is_stream else max(1, file.get("reader.read_threads", int, 1))
    compute, stdev = file.time("train.computation_time", may_vary=True)
    return given | {
        "size": round(size),
        "size_stdev": round(file.get("dataset.record_length_bytes_stdev", _Amount, 0)),
        "folders": file.count("dataset.num_subfolders_train") or 1,
        "most_steps": file.count("train.total_training_steps"),
        "reading": "stream" if is_stream else reading,
        "prefetch": -(-ahead // sharers) or (1 if is_stream else 2),
        "shuffle": shuffle if is_shuffled else "never",
        "preprocess": file.time("reader.preprocess_time")[0],
        "compute": compute,
        "compute_stdev": stdev,
    }


def read_dlio(
    text: str, source: str, changes: Mapping[str, str]
) -> tuple[Preset[Any], Parameters, int, list[str]]:
    """What to build, from which parameters, its seed and its notes. `changes` are by DLIO's
    dotted keys, or by the names of the preset's parameters."""
    file = _File(text, source, {key: value for key, value in changes.items() if "." in key})
    own = {name: value for name, value in changes.items() if "." not in name}

    def checked(kind: type[P], given: dict[str, Any], changed: Mapping[str, str]) -> P:
        validate(kind, given, source, file.origins)
        return validate(kind, given | dict(changed), "--set")

    name, seed = file.get("model.name", str, "a model"), file.get("train.seed", int, 123)
    saves = file.get("workflow.checkpoint", bool, False)
    preset: Preset[Any]
    if file.get("workflow.train", bool, True):
        given, saved = _training(file), None
        if file.get("workflow.evaluation", bool, False):
            given |= file.copied(_EVALUATION)
            given["eval_compute"] = file.time("evaluation.eval_time")[0]
        if saves:
            saved = checked(checkpoints.Model, _model(file), {})
            given |= file.copied(_SCHEDULE)
            given["checkpoint_steps"] = file.count("checkpoint.steps_between_checkpoints")
        build = partial(loader.build, saved=saved)
        ranks = saved.ranks if saved else 1
        preset = Preset(source, f"DLIO's training of {name}.", loader.Training, build, ranks)
    elif saves:
        given = _model(file) | {
            "writes": file.count("checkpoint.num_checkpoints_write"),
            "reads": file.count("checkpoint.num_checkpoints_read"),
            "compute": max(0, file.get("checkpoint.time_between_checkpoints", float, 0)),
            "shift": file.get("checkpoint.recovery_rank_shift", bool, False),
        }
        kind, summary = checkpoints.Checkpoints, f"DLIO's checkpoints of {name}."
        preset = Preset(source, summary, kind, checkpoints.build, lambda model: model.ranks)
    else:
        raise InputError(
            "its workflow has neither 'train' nor 'checkpoint'",
            place=source,
            remedy="Import the file that trains: a run makes its own data set.",
        )
    for key in (key for key in changes if key in file.unused):
        raise InputError(f"'{key}' would change nothing", place="--set")
    if "dataset" in own:
        given = {key: v for key, v in given.items() if key not in loader.OF_GENERATED_DATA}
    unused = [f"Not kept: {', '.join(file.unused)}."] if file.unused else []
    return preset, checked(preset.parameters, given, own), seed, file.notes + unused
