"""MACSio's flags, and those of the fork by Dickson and others."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from iotwin.generate.mesh.simulation import MAX_DUMPS, MAX_PARTS, MAX_VARIABLES
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import counted
from iotwin.workload.fields import Strict
from iotwin.workload.validation import validate

Positive = Annotated[float, Field(gt=0, le=1e6)]
Time = Annotated[float, Field(ge=0, le=1e9)]
Extent = Annotated[int, Field(ge=0, lt=2**31)]

# More files than there can be ranks.
FILE_EACH = 2**24

# Flags that change no dump: they steer MACSio's own logs, or MACSio reads and never uses them.
_WITHOUT_EFFECT = {
    "debug_level",
    "log_file_name",
    "log_line_cnt",
    "log_line_length",
    "timings_file_name",
    "time_randomize",
    "time_randomize_seeds",
    "meta_type",
    "meta_size",
    "topology_change_probability",
    "show_errors",
}
_REFUSED = {
    "alignment",
    "max_dir_size",
    "part_map",
    "exercise_scr",
    "enable_trickle",
    "read_path",
    "num_loads",
    "no_validate_read",
    "read_mesh",
    "read_vars",
    "compression",
    "no_single_chunk",
    "sieve_buf_size",
    "meta_block_size",
    "small_block_size",
    "log",
    "silo_fapl",
}
_SIZES = ("part_size", "plot_part_size")
_COMMA_LISTS = ("data_growth_sequence", "sleep_time")
_WORD_LISTS = ("part_mesh_dims", "mesh_decomp")


class MacsioOptions(Strict):
    """Named as the flags are, with MACSio's defaults."""

    interface: Literal["miftmpl", "hdf5", "typhonio"] = "miftmpl"
    # None for one shared file.
    files: Annotated[int, Field(ge=1, le=FILE_EACH)] | None = 4
    part_size: Annotated[int, Field(ge=8, lt=2**40)] = 80_000
    avg_num_parts: Annotated[float, Field(gt=0, le=MAX_PARTS)] = 1
    vars_per_part: Annotated[int, Field(ge=1, le=MAX_VARIABLES)] = 20
    num_dumps: Annotated[int, Field(ge=1, le=MAX_DUMPS)] = 10
    part_dim: Annotated[int, Field(ge=1, le=3)] = 2
    part_type: Literal["uniform", "rectilinear", "curvilinear", "unstructured", "arbitrary"] = (
        "rectilinear"
    )
    part_mesh_dims: tuple[Extent, ...] = ()
    mesh_decomp: tuple[Extent, ...] = ()
    dataset_growth: Annotated[float, Field(ge=1, le=1e6)] = 1
    compute_time: Time = 0
    compute_work_intensity: Annotated[int, Field(ge=1, le=3)] = 1
    filebase: Annotated[str, Field(pattern=r"^[^/\x00]+$")] = "macsio"
    fileext: Annotated[str, Field(pattern=r"^[^/\x00]*$")] = ""
    no_collective: bool = False
    data_growth_sequence: tuple[Positive, ...] = ()
    sleep_time: tuple[Time, ...] = ()
    num_plots: Annotated[int, Field(ge=0, le=MAX_DUMPS)] = 0
    plot_part_size: Annotated[int, Field(ge=0, lt=2**40)] = 0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.num_plots) != bool(self.plot_part_size):
            raise ValueError("--num_plots and --plot_part_size go together")
        if self.data_growth_sequence and self.dataset_growth > 1:
            raise ValueError("give --dataset_growth or --data_growth_sequence, not both")
        if self.sleep_time and self.compute_time:
            raise ValueError("give --compute_time or --sleep_time, not both")
        for flag in _WORD_LISTS:
            extents = getattr(self, flag)
            if extents and (self.part_dim == 1 or len(extents) < self.part_dim):
                raise ValueError(f"--{flag} needs --part_dim 2 or 3, and a value for each")
            if 0 in extents[: self.part_dim]:
                raise ValueError(f"--{flag} holds a zero")
        is_simple = self.part_type in ("uniform", "rectilinear") and not self.needs_mesh_model()
        if self.interface == "miftmpl" and not (
            is_simple and self.files and not self.no_collective
        ):
            raise ValueError(
                "--interface miftmpl takes only MIF dumps of uniform or rectilinear parts, "
                "without plots or shrinking; give --interface hdf5"
            )
        return self

    def needs_mesh_model(self) -> bool:
        """Whether the fork's time steps are asked for, which MACSio's own plugins lack."""
        shrinks = min(self.data_growth_sequence, default=1) < 1
        return self.interface == "typhonio" or bool(self.num_plots) or shrinks

    def growth(self) -> tuple[float, ...]:
        return self.data_growth_sequence or (self.dataset_growth,) * (self.num_dumps - 1)

    def gaps(self) -> list[float]:
        """Before each dump, and after the last. The fork uses its first sleep twice."""
        if not self.sleep_time:
            return [self.compute_time] * self.num_dumps + [0]
        sleeps = [self.sleep_time[0], *self.sleep_time]
        return [sleeps[min(number, len(sleeps) - 1)] for number in range(self.num_dumps + 1)]


def read_command_line(words: Sequence[str]) -> tuple[MacsioOptions, list[str]]:
    """The options, and the flags that were given but change no dump."""
    given = _flags(words)
    idle = [f"--{flag}" for flag in given if flag in _WITHOUT_EFFECT]
    system = given.pop("units_prefix_system", ["binary"])
    if system not in (["binary"], ["decimal"]):
        raise InputError("--units_prefix_system is binary or decimal", place="macsio")
    values: dict[str, Any] = {}
    for flag, arguments in given.items():
        if flag == "parallel_file_mode":
            values["files"] = _file_count(arguments)
        elif flag == "no_collective" and not arguments:
            values[flag] = True
        elif flag in _WITHOUT_EFFECT or (flag == "plugin_args" and not arguments):
            continue
        elif flag in _WORD_LISTS and 1 <= len(arguments) <= 3:
            values[flag] = arguments
        elif len(arguments) != 1 or flag in ("no_collective", "plugin_args"):
            raise InputError(
                f"--{flag} cannot take {counted(len(arguments), 'value')}", place="macsio"
            )
        elif flag in _SIZES:
            values[flag] = _size(arguments[0], flag, 1024 if system == ["binary"] else 1000)
        else:
            values[flag] = arguments[0].split(",") if flag in _COMMA_LISTS else arguments[0]
    interface = values.get("interface", "miftmpl")
    if interface not in ("miftmpl", "hdf5", "typhonio"):
        raise InputError(
            f"--interface {interface[:60]} cannot be honoured",
            place="macsio",
            remedy="Choose miftmpl, hdf5 or typhonio.",
        )
    return validate(MacsioOptions, values, "macsio"), idle


def _flags(words: Sequence[str]) -> dict[str, list[str]]:
    known = {*MacsioOptions.model_fields, *_WITHOUT_EFFECT} - {"files"}
    known |= {"parallel_file_mode", "units_prefix_system", "plugin_args"}
    given: dict[str, list[str]] = {}
    arguments = None
    for word in words:
        if word.startswith("--"):
            flag, equals, value = word[2:].partition("=")
            # The fork's own examples spell it so.
            flag = "part_dim" if flag == "part_dims" else flag
            if flag in _REFUSED:
                raise InputError(
                    f"--{flag} cannot be honoured", place="macsio", remedy="Leave it out."
                )
            if flag not in known:
                cause = f"unknown option '--{flag[:60]}'"
                raise InputError(cause, place="macsio", remedy=did_you_mean(flag[:60], known))
            arguments = given[flag] = [value] * bool(equals)
        elif arguments is None:
            raise InputError(f"'{word[:60]}' is not an option", place="macsio")
        else:
            arguments.append(word)
    return given


def _file_count(arguments: list[str]) -> int | None:
    mode = " ".join(arguments)
    if re.fullmatch(r"SIF( 1)?", mode):
        return None
    if re.fullmatch(r"MIF(FPP|MAX)( [0-9]+)?", mode):
        return FILE_EACH
    if counted := re.fullmatch(r"MIF ([1-9][0-9]{0,6})", mode):
        return int(counted[1])
    raise InputError(
        f"--parallel_file_mode {mode[:60]} cannot be honoured",
        place="macsio",
        remedy="Give SIF 1, MIF and a number of files, or MIFFPP.",
    )


def _size(text: str, flag: str, kilo: int) -> int:
    match = re.fullmatch(r"([0-9]{1,15})(?:([kmgt])i?)?b?", text.lower())
    if match is None:
        raise InputError(
            f"--{flag}: '{text[:60]}' is not a size",
            place="macsio",
            remedy="Give a whole number, with B, K, M or G.",
        )
    return int(int(match[1]) * kilo ** " kmgt".index(match[2] or " "))
