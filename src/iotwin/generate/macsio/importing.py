"""From MACSio's options to a Workload."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from iotwin.generate.macsio.arguments import FILE_EACH, MacsioOptions, read_command_line
from iotwin.generate.macsio.plugins import part_shape, plugin_program, total_parts
from iotwin.generate.mesh.program import mesh_program
from iotwin.generate.mesh.simulation import Output, Simulation, grown
from iotwin.generate.presets.preset import MeasureFiles, Request
from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX
from iotwin.workload.builder import Builder
from iotwin.workload.model import Fitted, Workload
from iotwin.workload.validation import building


def macsio_workload(words: Sequence[str], request: Request) -> Workload:
    options, idle = read_command_line(words)
    notes = [f"These change no dump: {', '.join(idle)}."] * bool(idle)
    if options.compute_work_intensity > 1:
        notes.append("Compute time is slept, whatever --compute_work_intensity says.")
    if options.needs_mesh_model() and "part_type" in options.model_fields_set:
        notes.append("Parts are flat arrays of doubles, whatever --part_type says.")
    with building("macsio"):
        weights = grown(options.growth(), options.num_dumps)
        part = max(8 * math.prod(part_shape(options)), options.plot_part_size)
        values = total_parts(options, request.ranks) * options.vars_per_part
        if part * values * max(weights) > INT64_MAX // 2:
            raise InputError("a dump's size does not fit in 64 bits")
        if options.needs_mesh_model():
            builder = _mesh_program(options, request.ranks, weights, request.measure_files)
        else:
            builder = plugin_program(options, request.ranks, weights)
    builder.description = "Imported from MACSio."
    builder.ranks, builder.seed, builder.notes = request.ranks, request.seed, notes + builder.notes
    return builder.build("macsio")


def _mesh_program(
    options: MacsioOptions, ranks: int, weights: Sequence[float], measure_files: MeasureFiles
) -> Builder:
    """The fork's time steps and plots, in TyphonIO's hierarchy."""
    values = total_parts(options, ranks) * options.vars_per_part
    moments = list(accumulate(options.gaps(), initial=0.0))
    common: dict[str, Any] = {
        "variables": options.vars_per_part,
        "parts": math.ceil(options.avg_num_parts),
        "coordinates": 0,
        "collective": not options.no_collective,
    }
    size = 8 * math.prod(part_shape(options)) * values
    outputs = [
        Output(
            "checkpoint",
            "checkpoint",
            sizes=[round(size * weight) for weight in weights],
            times=moments[1:-1],
            files=min(options.files or 1, ranks),
            file_each=options.files == FILE_EACH,
            turns=options.files is not None,
            sync=False,
            **common,
        )
    ]
    if options.num_plots:
        # The plots divide the run's time steps evenly, and take on the growth of the checkpoints
        # that were written before the previous plot.
        positions = np.arange(options.num_plots) * (options.num_dumps + 1) / options.num_plots
        times = np.interp(positions, range(len(moments)), moments).tolist()
        growth = [weights[min(int(position), len(weights) - 1)] for position in (0, *positions)]
        sizes = [round(options.plot_part_size * values * weight) for weight in growth[:-1]]
        outputs.append(
            Output("visualisation", "visualisation", sizes, times, appended=True, **common)
        )
    simulation = Simulation(
        outputs,
        duration=moments[-1],
        prefix=f"{options.filebase}_",
        extension=options.fileext or "h5",
    )
    basis = "parts times variables times the part size, in the layout of the 'mesh' preset"
    builder = mesh_program(simulation, ranks, measure_files)
    builder.fit = [Fitted(quantity="size of each dump", basis="inferred", note=basis)]
    return builder
