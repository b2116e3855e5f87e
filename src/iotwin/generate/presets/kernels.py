"""The I/O kernels of well-known applications: VPIC, BD-CATS, HACC, XGC and Chombo."""

import random
from typing import Any, Literal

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
from iotwin.support.units import INT64_MAX, duration_literal, size_literal
from iotwin.workload.tables import columns_text

Data = dict[str, Any]
Layout = Literal["shared", "separate"]

_PARTICLE_FIELDS = {"real": ["x", "y", "z", "px", "py", "pz"], "label": ["id1", "id2"]}
_HACC_WIDTHS = [4, 4, 4, 4, 4, 4, 4, 8, 2]
_HACC_HEADER = 24 * 2**20
_XGC_BURSTS = {"small": (48_000, 440_000, 4_200_000), "large": (480_000, 4_300_000, 43_000_000)}
# Chombo's uneven loads repeat after this many ranks, so that one table serves any job size.
_LOAD_PERIOD = 16


class Kernel(Parameters):
    scale: Factor = Field(1, le=1e9, description="Multiplies every volume")
    steps: Count = Field(5, ge=1, description="Time steps, each with its I/O")
    compute: Seconds = Field(
        "1s", validate_default=True, description="Compute time before each step's I/O"
    )

    def scaled(self, amount: int) -> int:
        return min(max(1, round(amount * self.scale)), INT64_MAX)

    def params(self, **more: int | str) -> Data:
        return {"steps": self.steps, "gap": duration_literal(self.compute), **more}


class Writer(Kernel):
    fsync: bool = Field(True, description="Sync to storage at the end of each output")

    def syncing(self) -> list[Data]:
        return [{"sync": "storage"}] * self.fsync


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


def _particle_step(direction: str, collective: bool) -> list[Data]:
    loops = []
    for kind, element in (("real", "f32"), ("label", "i32")):
        dataset = {"name": f"Timestep_{{t}}/{{{kind}[v]}}", "type": element}
        slab = dataset | {"start": ["rank*particles"], "count": ["particles"]}
        defining = [{"define": dataset | {"shape": ["ranks*particles"]}}] * (direction == "write")
        moving = {direction: slab | {"collective": collective}}
        loops.append({"for": {"v": f"len({kind})"}, "do": [*defining, moving]})
    return loops


def _particle_job(given: Particles, direction: str, ending: list[Data]) -> Data:
    phase = {"phase": direction, "do": [*_particle_step(direction, given.collective), *ending]}
    return {
        "params": given.params(particles=given.scaled(given.particles)),
        "files": {"data": {"path": "particles.h5", "api": "hdf5"}},
        "steps": [
            {"open": "data", "do": [{"for": {"t": "steps"}, "do": [{"compute": "gap"}, phase]}]}
        ],
        "names": _PARTICLE_FIELDS,
    }


def _vpic(given: Vpic, request: Request) -> Data:
    return _particle_job(given, "write", given.syncing())


def _bdcats(given: Particles, request: Request) -> Data:
    writing = {"for": {"t": "steps"}, "do": _particle_step("write", collective=False)}
    prepare = [{"open": "data", "do": [writing]}, {"barrier": "all"}, {"meta": {"evict": "data"}}]
    return _particle_job(given, "read", []) | {"prepare": prepare}


def _hacc(given: Hacc, request: Request) -> Data:
    shared = given.layout == "shared"
    # Apart, each rank has a share of the header, so that both layouts move the same bytes.
    header = "header" if shared else "header//ranks"
    region = f"{header} + rank*particles*38" if shared else header
    team = "all" if shared else "each"

    def file(step: str) -> str:
        return f"particles[{step}]" if shared else f"particles[({step})*ranks + rank]"

    def transfers(direction: str) -> list[Data]:
        arrays = {"bytes": "particles*width[v]", "start": f"{region} + particles*before(width, v)"}
        return [
            {"if": "rank == 0" if shared else f"{header} > 0", direction: header},
            {"for": {"v": "len(width)"}, direction: arrays},
        ]

    body = [*transfers("write"), *given.syncing()]
    checkpoint = {"by": team, "phase": "checkpoint", "open": file("t"), "do": body}
    steps = [{"for": {"t": "steps"}, "do": [{"compute": "gap"}, {"barrier": "all"}, checkpoint]}]
    if given.restart:
        last = file("steps - 1")
        steps += [
            {"barrier": "all"},
            {"meta": {"evict": last}},
            {"barrier": "all"},
            {"by": team, "phase": "restart", "open": last, "do": transfers("read")},
        ]
    path = "hacc-{i}" if shared else "hacc-{i//ranks}.{i%ranks:08}"
    return {
        "params": given.params(
            particles=given.scaled(given.particles), header=size_literal(given.scaled(_HACC_HEADER))
        ),
        "teams": {} if shared else {"each": {"size": 1}},
        "files": {"particles": {"path": path, "api": given.api}},
        "steps": steps,
        "tables": {"width": _HACC_WIDTHS},
    }


def _xgc(given: Xgc, request: Request) -> Data:
    shared = given.layout == "shared"
    sizes: Data = {
        f"burst{number}": given.scaled(size)
        for number, size in enumerate(_XGC_BURSTS[given.bursts], start=1)
    }
    suffix = "{i}" if shared else "{i//ranks}.{i%ranks:08}"
    files = {f"{name}_file": {"path": f"{name}-{suffix}"} for name in sizes}
    step: list[Data] = [{"compute": "gap"}]
    for name in sizes:
        writing = {"write": {"bytes": name, "start": f"rank*{name}" if shared else 0}}
        file = f"{name}_file[{'t' if shared else 't*ranks + rank'}]"
        step += [
            {"barrier": "all"},
            {"phase": name, "open": file, "do": [writing, *given.syncing()]},
        ]
    requirements = []
    if given.planes:
        sizes |= {"planes": given.planes, "diagnostics": given.scaled(given.diagnostics)}
        requirements = [
            {"that": "planes <= ranks", "otherwise": "there are more planes than ranks"}
        ]
        files["plane"] = {"path": "diagnostics-{i//planes}.{i%planes:05}"}
        diagnostics = {
            "if": "rank % (ranks//planes) == 0 and rank // (ranks//planes) < planes",
            "phase": "diagnostics",
            "open": "plane[t*planes + rank // (ranks//planes)]",
            "do": [{"write": "diagnostics"}, *given.syncing()],
        }
        step += [{"barrier": "all"}, diagnostics]
    return {
        "params": given.params(**sizes),
        "require": requirements,
        "files": files,
        "steps": [{"for": {"t": "steps"}, "do": step}],
    }


def _chombo_loads(given: Chombo, seed: int) -> str:
    """Boxes, and values in each, of every level and every rank of one period."""
    chance = random.Random(seed)
    boxes, values = [], []
    for _ in range(given.levels * _LOAD_PERIOD // 2):
        # Neighbours differ from the mean in opposite directions.
        excess = chance.randint(-(given.boxes // 2), given.boxes // 2)
        boxes += [given.boxes + excess, given.boxes - excess]
        for depth in chance.choices((given.edge, given.edge // 2), weights=(3, 1), k=2):
            values.append(given.scaled(given.edge**2 * depth * given.components))
    totals = [count * size for count, size in zip(boxes, values, strict=True)]
    return columns_text({"boxes": boxes, "values": values, "total": totals})


def _chombo(given: Chombo, request: Request) -> Data:
    def summed(column: str, ranks: str) -> str:
        """A column's sum over the first `ranks` ranks, on this level."""
        first = f"before(load.{column}, row)"
        period = f"(before(load.{column}, row + {_LOAD_PERIOD}) - {first})"
        rest = f"before(load.{column}, row + {ranks}%{_LOAD_PERIOD}) - {first}"
        return f"{ranks}//{_LOAD_PERIOD}*{period} + {rest}"

    level: list[Data] = [
        {"let": {"row": f"level*{_LOAD_PERIOD}", "own": f"row + rank%{_LOAD_PERIOD}"}},
        {"let": {"boxes": summed("boxes", "ranks"), "offset": summed("total", "rank")}},
    ]
    for name, element, shape in (
        ("boxes", "i32", ["boxes", 6]),
        ("Processors", "i32", ["boxes"]),
        ("data:offsets=0", "i64", ["boxes + 1"]),
    ):
        dataset = {"name": f"level_{{level}}/{name}", "type": element}
        level.append({"define": dataset | {"shape": shape}})
        level.append({"if": "rank == 0", "write": dataset | {"count": shape}})
    cells = {"name": "level_{level}/data:datatype=0", "type": "f64"}
    level.append({"define": cells | {"shape": [summed("total", "ranks")]}})
    if given.collective:
        whole = {"start": ["offset"], "count": ["load.total[own]"], "collective": True}
        level.append({"write": cells | whole})
    else:
        box = {"start": ["offset + b*load.values[own]"], "count": ["load.values[own]"]}
        level.append({"for": {"b": "load.boxes[own]"}, "write": cells | box})
    body = [{"for": {"level": given.levels}, "do": level}, *given.syncing()]
    plot = {"phase": "visualisation", "open": "plot[t]", "do": body}
    return {
        "notes": ["The sizes of boxes, and their spread over ranks, are assumed."],
        "params": given.params(),
        "files": {"plot": {"path": "plot{i:06}.3d.hdf5", "api": "hdf5"}},
        "steps": [{"for": {"t": "steps"}, "do": [{"compute": "gap"}, plot]}],
        "tables": {"load": _chombo_loads(given, request.seed)},
    }


PRESETS = [
    Preset("vpic", "VPIC-IO: eight particle arrays a step, in one HDF5 file.", Vpic, _vpic),
    Preset("bdcats", "BD-CATS-IO: reads VPIC's particles in equal slices.", Particles, _bdcats),
    Preset("hacc", "HACC-IO: a header, then nine particle arrays from each rank.", Hacc, _hacc),
    Preset("xgc", "XGC: three synchronous bursts a step from every rank.", Xgc, _xgc),
    Preset("chombo", "Chombo: uneven boxes of an adaptive mesh, in HDF5.", Chombo, _chombo),
]
