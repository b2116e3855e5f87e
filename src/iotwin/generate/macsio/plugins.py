"""The files of MACSio's plugins: HDF5's datasets exactly, and miftmpl's JSON by its size."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from iotwin.generate.macsio.arguments import MacsioOptions
from iotwin.support.errors import InputError
from iotwin.support.units import duration_literal
from iotwin.workload.parsing import literal_template
from iotwin.workload.tables import table_text

Data = dict[str, Any]

# MACSio's variables repeat in this cycle. A zone-centred one is smaller by 1 along each axis.
_CYCLE = ("constant", "random", "spherical", "xramp", "ysin", "noise", "noise_sum", "xlayers")
_ZONAL = (1, 1, 1, 0, 0, 0, 0, 1)
_INTEGER = 7
# Mean characters of a line of JSON that holds a one-digit value, or any other.
_SHORT_LINE, _LONG_LINE = 11, 28.3


def _pair(value: int) -> list[int]:
    first = next(n for n in range(math.isqrt(value), 0, -1) if value % n == 0)
    return [first, value // first]


def factors(value: int, dimensions: int) -> list[int]:
    """The nearly square or cubic shape that MACSio chooses for so many points."""
    if dimensions < 3:
        return _pair(value) if dimensions == 2 else [value]
    root = int(math.cbrt(value))
    shapes = [
        [*_pair(value // depth), depth]
        for depths in (range(root, math.isqrt(value)), range(root, 0, -1))
        if (depth := next((n for n in depths if value % n == 0), 0))
    ]
    return max(shapes, key=min)


def total_parts(options: MacsioOptions, ranks: int) -> int:
    parts = math.floor(ranks * options.avg_num_parts + 0.5)
    grid = options.mesh_decomp[: options.part_dim]
    if not parts or (grid and math.prod(grid) != parts):
        raise InputError(
            f"{ranks:,} ranks hold {parts:,} parts"
            + f", but --mesh_decomp has {math.prod(grid):,}" * bool(grid),
            remedy="Change -n or --avg_num_parts.",
        )
    return parts


def part_shape(options: MacsioOptions) -> list[int]:
    given = list(options.part_mesh_dims[: options.part_dim])
    return given or factors(options.part_size // 8, options.part_dim)


def _expansions(options: MacsioOptions, weights: Sequence[float]) -> list[int]:
    """The doubles that each part gains after each dump."""
    shape = part_shape(options)
    size = sum(
        math.prod(n - _ZONAL[v % 8] for n in shape) * (4 if v % 8 == _INTEGER else 8)
        for v in range(options.vars_per_part)
    )
    return [round(size * b / 8) - round(size * a / 8) for a, b in pairwise(weights)]


def _variables(
    shared: bool, whole: Data, slab: Data, grown: tuple[Data, Data] | None
) -> list[Data]:
    """Defines each variable and writes it: part by part if it is `shared`."""
    group = "" if shared else "domain_{first + p:07}/"

    def dataset(name: str, element: str, shape: Data, moving: Data) -> list[Data]:
        keys = {"name": group + name, "type": element}
        writing: Data = {"write": keys | moving}
        # Ranks with fewer parts join the collective calls with nothing.
        return [{"define": keys | shape}, {"for": {"p": "most"}, **writing} if shared else writing]

    kinds = [
        {"if": f"v%8 {test} {_INTEGER}", "do": dataset("{variable[v]}", element, whole, slab)}
        for test, element in (("!=", "f64"), ("==", "i32"))
    ]
    steps = [{"for": {"v": "len(variable)"}, "do": [{"let": {"z": "zonal[v%8]"}}, *kinds]}]
    if grown is not None:
        added = {"if": "added[g] > 0", "do": dataset("expansion_{g:03}", "f64", *grown)}
        steps.append({"for": {"g": "dump"}, "do": [added]})
    return steps


def _shared_dump(options: MacsioOptions, parts: int, grows: bool) -> Data:
    shape = part_shape(options)
    grid = list(options.mesh_decomp[: options.part_dim]) or factors(parts, options.part_dim)
    axes = list(reversed(range(options.part_dim)))
    extent = [f"({n} - z)" for n in shape]
    cell = [f"(first + p)//{math.prod(grid[a + 1 :])}%{grid[a]}" for a in range(len(grid))]
    how = {"collective": not options.no_collective}
    whole = {"shape": [f"{grid[a]}*{extent[a]}" for a in axes]}
    slab = {
        "start": [f"{cell[a]}*{extent[a]}" for a in axes],
        "count": [f"{extent[a]}*(p < own)" for a in axes],
    }
    added = {"start": ["(first + p)%parts*added[g]"], "count": ["added[g]*(p < own)"]}
    grown = ({"shape": ["parts*added[g]"]}, added | how) if grows else None
    most = {"let": {"most": "(parts + ranks - 1)//ranks"}}
    return {"open": "file[dump]", "do": [most, *_variables(True, whole, slab | how, grown)]}


def _text_size(options: MacsioOptions) -> int:
    """Of one part as JSON, with the coordinates along its axes."""
    shape = part_shape(options)
    one_digit = {"constant", "xlayers"} | ({"ysin"} if options.part_dim == 1 else set())
    size = _LONG_LINE * sum(shape) * (options.part_type == "rectilinear")
    for v in range(options.vars_per_part):
        line = _SHORT_LINE if _CYCLE[v % 8] in one_digit else _LONG_LINE
        size += line * math.prod(n - _ZONAL[v % 8] for n in shape)
    return round(size)


def _dump_in_turns(options: MacsioOptions, grows: bool) -> Data:
    if options.interface == "miftmpl":
        size = f"({_text_size(options)} + before(added, dump)*{round(_LONG_LINE)})"
        start = f"(first - leader*parts//ranks + p)*{size}"
        part = [{"write": {"bytes": size, "start": start}}]
    else:
        shape = [f"{n} - z" for n in part_shape(options)]
        grown = ({"shape": ["added[g]"]}, {"count": ["added[g]"]}) if grows else None
        part = _variables(False, {"shape": shape}, {"count": shape}, grown)
    own = {
        "by": "alone",
        "open": "file[dump*files + group]",
        "mode": "write",
        "do": [{"for": {"p": "own"}, "do": part}],
    }
    names = {"group": "team", "leader": "rank - member"}
    return {"by": "file_group", "let": names, "turns": True, "do": [own]}


def plugin_program(options: MacsioOptions, ranks: int, weights: Sequence[float]) -> Data:
    parts, gaps = total_parts(options, ranks), options.gaps()
    added = _expansions(options, weights)
    kind, usual, api, fit = "hdf5", "h5", "hdf5", []
    if options.interface == "miftmpl":
        kind, usual, api = ("json", "json", "stdio")
        note = "from the mean length of a number; the small root file is left out"
        fit = [{"quantity": "size of the JSON", "basis": "inferred", "note": note}]
    base, extension = map(literal_template, (options.filebase, options.fileext or usual))
    data: Data = {"params": {"parts": parts}}
    if options.files is None:
        dump, number = _shared_dump(options, parts, any(added)), "{i:03}"
    else:
        dump, number = _dump_in_turns(options, any(added)), "{i%files:05}_{i//files:03}"
        data["params"] = {
            "parts": f"(ranks*{round(options.avg_num_parts * 10**6)} + 500000)//1000000",
            "files": f"min({options.files}, ranks)",
            # The first groups have one rank more than the others.
            "split": "ranks%files*(ranks//files + 1)",
        }
        later = "ranks%files + (rank - split)//(ranks//files)"
        group = f"rank//(ranks//files + 1) if rank < split else {later}"
        data["teams"] = {"file_group": {"group": group}, "alone": {"size": 1}}
    each_dump = [
        {"compute": "gap[dump]"},
        {"barrier": "all"},
        {"phase": "checkpoint", "do": [dump]},
    ]
    names = [_CYCLE[v % 8] + f"_{v // 8 - 1:03}" * (v >= 8) for v in range(options.vars_per_part)]
    tables = {"zonal": list(_ZONAL), "gap": table_text(map(duration_literal, gaps))}
    return data | {
        "files": {"file": {"path": f"{base}_{kind}_{number}.{extension}", "api": api}},
        "fit": fit,
        "steps": [
            {"let": {"first": "rank*parts//ranks", "own": "(rank + 1)*parts//ranks - first"}},
            {"for": {"dump": options.num_dumps}, "do": each_dump},
            *[{"compute": f"gap[{options.num_dumps}]"}] * bool(gaps[-1]),
        ],
        "tables": tables | {"added": table_text([*added, 0])},
        "names": {"variable": "\n".join(names) + "\n"},
    }
