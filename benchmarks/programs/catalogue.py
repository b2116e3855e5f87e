"""The programs. Commands are shell words, in which {inputs} is the folder of their inputs."""

from pathlib import Path
from typing import NamedTuple

INPUTS = Path(__file__).resolve().with_name("inputs")


class Program(NamedTuple):
    environment: str
    # {steps} is `steps` times the length that is asked for, and {built} holds what `build` made.
    command: str
    steps: int
    # 0 is a program without MPI.
    ranks: int = 2
    # Shell lines, neither timed nor counted. `prepare` makes the files that a job starts with.
    prepare: str = ""
    build: str = ""


PROGRAMS = {
    "lammps": Program(
        "lammps",
        "lmp -in {inputs}/melt.lammps -var steps {steps}",
        steps=300,
        prepare="lmp -in {inputs}/crystal.lammps -log none",
    ),
    "espresso": Program(
        "espresso",
        "pw.x -in silicon.pw",
        steps=2,
        prepare="ld1.x <{inputs}/silicon.ld1 && rm -f ld1* && "
        "sed s/STEPS/{steps}/ {inputs}/silicon.pw >silicon.pw",
    ),
    "fenics-hdf5": Program("fenics", "python {inputs}/heat.py hdf5 {steps}", steps=24),
    "fenics-adios2": Program("fenics", "python {inputs}/heat.py adios2 {steps}", steps=12),
    "netcdf-collective": Program("arrays", "python {inputs}/ocean.py collective {steps}", steps=12),
    "netcdf-independent": Program(
        "arrays", "python {inputs}/ocean.py independent {steps}", steps=4
    ),
    "pnetcdf": Program(
        "arrays",
        "{built}/weather {steps}",
        steps=16,
        build="MPICH_CC=cc mpicc -O2 {inputs}/weather.c -o weather -lpnetcdf -lm",
    ),
    "zarr": Program("arrays", "python {inputs}/survey.py {steps}", steps=5, ranks=0),
    "loader": Program(
        "arrays",
        "python {inputs}/training.py {steps}",
        steps=3,
        ranks=0,
        prepare="python {inputs}/training.py prepare",
    ),
    "fortran": Program(
        "fortran",
        "{built}/records {steps}",
        steps=7,
        ranks=0,
        prepare="seq 5000 >deck.txt",
        build="gfortran -O1 {inputs}/records.f90 -o records",
    ),
    "pipeline": Program(
        "system",
        "sh {inputs}/pipeline.sh {steps}",
        steps=2,
        ranks=0,
        prepare="sh {inputs}/pipeline.sh prepare",
    ),
    "mdtest": Program("peers", "mdtest -d tree -n 21 -z 2 -b 2 -u -w 3901 -e 3901 -i {steps}", 1),
    "ior": Program("peers", "ior -a POSIX -F -w -r -C -e -t 64k -b 1m -s {steps} -o data", 6),
}
