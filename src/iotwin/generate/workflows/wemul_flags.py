"""Wemul's command line and its JSON configuration, as typed values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.generate.workflows.json_text import begins_an_object, parse_json, place_of
from iotwin.plan.scope import located
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.text import read_text
from iotwin.support.units import parse_size
from iotwin.workload.graph_tables import parse_count

_BY_DIRECTION = (
    *("{}_input_dirs", "{}_filenames", "{}_block_size", "{}_segment_count"),
    *("num_procs_per_file_{}", "ranks_per_file_{}"),
)
IOR_LAUNCHERS = tuple(
    f"{a}_task_{b}_data" for a in ("single", "multi") for b in ("single", "multi")
)
SWITCHES = (
    *("use_ior", "inter_node", "producer_only", "consumer_only", "enable_staging", "use_axl"),
    *("enable_profiler", "dag_read", "dag_write", *IOR_LAUNCHERS),
    *(f"{kind}_{way}" for kind in ("file_per_process", "shared_file") for way in ("read", "write")),
)
OPTIONS = (
    *("type", "subtype", "input_dir", "block_size", "segment_count", "io_api", "config_file"),
    *("filename", "transfer_size", "mpiio_type", "profile_out_filepath", "dag_file"),
    *("num_epochs", "comp_time_per_epoch", "ranks_per_node", "num_ck_ranks", "num_ck_iter"),
    *("num_ck_files_per_rank", "checkpointing_interval", "ck_error_rate", "checkpointing_buffer"),
    *("stage_dir", "stage_out_steps", "axl_xfer_type"),
    *(form.format(way) for form in _BY_DIRECTION for way in ("read", "write")),
)
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass
class Flags:
    """Remembers which flags were asked for, so that the others can be reported."""

    values: dict[str, str] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    consulted: set[str] = field(default_factory=set)
    # Where to look for a relative --dag_file that the working directory lacks.
    folder: Path = Path()

    def place(self, name: str) -> str:
        return self.places.get(name, f"--{name}")

    def text(self, name: str, default: str = "") -> str:
        self.consulted.add(name)
        return self.values.get(name, default)

    def switch(self, name: str) -> bool:
        return bool(self.text(name))

    def items(self, name: str) -> list[str]:
        return [item.strip() for item in self.text(name).split(":") if item.strip()]

    def choice(self, name: str, choices: Sequence[str], default: str = "") -> str:
        if (given := self.text(name, default).lower()) not in choices:
            cause = f"unknown value '{given[:60]}'" if given else "is missing"
            raise InputError(cause, place=self.place(name), remedy=did_you_mean(given, choices))
        return given

    def count(self, name: str, default: int, least: int = 1) -> int:
        with located(self.place(name)):
            return parse_count(self.text(name, str(default)), "it", least=least)

    def sizes(self, name: str, default: int) -> list[int]:
        with located(self.place(name)):
            sizes = [parse_size(item) for item in self.items(name)] or [default]
            if 0 in sizes:
                raise InputError("must be above 0")
        return sizes

    def size(self, name: str, default: int) -> int:
        if len(sizes := self.sizes(name, default)) > 1:
            raise InputError("takes one number, not a list", place=self.place(name))
        return sizes[0]

    def unused(self) -> list[str]:
        return [name for name, value in self.values.items() if value and name not in self.consulted]


def parse_flags(words: Sequence[str]) -> Flags:
    """A later flag overrides an earlier one, and --config_file counts where it stands."""
    flags = Flags()
    pending = list(reversed(words))
    while pending:
        word = pending.pop()
        spelt, equals, value = word.partition("=")
        if not spelt.startswith("--"):
            raise InputError(f"'{word[:60]}' follows no flag that takes a value", place="wemul")
        name = _known(spelt, "wemul")
        if name in OPTIONS and not equals:
            if not pending or pending[-1].startswith("--"):
                raise InputError("needs a value", place=spelt)
            value = pending.pop()
        if name == "config_file":
            add_configuration(flags, read_text(Path(value)), Path(value))
        else:
            _set(flags, name, value if equals or name in OPTIONS else "true", spelt)
    return flags


def is_wemul_configuration(text: str) -> bool:
    return begins_an_object(text) and 'subtype"' in text.lower()


def add_configuration(flags: Flags, text: str, path: Path) -> None:
    document = parse_json(text, str(path))
    if not isinstance(document, dict):
        raise InputError("expected an object with Wemul's flags as its keys", place=path)
    flags.folder = path.parent
    for key, value in document.items():
        place = place_of(text, str(path), key)
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str | int | float) for item in items):
            raise InputError(f"'{key}' must be text, a number, true or false", place=place)
        if (name := _known(key, place)) == "config_file":
            raise InputError("a configuration cannot include another", place=place)
        _set(flags, name, ":".join(str(item).strip() for item in items), f"{place}, {key}")


def _known(spelt: str, place: str) -> str:
    name = spelt.lstrip("-").lower().replace("-", "_")
    if name not in SWITCHES + OPTIONS:
        remedy = did_you_mean(f"--{name[:60]}", (f"--{flag}" for flag in SWITCHES + OPTIONS))
        raise InputError(f"unknown flag '{spelt[:60]}'", place=place, remedy=remedy)
    return name


def _set(flags: Flags, name: str, value: str, place: str) -> None:
    if name in SWITCHES:
        if value.lower() not in _TRUTH:
            raise InputError(f"must be true or false, but is '{value[:60]}'", place=place)
        value = "true" * _TRUTH[value.lower()]
    flags.values[name], flags.places[name] = value, place
