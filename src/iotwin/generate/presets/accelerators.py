"""AI training and its checkpoints, with the parameters that MLPerf Storage 2.0 publishes."""

from typing import Any

from pydantic import create_model
from pydantic.fields import FieldInfo

from iotwin.generate.presets.preset import Parameters, Preset
from iotwin.generate.training import checkpoints, loader


def _with_defaults(base: type[Parameters], **defaults: object) -> Any:
    fields: dict[str, Any] = {}
    for name, default in defaults.items():
        field = base.model_fields[name]
        fields[name] = field.annotation, FieldInfo.merge_field_infos(field, default=default)
    return create_model(base.__name__, __base__=base, **fields)


def _training(name: str, summary: str, defaults: dict[str, object]) -> Preset[Any]:
    parameters = _with_defaults(loader.Training, epochs=5, **defaults)
    return Preset(name, f"Training {summary}, on H100s.", parameters, loader.build, ranks=1)


def _llama(name: str, *figures: int) -> Preset[Any]:
    shape = "layers", "hidden", "feed_forward", "heads", "key_heads"
    given = dict(zip((*shape, "tensor", "pipeline", "replicas", "zero"), figures, strict=True))
    return Preset(
        f"llama3-{name}",
        f"Synced checkpoints of a language model of {name.upper()} weights, read back afterwards.",
        _with_defaults(checkpoints.Checkpoints, vocabulary=128256, **given),
        checkpoints.build,
        ranks=lambda model: model.ranks,
    )


PRESETS = [
    Preset(
        "training",
        "Accelerators that train on batches which loader threads read ahead.",
        loader.Training,
        loader.build,
    ),
    _training(
        "unet3d",
        "on medical images, each a large file",
        {"files": 168, "size": 146600628, "size_stdev": 68341808, "batch": 7, "prefetch": 1}
        | {"compute": 0.323, "checkpoint_size": 499153191}
        | {"checkpoint_after": 5, "checkpoint_every": 2},
    ),
    _training(
        "resnet50",
        "on small images, packed into large files",
        {"files": 1024, "samples_per_file": 1251, "size": 114660, "batch": 400, "workers": 8}
        | {"reading": "stream", "shuffle": "never", "compute": 0.224},
    ),
    _training(
        "cosmoflow",
        "on half a million files, one in each step",
        {"files": 524288, "size": 2828486, "size_stdev": 71311, "batch": 1}
        | {"reading": "stream", "compute": 0.0035, "floor": 0.7},
    ),
    _llama("8b", 32, 4096, 14336, 32, 8, 1, 1, 8, 3),
    _llama("70b", 80, 8192, 28672, 128, 8, 8, 1, 8, 3),
    _llama("405b", 126, 16384, 53248, 128, 8, 8, 32, 2, 1),
    _llama("1t", 128, 25872, 98304, 192, 32, 8, 64, 2, 1),
]
