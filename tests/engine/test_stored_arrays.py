"""Filters, fill values, growth, points and compressibility, seen from outside."""

import zlib

import h5py
import numpy as np
import pytest
from kept_runs import run_and_keep
from support import workload

from iotwin.plan.plan import lower
from iotwin.running.engine import describe_engine, list_operations
from iotwin.support.errors import InputError
from iotwin.transform.variant import Change, transform

pytestmark = pytest.mark.skipif(
    not describe_engine()["hdf5"], reason="the engine was built without HDF5"
)

GROWING = """
ranks: 2
verify: true
files: {f: {path: f.h5, api: hdf5, chunk_cache: 2MiB, chunk_slots: 101}}
steps:
- open: f
  do:
  - define: {name: x, shape: [0, 4000*ranks], limit: [unlimited, 4000*ranks], chunks: [2, 4000],
             filters: {shuffle: true, deflate: 4, fletcher32: true}, compressibility: 0.75}
- for: {t: 10}
  open: f
  do:
  - extend: {name: x, shape: [t+1, 4000*ranks]}
  - write: {name: x, start: [t, 4000*rank], count: [1, 4000], collective: true, release: t%2}
- open: f
  do:
  - read: {name: x, count: [10, 4000*ranks], points: 200, order: shuffled}
  - read: {name: x, count: [10, 4000*ranks], points: 20, at: point*point}
"""


def alone(*steps, api="hdf5"):
    body = ", ".join(steps)
    return workload(
        f"ranks: 1\nverify: true\nfiles: {{f: {{path: f.h5, api: {api}}}}}\n"
        f"steps: [{{open: f, do: [{body}]}}]"
    )


def test_a_compressed_dataset_grows_after_reopening(tmp_path):
    root = run_and_keep(workload(GROWING), tmp_path, verify=True)
    with h5py.File(root / "f.h5") as file:
        x = file["x"]
        assert (x.shape, x.maxshape, x.chunks) == ((10, 8000), (None, 8000), (2, 4000))
        assert (x.shuffle, x.compression_opts, x.fletcher32) == (True, 4, True)
        assert x.id.get_storage_size() / x.nbytes == pytest.approx(0.26, abs=0.02)


def test_fill_values_sparse_chunks_points_and_growth_along_any_axis(tmp_path):
    job = alone(
        "define: {name: a, type: u8, shape: [900, 900], chunks: [30, 30], fill: 7,"
        " allocate: incremental}",
        "write: {name: a, start: [35, 0], count: [5, 5]}",
        "read: {name: a, count: [900, 900]}",
        "define: {name: b, type: i64, shape: [9, 9]}",
        "write: {name: b, start: [1, 2], count: [4, 4], stride: [2, 2], points: 4, at: 5*point}",
        "define: {name: c, type: i64, shape: [100], compressibility: 0}",
        "write: {name: c, count: [100], points: 30}",
        "define: {name: d, shape: [3, 3], chunks: [8, 8], limit: [unlimited, unlimited]}",
        "write: {name: d, count: [3, 3]}",
        "extend: {name: d, shape: [5, 20]}",
        "write: {name: d, start: [4, 0], count: [1, 20]}",
        "extend: {name: d, shape: [4, 20]}",
        "read: {name: d, count: [4, 20]}",
    )
    with h5py.File(run_and_keep(job, tmp_path, verify=True) / "f.h5") as file:
        assert file["a"].id.get_storage_size() == 900 and file["a"][0, 0] == 7
        assert np.argwhere(file["b"][()]).tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]
        assert np.count_nonzero(file["c"]) == 30
        assert file["d"].shape == (4, 20)


def test_pnetcdf_has_points(tmp_path):
    job = alone(
        "define: {name: b, shape: [9, 9]}",
        "write: {name: b, count: [9, 9], points: 40, order: shuffled, collective: true}",
        "define: {name: whole, shape: [9, 9]}",
        "write: {name: whole, count: [9, 9]}",
        "read: {name: whole, count: [9, 9], points: 90}",
        api="pnetcdf",
    )
    run_and_keep(job, tmp_path, verify=True)
    assert lower(job).totals["pnetcdf"].bytes_read == 720


@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_files_of_bytes_compress_as_asked(share, tmp_path):
    text = f"""
ranks: 1
files:
  f: {{path: f, compressibility: {share}}}
  g: {{path: g, compressibility: {share}, origin: prepared}}
steps:
- {{open: f, do: [write: 2MiB, write: {{bytes: 100k, transfer: 100}}]}}
- {{open: g, do: [read: 1MiB]}}
"""
    root = run_and_keep(workload(text), tmp_path, verify=share > 0.5)
    for data in ((root / name).read_bytes() for name in "fg"):
        assert len(zlib.compress(data)) / len(data) == pytest.approx(1 - share, abs=0.015)


def test_the_listing_shows_it_all():
    calls = list(list_operations(lower(workload(GROWING)), 0))
    assert {"limit": [-1, 8000], "deflate": 4, "allocate": "incremental"}.items() < calls[1].items()
    operations = [call["operation"] for call in calls]
    assert (operations.count("extend"), operations.count("release")) == (10, 5)
    assert [(c["points"], c["bytes"]) for c in calls if "points" in c] == [(200, 1600), (20, 160)]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("shape: [t+1, 4000*ranks]", "shape: [t+1, 8001]", "does not fit the 'limit'"),
        ("shape: [t+1,", "shape: [t,", "ends at 10 along axis 0"),
        ("limit: [unlimited, 4000*ranks],", "", "with a 'limit'"),
        ("unlimited, 4000*ranks", "9, 7", "larger than its 'limit'"),
        ("shape: [t+1,", "shape: [t+1+rank,", "the extension"),
        ("collective: true,", "", "must write together"),
        ("chunks: [2, 4000],", "", "needs 'chunks'"),
        ("0.75", "75", "between 0 and 1"),
        ("points: 20,", "", "'at' needs 'points'"),
        ("count: [10, 4000*ranks], points: 200", "count: [0, 1], points: 1", "no elements"),
        ("hdf5, chunk_cache: 2MiB, chunk_slots: 101", "pnetcdf", "needs api hdf5"),
    ],
)
def test_refusals(old, new, complaint):
    with pytest.raises(InputError, match=complaint):
        lower(workload(GROWING.replace(old, new)))


@pytest.mark.parametrize(
    ("change", "loss"),
    [
        ({"api": "pnetcdf"}, "PnetCDF has no filters"),
        ({"api": "pnetcdf", "volume": 2}, "largest shape from the start"),
        ({"api": "posix"}, "Filters are gone"),
        ({"collective": False}, "Writes stay collective"),
        *(({key: value}, "") for key, value in [("volume", 0.3), ("ranks", 3), ("layout", "n-n")]),
    ],
)
def test_variants_run(change, loss, tmp_path):
    variant = transform(workload(GROWING), Change(**change))
    assert loss in " ".join(variant.losses)
    run_and_keep(variant.workload.but(verify=False), tmp_path)
    written = lower(variant.workload).totals[change.get("api", "hdf5")].bytes_written
    assert written == 320_000 * change.get("ranks", 2) * change.get("volume", 1)
