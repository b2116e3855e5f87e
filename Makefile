# `make demo` builds all that it needs, into .conda-env/ or else .venv/, and runs the main job.

CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
ENV := $(CURDIR)/$(if $(CONDA),.conda-env,.venv)
export PATH := $(ENV)/bin:$(PATH)
# Container images often set this, and every start of the editable install would then compile it anew.
unexport PYTHONDONTWRITEBYTECODE

NATIVE := $(shell find native -name '*.c' -o -name '*.cpp' -o -name '*.h')
FORMATTED := $(NATIVE) $(wildcard tests/bed/*.c benchmarks/programs/*.c benchmarks/programs/inputs/*.c)
# One worker more than two cores can keep busy, since many tests wait for a timeout or a disk.
PYTEST := pytest -q -n 3 --dist worksteal
CMAKE_OPTIONS := -DCMAKE_PREFIX_PATH="$(ENV)" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: demo install test test-slow test-cluster test-sanitizers test-openmpi test-hdf5
.PHONY: test-pip sanitizers-engine openmpi-engine lint lint-python lint-native format bench

demo: install
	iotwin demo

install: $(ENV)/.installed

$(ENV)/.created: environment.yml
ifeq ($(CONDA),)
	python3 -m venv "$(ENV)"
else ifeq ($(notdir $(CONDA)),micromamba)
	"$(CONDA)" $(if $(wildcard $(ENV)/conda-meta),install,create) -q -y -p "$(ENV)" -f $<
else
	"$(CONDA)" env $(if $(wildcard $(ENV)/conda-meta),update,create) -q -p "$(ENV)" -f $<
endif
	touch "$@"

$(ENV)/.installed: $(ENV)/.created pyproject.toml CMakeLists.txt $(NATIVE) $(wildcard native/*/CMakeLists.txt)
ifeq ($(CONDA),)
	pip install -q -e '.[dev]'
else
	pip install -q 'scikit-build-core>=1.2,<2'
	pip install -q --no-build-isolation -Cbuild-dir=build/package -e '.[dev]'
endif
	touch "$@"

test: install
	$(PYTEST)

test-slow: install
	$(PYTEST) -m 'slow and not cluster' --ignore tests/installation/test_pip.py

# Installs the last commit with pip into new virtual environments, which takes three builds.
test-pip: install build/openmpi-env/bin/mpicc build/tools/gcc-8 \
  $(addprefix build/tools/python-3.,11 12 13 14)
	IOTWIN_TEST_OPENMPI=$(CURDIR)/build/openmpi-env IOTWIN_TEST_TOOLS=$(CURDIR)/build/tools \
	  pytest -q -m slow tests/installation/test_pip.py

build/tools/python-%:
	"$(CONDA)" create -q -y -p "$(CURDIR)/$@" --override-channels -c conda-forge python=$*

build/tools/gcc-8:
	"$(CONDA)" create -q -y -p "$(CURDIR)/$@" --override-channels -c conda-forge \
	  gxx_linux-64=8 'hdf5=1.10.6=mpi_mpich*'

test-cluster: install
	python benchmarks/fidelity.py --install loader fortran
	python tests/bed run --slurm --grid-engine -- pytest -q -m cluster

sanitizers-engine: install
	cmake -S native/engine -B build/sanitizers $(CMAKE_OPTIONS) -DIOTWIN_TESTS=ON \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS='$(SANITIZERS)' >/dev/null
	cmake --build build/sanitizers -j 2

# The engine's tests, against a build with AddressSanitizer and UBSan.
test-sanitizers: sanitizers-engine
	build/sanitizers/tests/interpreter-tests
	IOTWIN_ENGINE=$(CURDIR)/build/sanitizers/iotwin-engine \
	  ASAN_OPTIONS=detect_leaks=0:suppressions=$(CURDIR)/tests/asan-suppressions.txt \
	  $(PYTEST) tests/engine tests/plan tests/fuzz/test_plans.py -k 'not memory and not darshan'

openmpi-engine: install build/openmpi-env/bin/mpicc
	cmake -S native/engine -B build/openmpi -DIOTWIN_LIBRARIES= -DCMAKE_BUILD_TYPE=None \
	  -DMPI_HOME=$(CURDIR)/build/openmpi-env \
	  -DMPI_C_COMPILER=$(CURDIR)/build/openmpi-env/bin/mpicc \
	  -DMPIEXEC_EXECUTABLE=$(CURDIR)/build/openmpi-env/bin/mpiexec >/dev/null
	cmake --build build/openmpi -j 2

# The engine's tests, against a build for Open MPI.
test-openmpi: openmpi-engine
	IOTWIN_ENGINE=$(CURDIR)/build/openmpi/iotwin-engine \
	  $(PYTEST) tests/engine tests/faults -k 'not darshan'

build/openmpi-env/bin/mpicc:
	"$(CONDA)" create -q -y -p "$(CURDIR)/build/openmpi-env" -c conda-forge openmpi=5.0

# The connector against real HDF5 headers and h5py's own test suite.
test-hdf5: install
	tests/features/trace/hdf5_suites.sh build/hdf5-suites

lint: lint-python lint-native

lint-python: install
	ruff format --check .
	ruff check .
	mypy
	lint-imports

lint-native: install
	clang-format --dry-run -Werror $(FORMATTED)
	.ci/clang-tidy

format: install
	ruff format .
	clang-format -i $(FORMATTED)

bench: install
	python benchmarks/engine_speed.py
	python benchmarks/engine_scale.py
