"""The I/O kernels of well-known applications: VPIC, BD-CATS, HACC, XGC and Chombo."""

import random
from collections.abc import Callable
from typing import Literal

from pydantic import Field

from iotwin.generate.presets.preset import (
    ByteSize,
    Count,
    Factor,
    Parameters,
    Preset,
    Request,
    Seconds,
)
from iotwin.support.units import INT64_MAX
from iotwin.workload.backends import Api
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import (
    INDEX,
    RANK,
    RANKS,
    Lookup,
    Value,
    all_of,
    compared,
    duration,
    size,
    variable,
)
from iotwin.workload.model import FileFamily, Team
from iotwin.workload.shorthand import (
    BARRIER,
    FSYNC,
    Direction,
    define,
    let,
    loop,
    meta,
    move,
    named,
    repeated,
)
from iotwin.workload.steps import Access, ElementType, Step
from iotwin.workload.templates import Field as Padded
from iotwin.workload.templates import Reference, template

Layout = Literal["shared", "separate"]

_PARTICLE_FIELDS: dict[str, tuple[ElementType, list[str]]] = {
    "real": ("f32", ["x", "y", "z", "px", "py", "pz"]),
    "label": ("i32", ["id1", "id2"]),
}
_HACC_WIDTHS = [4, 4, 4, 4, 4, 4, 4, 8, 2]
_HACC_HEADER = 24 * 2**20
_XGC_BURSTS = {"small": (48_000, 440_000, 4_200_000), "large": (480_000, 4_300_000, 43_000_000)}
# Chombo's uneven loads repeat after this many ranks, so that one table serves any job size.
_LOAD_PERIOD = 16

_STEPS, _GAP, _PARTICLES, _STEP, _ARRAY = map(variable, ("steps", "gap", "particles", "t", "v"))


class Kernel(Parameters):
    scale: Factor = Field(1, le=1e9, description="Multiplies every volume")
    steps: Count = Field(5, ge=1, description="Time steps, each with its I/O")
    compute: Seconds = Field(
        "1s", validate_default=True, description="Compute time before each step's I/O"
    )

    def scaled(self, amount: int) -> int:
        return min(max(1, round(amount * self.scale)), INT64_MAX)

    def builder(self) -> Builder:
        builder = Builder()
        builder.params = named({_STEPS: self.steps, _GAP: duration(self.compute)})
        return builder


class Writer(Kernel):
    fsync: bool = Field(True, description="Sync to storage at the end of each output")

    def syncing(self) -> list[Step]:
        return [FSYNC] * self.fsync


class Particles(Kernel):
    particles: Count = Field(
        "8Mi", validate_default=True, ge=1, description="Of each rank, at 32 bytes each"
    )
    collective: bool = Field(False, description="Collective transfers")


class Vpic(Particles, Writer):
    pass


class Hacc(Writer):
    steps: Count = Field(1, ge=1, description="Checkpoints")
    particles: Count = Field(
        "1e6", validate_default=True, ge=1, description="Of each rank, at 38 bytes each"
    )
    layout: Layout = Field("shared", description="One file for all ranks, or one for each")
    api: Literal["posix", "mpiio"] = Field("posix", description="The interface")
    restart: bool = Field(False, description="Read the last checkpoint back, from storage")


class Xgc(Writer):
    bursts: Literal["small", "large"] = Field(
        "small", description="48 kB, 440 kB and 4.2 MB from each rank, or 480 kB, 4.3 MB and 43 MB"
    )
    layout: Layout = Field("separate", description="One file for all ranks, or one for each")
    planes: Count = Field(0, description="Ranks that also write diagnostics, one for each plane")
    diagnostics: ByteSize = Field(
        "1MB", validate_default=True, ge=1, description="Of each plane in each step"
    )


class Chombo(Writer):
    steps: Count = Field(3, ge=1, description="Plot files")
    levels: Count = Field(3, ge=1, le=64, description="Levels of refinement")
    boxes: Count = Field(8, ge=1, le=10**6, description="Mean boxes of a rank on each level")
    edge: Count = Field(32, ge=2, le=4096, description="Cells along the edge of a full box")
    components: Count = Field(10, ge=1, le=10**4, description="Doubles in each cell")
    collective: bool = Field(False, description="One collective write for each level")


def _time_steps(*output: Step) -> Step:
    return loop(_STEP, _STEPS, Step(compute=_GAP), *output)


def _step_files(
    builder: Builder, name: str, stem: str, layout: Layout, api: Api = "posix"
) -> Callable[[Value], Reference]:
    """Gives a rank's file in a time step."""
    if layout == "shared":
        return builder.family(name, FileFamily(path=template(stem, INDEX), api=api)).__getitem__
    path = template(stem, INDEX // RANKS, ".", Padded(INDEX % RANKS, 8))
    family = builder.family(name, FileFamily(path=path, api=api))
    return lambda step: family[step * RANKS + RANK]


def _particle_step(builder: Builder, direction: Direction, collective: bool) -> list[Step]:
    loops = []
    for kind, (element, fields) in _PARTICLE_FIELDS.items():
        names = builder.name_list(kind, fields)
        name = template("Timestep_", _STEP, "/", names[_ARRAY])
        slab = Access(name=name, type=element, start=[RANK * _PARTICLES], count=[_PARTICLES])
        defining = [define(slab, [RANKS * _PARTICLES])] * (direction == "write")
        moving = move(direction, slab.but(collective=collective))
        loops.append(loop(_ARRAY, names.length, *defining, moving))
    return loops


def _particle_job(given: Particles, direction: Direction, ending: list[Step]) -> Builder:
    builder = given.builder()
    builder.param(_PARTICLES.name, given.scaled(given.particles))
    data = builder.family("data", FileFamily(path=template("particles.h5"), api="hdf5"))
    output = [*_particle_step(builder, direction, given.collective), *ending]
    builder.add(Step(open=data, do=[_time_steps(Step(phase=direction, do=output))]))
    if direction == "read":
        writing = loop(_STEP, _STEPS, *_particle_step(builder, "write", collective=False))
        builder.prepare = [Step(open=data, do=[writing]), BARRIER, meta("evict", data)]
    return builder


def _vpic(given: Vpic, request: Request) -> Builder:
    return _particle_job(given, "write", given.syncing())


def _bdcats(given: Particles, request: Request) -> Builder:
    return _particle_job(given, "read", [])


def _hacc(given: Hacc, request: Request) -> Builder:
    builder, shared = given.builder(), given.layout == "shared"
    particles = builder.param("particles", given.scaled(given.particles))
    # Apart, each rank has a share of the header, so that both layouts move the same bytes.
    header = builder.param("header", size(given.scaled(_HACC_HEADER))) // (1 if shared else RANKS)
    region = header + RANK * particles * sum(_HACC_WIDTHS) if shared else header
    team = EVERYONE if shared else builder.team("each", Team(size=1))
    file = _step_files(builder, "particles", "hacc-", given.layout, given.api)
    width = builder.table("width", _HACC_WIDTHS)

    def transfers(direction: Direction) -> list[Step]:
        has_header = compared(RANK, "==", 0) if shared else compared(header, ">", 0)
        start = region + particles * width.before(_ARRAY)
        array = move(direction, Access(bytes=particles * width[_ARRAY], start=start))
        return [
            move(direction, Access(bytes=header), if_=has_header),
            repeated(_ARRAY, width.length, array),
        ]

    body = [*transfers("write"), *given.syncing()]
    builder.add(_time_steps(BARRIER, Step(by=team, phase="checkpoint", open=file(_STEP), do=body)))
    if given.restart:
        last = file(_STEPS - 1)
        builder.add(BARRIER, meta("evict", last), BARRIER)
        builder.add(Step(by=team, phase="restart", open=last, do=transfers("read")))
    return builder


def _xgc(given: Xgc, request: Request) -> Builder:
    builder = given.builder()
    output: list[Step] = []

    def write(phase: str, file: Reference, access: Access, test: Value | None = None) -> None:
        body = [Step(write=access), *given.syncing()]
        output.extend((BARRIER, Step(if_=test, phase=phase, open=file, do=body)))

    for number, amount in enumerate(_XGC_BURSTS[given.bursts], start=1):
        burst = builder.param(name := f"burst{number}", given.scaled(amount))
        file = _step_files(builder, f"{name}_file", f"{name}-", given.layout)(_STEP)
        write(
            name, file, Access(bytes=burst, start=RANK * burst if given.layout == "shared" else 0)
        )
    if given.planes:
        planes = builder.param("planes", given.planes)
        diagnostics = builder.param("diagnostics", given.scaled(given.diagnostics))
        builder.require(compared(planes, "<=", RANKS), "there are more planes than ranks")
        path = template("diagnostics-", INDEX // planes, ".", Padded(INDEX % planes, 5))
        apart = RANKS // planes
        file = builder.family("plane", FileFamily(path=path))[_STEP * planes + RANK // apart]
        leads = all_of(compared(RANK % apart, "==", 0), compared(RANK // apart, "<", planes))
        write("diagnostics", file, Access(bytes=diagnostics), leads)
    builder.add(_time_steps(*output))
    return builder


def _chombo_loads(given: Chombo, seed: int) -> dict[str, list[int]]:
    """Boxes, and values in each, of every level and every rank of one period."""
    chance = random.Random(seed)
    boxes, values = [], []
    for _ in range(given.levels * _LOAD_PERIOD // 2):
        # Neighbours differ from the mean in opposite directions.
        excess = chance.randint(-(given.boxes // 2), given.boxes // 2)
        boxes += [given.boxes + excess, given.boxes - excess]
        for depth in chance.choices((given.edge, given.edge // 2), weights=(3, 1), k=2):
            values.append(given.scaled(given.edge**2 * depth * given.components))
    totals = [count * each for count, each in zip(boxes, values, strict=True)]
    return {"boxes": boxes, "values": values, "total": totals}


def _chombo(given: Chombo, request: Request) -> Builder:
    builder = given.builder()
    builder.notes.append("The sizes of boxes, and their spread over ranks, are assumed.")
    load = builder.columns("load", _chombo_loads(given, request.seed))
    counts, values, totals = map(load.column, ("boxes", "values", "total"))
    level, row, own, boxes, offset, box = map(
        variable, ("level", "row", "own", "boxes", "offset", "b")
    )

    def summed(column: Lookup, ranks: Value) -> Value:
        """Over the first `ranks` ranks, on this level."""
        period = column.before(row + _LOAD_PERIOD) - column.before(row)
        rest = column.before(row + ranks % _LOAD_PERIOD) - column.before(row)
        return ranks // _LOAD_PERIOD * period + rest

    def dataset(name: str, element: ElementType, count: list[Value]) -> Access:
        return Access(name=template("level_", level, "/", name), type=element, count=count)

    steps = [
        let({row: level * _LOAD_PERIOD, own: row + RANK % _LOAD_PERIOD}),
        let({boxes: summed(counts, RANKS), offset: summed(totals, RANK)}),
    ]
    for whole in (
        dataset("boxes", "i32", [boxes, 6]),
        dataset("Processors", "i32", [boxes]),
        dataset("data:offsets=0", "i64", [boxes + 1]),
    ):
        steps += [define(whole, whole.count or []), Step(if_=compared(RANK, "==", 0), write=whole)]
    cells = dataset("data:datatype=0", "f64", [totals[own]])
    steps.append(define(cells, [summed(totals, RANKS)]))
    if given.collective:
        steps.append(Step(write=cells.but(start=[offset], collective=True)))
    else:
        one_box = cells.but(start=[offset + box * values[own]], count=[values[own]])
        steps.append(repeated(box, counts[own], Step(write=one_box)))
    path = template("plot", Padded(INDEX, 6), ".3d.hdf5")
    plot = builder.family("plot", FileFamily(path=path, api="hdf5"))
    body = [loop(level, given.levels, *steps), *given.syncing()]
    builder.add(_time_steps(Step(phase="visualisation", open=plot[_STEP], do=body)))
    return builder


PRESETS = [
    Preset("vpic", "VPIC-IO: eight particle arrays a step, in one HDF5 file.", Vpic, _vpic),
    Preset("bdcats", "BD-CATS-IO: reads VPIC's particles in equal slices.", Particles, _bdcats),
    Preset("hacc", "HACC-IO: a header, then nine particle arrays from each rank.", Hacc, _hacc),
    Preset("xgc", "XGC: three synchronous bursts a step from every rank.", Xgc, _xgc),
    Preset("chombo", "Chombo: uneven boxes of an adaptive mesh, in HDF5.", Chombo, _chombo),
]
