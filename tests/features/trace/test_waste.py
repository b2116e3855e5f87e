"""Findings about what HDF5 moves beyond what was asked, and the compression ratio."""

import h5py
import numpy as np
import polars as pl
import pytest
from tracing_support import modelled_and_counted, run_script, trace_report

from iotwin.features.trace import traffic
from iotwin.features.trace.buffers import piece_elements
from iotwin.recording.readers import blocks
from iotwin.recording.readers.hdf5.model import Form

# Each fault has a healthy counterpart, whose name begins with "fine".
SCRIPT = """
noise = np.random.default_rng(1).integers(256, size=(1024, 1024), dtype='u1')
with h5py.File('a.h5', 'w', rdcc_nbytes=2**18) as f:
    def made(name, **options): return f.create_dataset(name, data=noise // 64, **options)
    down, stepped = (f.create_dataset(name, (2000, 256), 'f4') for name in ('down', 'stepped'))
    rows = f.create_dataset('fine rows', (256, 2000), 'f4')
    tall = f.create_dataset('fine columns', (2000, 256), 'f4', chunks=(2000, 1))
    for n in range(4): down[:, n] = tall[:, n] = rows[n] = np.ones(2000)
    for n in range(1100): stepped[n, 0] = n
    made('sieved'); made('fine whole')
    made('chunked', chunks=(1024, 64), compression=1)
    made('fine chunks', chunks=(8, 1024), compression='lzf')
    f.create_dataset('noise', data=noise, compression=1)
    sparse = f.create_dataset('fine sparse', (64, 2**16), 'u1', chunks=(1, 2**16), compression=1)
    sparse[3] = noise[:64].ravel() // 16
    del sparse
with h5py.File('a.h5', rdcc_nbytes=2**18) as f:
    sieved, chunked, fine = f['sieved'], f['chunked'], f['fine chunks']
    for n in range(3): sieved[:, n]
    for n in range(5): chunked[n]
    for n in range(64): fine[n]
    f['fine whole'][...]
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS); access.set_sieve_buf_size(0)
    unsieved = h5py.File(h5py.h5f.open(b'wide.h5', h5py.h5f.ACC_RDONLY, access))
    unsieved['across'][:, 7]; unsieved['fine along'][7]; unsieved.close()
    f = h5py.File('found.h5'); f['fine found'][:512]; f.close()"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waste")
    with h5py.File(folder / "found.h5", "w") as file:
        values = np.random.default_rng(1).integers(4, size=(100, 512), dtype="u1").ravel()
        file.create_dataset("fine found", data=values, chunks=(512,), compression=1)
    with h5py.File(folder / "wide.h5", "w") as file:
        file["across"], file["fine along"] = np.ones((2000, 16)), np.ones((16, 2000))
    run_script(SCRIPT, folder)
    return folder


def blamed(report):
    return {
        found["kind"]: (found["calls"], sorted(name.split(":/")[1] for name in found["objects"]))
        for found in report["findings"]
    }


def test_the_exact_cause_is_named_once_and_nothing_healthy_is(folder):
    report = trace_report(folder / "trace")
    found = blamed(report)
    # Rows of a chunk that stays in the cache cover only parts of it, but are read once.
    assert found.pop("chunk_misaligned") == (64, ["fine chunks"])
    assert found == {
        "column_writes": (1104, ["down", "stepped"]),
        "column_reads": (1, ["across"]),
        "read_amplification": (8, ["chunked", "sieved"]),
        "poor_compression": (1, ["noise"]),
    }
    seconds = [one["seconds"] for one in report["findings"]]
    assert seconds == sorted(seconds, reverse=True)
    for one in report["findings"]:
        assert one["least_seconds"] <= one["seconds"] <= one["most_seconds"]
        if one["kind"] == "read_amplification":
            assert "asked for 8 KiB, and HDF5 read about 8 MiB" in one["evidence"]


def test_neither_batches_nor_the_limit_on_runs_change_the_findings(folder, monkeypatch):
    whole = trace_report(folder / "trace")
    monkeypatch.setattr(blocks, "BATCH_ROWS", 1)
    monkeypatch.setattr(traffic, "_MOST_RUNS", 300)
    parted = trace_report(folder / "trace")
    assert blamed(parted) == blamed(whole) and parted["compression"] == whole["compression"]


def test_compression_ratios_are_those_in_the_file_and_ranked_by_seconds(folder):
    rows = trace_report(folder / "trace")["compression"]
    assert len(rows) == 5 and rows == sorted(rows, key=lambda row: -row["seconds"])
    for row in rows:
        with h5py.File(row["file"]) as file:
            dataset = file[row["name"]]
            data = dataset.id.get_num_chunks() * np.prod(dataset.chunks)
            assert row["ratio"] == pytest.approx(data / dataset.id.get_storage_size(), rel=0.05)


def test_the_model_moves_the_bytes_that_the_kernel_counts(tmp_path):
    cases = modelled_and_counted(tmp_path, seed=2, cases=14)

    def misses(guess):
        error = (pl.col(guess) - pl.col("counted")).abs()
        return cases.filter(error > 0.25 * pl.col("counted") + 2**16).height

    assert misses("moved") <= 1 and misses("asked") >= 6


@pytest.mark.parametrize("seed", range(3))
def test_a_piece_is_a_run_of_selected_elements(seed):
    random = np.random.default_rng(seed)
    for _ in range(50):
        blocks_, counts = random.integers(1, 4, (2, 3))
        strides = blocks_ + random.integers(2, size=3)
        # A gap at the end of a row keeps its last piece apart from the next row's first.
        extent = counts * strides + random.integers(2, size=3)
        form = Form(
            "hyperslab", *(tuple(one.tolist()) for one in (extent, counts, strides, blocks_))
        )
        along = [
            (np.arange(n) % s < b) & (np.arange(n) < c * s)
            for n, c, s, b in zip(*form[1:5], strict=True)
        ]
        chosen = np.einsum("i,j,k->ijk", *along).ravel()
        assert piece_elements(form, form.extent) == np.argmin(np.append(chosen, False))
