"""The heat equation in FEniCSx, saved through HDF5 or ADIOS2: heat.py hdf5|adios2 STEPS"""

import sys

import numpy as np
import ufl
from dolfinx import fem, io, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

library, steps = sys.argv[1], int(sys.argv[2])
domain = mesh.create_unit_square(MPI.COMM_WORLD, 128, 128)
space = fem.functionspace(domain, ("Lagrange", 1))
heat = fem.Function(space, name="temperature")
heat.interpolate(lambda x: np.exp(-30 * ((x[0] - 0.4) ** 2 + (x[1] - 0.6) ** 2)))
trial, test = ufl.TrialFunction(space), ufl.TestFunction(space)
problem = LinearProblem(
    (trial * test + 1e-4 * ufl.dot(ufl.grad(trial), ufl.grad(test))) * ufl.dx,
    heat * test * ufl.dx,
    petsc_options_prefix="heat",
    petsc_options={"ksp_type": "cg", "pc_type": "jacobi"},
)


def solved():
    for step in range(steps):
        heat.x.array[:] = problem.solve().x.array
        yield step * 1e-4


if library == "hdf5":
    with io.XDMFFile(domain.comm, "results/heat.xdmf", "w") as output:
        output.write_mesh(domain)
        for time in solved():
            output.write_function(heat, time)
else:
    with io.VTXWriter(domain.comm, "results/heat.bp", [heat], engine="BP5") as output:
        for time in solved():
            output.write(time)
