from pathlib import Path

from spack.package import Executable, depends_on, license, mkdirp, symlink, variant, version
from spack_repo.builtin.build_systems.generic import Package


class Iotwin(Package):
    """Turns Darshan logs into anonymous I/O twins, runs them over MPI, and benchmarks storage."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[5].as_uri()

    license("BSD-3-Clause")
    version("main", branch="main")

    variant("hdf5", default=True, description="Run HDF5 workloads")
    variant("pnetcdf", default=True, description="Run PnetCDF workloads")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.18:", type="build")
    depends_on("python@3.11:+ssl", type=("build", "link", "run"))
    depends_on("mpi")
    depends_on("hdf5@1.10:+mpi", when="+hdf5")
    depends_on("parallel-netcdf", when="+pnetcdf")

    def setup_build_environment(self, env):
        env.set("IOTWIN_MPI", self.spec["mpi"].mpicc)
        if self.spec.satisfies("+hdf5"):
            env.set("HDF5_ROOT", self.spec["hdf5"].prefix)
        if self.spec.satisfies("+pnetcdf"):
            env.set("PnetCDF_ROOT", self.spec["parallel-netcdf"].prefix)

    def install(self, spec, prefix):
        # Spack's polars, typer and scikit-build-core are too old, so pip brings the Python parts.
        private = prefix.libexec.iotwin
        spec["python"].command("-m", "venv", private)
        wanted = ";".join(name for name in ("hdf5", "pnetcdf") if spec.satisfies(f"+{name}"))
        Executable(private.bin.pip)("install", f"-Ccmake.define.IOTWIN_LIBRARIES={wanted}", ".")
        mkdirp(prefix.bin)
        symlink(private.bin.iotwin, prefix.bin.iotwin)
