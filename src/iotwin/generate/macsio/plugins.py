"""The files of MACSio's plugins: HDF5's datasets exactly, and miftmpl's JSON by its size."""

import math
from collections.abc import Sequence
from itertools import pairwise

from iotwin.generate.macsio.arguments import MacsioOptions
from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    MEMBER,
    RANK,
    RANKS,
    TEAM,
    Value,
    choice,
    compared,
    duration,
    least,
    variable,
)
from iotwin.workload.model import FileFamily, Fitted, Team
from iotwin.workload.shorthand import BARRIER, define, let, loop, named, repeated
from iotwin.workload.steps import Access, ElementType, Step
from iotwin.workload.templates import Field, Reference, Template, template

# MACSio's variables repeat in this cycle. A zone-centred one is smaller by 1 along each axis.
_CYCLE = ("constant", "random", "spherical", "xramp", "ysin", "noise", "noise_sum", "xlayers")
_ZONAL = (1, 1, 1, 0, 0, 0, 0, 1)
_INTEGER = 7
# Mean characters of a line of JSON that holds a one-digit value, or any other.
_SHORT_LINE, _LONG_LINE = 11, 28.3
_MILLION = 10**6

_PARTS, _FILES, _DUMP, _GROWTH = map(variable, ("parts", "files", "dump", "g"))
# A rank holds `own` parts from `first` on, and no rank more than `most`.
_PART, _FIRST, _OWN, _MOST = map(variable, ("p", "first", "own", "most"))
_VARIABLE, _IS_ZONAL, _GROUP, _LEADER = map(variable, ("v", "z", "group", "leader"))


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


def _text_size(options: MacsioOptions) -> int:
    """Of one part as JSON, with the coordinates along its axes."""
    shape = part_shape(options)
    one_digit = {"constant", "xlayers"} | ({"ysin"} if options.part_dim == 1 else set())
    size = _LONG_LINE * sum(shape) * (options.part_type == "rectilinear")
    for v in range(options.vars_per_part):
        line = _SHORT_LINE if _CYCLE[v % 8] in one_digit else _LONG_LINE
        size += line * math.prod(n - _ZONAL[v % 8] for n in shape)
    return round(size)


class _Dump:
    """The steps of one dump, with the tables that they need."""

    def __init__(self, builder: Builder, options: MacsioOptions, added: Sequence[int]) -> None:
        self.builder, self.options, self.grows = builder, options, any(added)
        self.added = builder.table("added", [*added, 0])
        self.extent = [n - _IS_ZONAL for n in part_shape(options)]

    def file(self, *number: str | Field) -> Reference:
        options, is_text = self.options, self.options.interface == "miftmpl"
        kind, usual = ("json", "json") if is_text else ("hdf5", "h5")
        path = template(f"{options.filebase}_{kind}_", *number, ".", options.fileext or usual)
        return self.builder.family(
            "file", FileFamily(path=path, api="stdio" if is_text else "hdf5")
        )

    def dataset(
        self,
        name: Template,
        element: ElementType,
        shape: list[Value],
        slab: tuple[list[Value], list[Value]] | None,
    ) -> list[Step]:
        """A part's own dataset, or with a `slab`, its start and count in one that all share."""
        if slab is None:
            name = template("domain_", Field(_FIRST + _PART, 7), "/", name)
            whole = Access(name=name, type=element, count=shape)
            return [define(whole, shape), Step(write=whole)]
        # Ranks with fewer parts join the collective calls with nothing.
        count = [n * compared(_PART, "<", _OWN) for n in slab[1]]
        collective = not self.options.no_collective
        access = Access(name=name, type=element, start=slab[0], count=count, collective=collective)
        return [define(access, shape), repeated(_PART, _MOST, Step(write=access))]

    def variables(
        self, shape: list[Value], slab: tuple[list[Value], list[Value]] | None = None
    ) -> list[Step]:
        """Defines each variable and writes it, and then what the parts have gained."""
        numbers = range(self.options.vars_per_part)
        lines = (_CYCLE[v % 8] + f"_{v // 8 - 1:03}" * (v >= 8) + "\n" for v in numbers)
        names = self.builder.name_list("variable", "".join(lines))
        name, kind = template(names[_VARIABLE]), _VARIABLE % 8
        body = [
            let({_IS_ZONAL: self.builder.table("zonal", _ZONAL)[kind]}),
            Step(if_=compared(kind, "!=", _INTEGER), do=self.dataset(name, "f64", shape, slab)),
            Step(if_=compared(kind, "==", _INTEGER), do=self.dataset(name, "i32", shape, slab)),
        ]
        steps = [loop(_VARIABLE, names.length, *body)]
        if self.grows:
            name, added = template("expansion_", Field(_GROWTH, 3)), self.added[_GROWTH]
            slab = slab and ([(_FIRST + _PART) % _PARTS * added], [added])
            gain = self.dataset(name, "f64", [_PARTS * added if slab else added], slab)
            steps.append(loop(_GROWTH, _DUMP, Step(if_=compared(added, ">", 0), do=gain)))
        return steps

    def shared(self, parts: int) -> Step:
        self.builder.param(_PARTS.name, parts)
        dimensions, extent = self.options.part_dim, self.extent
        grid = list(self.options.mesh_decomp[:dimensions]) or factors(parts, dimensions)
        cell = [(_FIRST + _PART) // math.prod(grid[a + 1 :]) % n for a, n in enumerate(grid)]
        axes = list(reversed(range(dimensions)))
        slab = [cell[a] * extent[a] for a in axes], [extent[a] for a in axes]
        body = self.variables([grid[a] * extent[a] for a in axes], slab)
        most = let({_MOST: (_PARTS + RANKS - 1) // RANKS})
        return Step(open=self.file(Field(INDEX, 3))[_DUMP], do=[most, *body])

    def in_turns(self, files: int) -> Step:
        builder, options = self.builder, self.options
        millionths = round(options.avg_num_parts * _MILLION)
        builder.param(_PARTS.name, (RANKS * millionths + _MILLION // 2) // _MILLION)
        builder.param(_FILES.name, least(files, RANKS))
        # The first groups have one rank more than the others.
        larger, each = RANKS % _FILES, RANKS // _FILES
        split = builder.param("split", larger * (each + 1))
        later = larger + (RANK - split) // each
        group = choice(compared(RANK, "<", split), RANK // (each + 1), later)
        team = builder.team("file_group", Team(group=group))
        if options.interface == "miftmpl":
            note = "from the mean length of a number; the small root file is left out"
            builder.fit = [Fitted(quantity="size of the JSON", basis="inferred", note=note)]
            size = _text_size(options) + self.added.before(_DUMP) * round(_LONG_LINE)
            start = (_FIRST - _LEADER * _PARTS // RANKS + _PART) * size
            part = [Step(write=Access(bytes=size, start=start))]
        else:
            part = self.variables(self.extent)
        family = self.file(Field(INDEX % _FILES, 5), "_", Field(INDEX // _FILES, 3))
        file = family[_DUMP * _FILES + _GROUP]
        own = Step(by=builder.alone(), open=file, mode="write", do=[loop(_PART, _OWN, *part)])
        return Step(
            by=team, let=named({_GROUP: TEAM, _LEADER: RANK - MEMBER}), turns=True, do=[own]
        )


def plugin_program(options: MacsioOptions, ranks: int, weights: Sequence[float]) -> Builder:
    builder, parts, gaps = Builder(), total_parts(options, ranks), options.gaps()
    gap = builder.table("gap", map(duration, gaps))
    dump = _Dump(builder, options, _expansions(options, weights))
    writing = dump.shared(parts) if options.files is None else dump.in_turns(options.files)
    checkpoint = Step(phase="checkpoint", do=[writing])
    builder.add(
        let({_FIRST: RANK * _PARTS // RANKS, _OWN: (RANK + 1) * _PARTS // RANKS - _FIRST}),
        loop(_DUMP, options.num_dumps, Step(compute=gap[_DUMP]), BARRIER, checkpoint),
        *[Step(compute=gap[options.num_dumps])] * bool(gaps[-1]),
    )
    return builder
