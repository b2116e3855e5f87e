#!/usr/bin/env bash
# Checks the connector against real HDF5s: its header against theirs, h5py's test suite with and
# without it on this environment's HDF5 and on the wheel's, and the same under ASan and UBSan.
#
#   tests/features/trace/hdf5_suites.sh [WORK_DIRECTORY]
#
# Run it in the conda environment. It fetches the h5py and netCDF4 wheels and HDF5 2's headers.
# A work directory that is given is kept, and what was fetched into it is used again.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
source=$here/../../../native/vol
if [ $# -gt 0 ]; then
  mkdir -p "$1" && work=$(cd "$1" && pwd)
else
  work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT
fi
cd "$work"
prefix=$(python -c 'import sys; print(sys.prefix)')
export UCX_MEM_EVENTS=no
unset HDF5_VOL_CONNECTOR HDF5_PLUGIN_PATH

echo "== Fetching"
if [ ! -x wheels/bin/pytest ]; then
  python -m venv wheels
  wheels/bin/pip install --quiet --only-binary :all: h5py==3.16.0 'netCDF4>=1.7,<2' pytest
fi
if [ ! -f hdf5-2/include/hdf5.h ]; then
  micromamba create --quiet --yes --no-deps -p "$work/hdf5-2" -c conda-forge 'hdf5>=2,<3=nompi*'
fi

echo "== The header"
python "$here/abi_names.py" "$source/hdf5_abi.h" > listed.inc
cc -I. -I"$source" "$here/abi_check.c" -o abi
./abi > own.txt
for headers in "$prefix/include" "$work/hdf5-2/include"; do
  real=(-DIOTWIN_REAL_HDF5 -I"$headers" -I. -I"$source" -I"$source/..")
  cc "${real[@]}" "$here/abi_check.c" -o abi
  ./abi | diff own.txt -
  # With the real types, the compiler checks the signature of every callback.
  cc "${real[@]}" -D_GNU_SOURCE -fsyntax-only -Werror=incompatible-pointer-types \
    "$source"/*.c "$source"/*/*.c
  echo "$(wc -l < own.txt) values agree with $headers"
done

echo "== Building"
cmake -S "$source" -B plain > /dev/null
cmake --build plain -j 2 > /dev/null
cmake -S "$source" -B sanitized -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_C_FLAGS="-O1 -fsanitize=address,undefined -fno-sanitize-recover=all" > /dev/null
cmake --build sanitized -j 2 > /dev/null

# Runs h5py's suite and leaves NAME.passed. The ros3 tests need the network, and the mpi tests MPI.
suite() {
  local name=$1 python=$2
  shift 2
  rm -rf "$name" && mkdir "$name"
  (cd "$name" && env "$@" timeout 900 "$python" -m pytest --pyargs h5py.tests -q -rA --tb=short \
    -p no:cacheprovider -c /dev/null --rootdir . -k 'not ros3 and not mpi and not MPI' > log 2>&1) || true
  { grep '^PASSED' "$name/log" || true; } | sort > "$name.passed"
  echo "$name: $(tail -n 1 "$name/log")"
}
traced() { echo "HDF5_PLUGIN_PATH=$work/$1" HDF5_VOL_CONNECTOR=iotwin "IOTWIN_TRACE_DIR=$work/$2/trace"; }

# Fails unless all that passes natively also passes traced, and was really traced.
same_as() {
  [ "$(wc -l < "$1.passed")" -gt 500 ] || { tail -n 30 "$1/log"; exit 1; }
  comm -23 "$1.passed" "$2.passed" > lost.txt
  if [ -s lost.txt ]; then
    tail -n 20 "$2/log"
    echo "These pass only natively, not in $2:"
    head -n 20 lost.txt
    exit 1
  fi
  python -c "
import pathlib, sys
from iotwin.recording.reading import read_recording
writes = read_recording(pathlib.Path('$2/trace')).usage.totals().writes
print(f'$2: as native, with {writes} writes recorded')
sys.exit(writes < 500)"
}

echo "== h5py's suite"
sanitizers=("LD_PRELOAD=$(cc -print-file-name=libasan.so)")
sanitizers+=("ASAN_OPTIONS=detect_leaks=0:suppressions=$here/../../asan-suppressions.txt")
# shellcheck disable=SC2046
{
  suite conda python && suite conda-traced python $(traced plain conda-traced) &&
    suite wheel "$work/wheels/bin/python"
} &
# shellcheck disable=SC2046
{
  suite wheel-traced "$work/wheels/bin/python" $(traced plain wheel-traced)
  suite wheel-sanitized "$work/wheels/bin/python" $(traced sanitized wheel-sanitized) "${sanitizers[@]}"
}
wait
same_as conda conda-traced
same_as wheel wheel-traced
same_as wheel wheel-sanitized

echo "== Two HDF5s in one process, and parallel HDF5, under the sanitizers"
rm -rf both && mkdir both && cd both
mpicc "$here/programs/parallel.c" -lhdf5 -o parallel
# shellcheck disable=SC2046
for order in "h5py netCDF4" "netCDF4 h5py"; do
  env $(traced sanitized both) "${sanitizers[@]}" ../wheels/bin/python "$here/programs/two_copies.py" $order
done
# shellcheck disable=SC2046
timeout 120 mpiexec -n 2 env $(traced sanitized both) "${sanitizers[@]}" ./parallel
PYTHONPATH="$here/../.." python -c "
import pathlib
from tracing_support import trace_events
writes = trace_events(pathlib.Path('trace')).filter(operation='dataset_write')
counts = dict(writes['name'].value_counts().iter_rows())
assert counts == {'/by_h5py': 100, '/by_netcdf': 100, '/plain': 2, '/transformed': 2}, counts"
echo "All checks passed"
