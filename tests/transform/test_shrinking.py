"""A shrunk twin keeps nothing of the larger job but each kind of its I/O; sleep and blur."""

import re
from itertools import combinations
from math import gcd

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EXAMPLES, iotwin, iotwin_json, refusal_of, workload

from iotwin.features.kit.command import make_kit
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.transform.blurring import Blur
from iotwin.transform.variant import Change, transform
from iotwin.workload.file import format_workload, parse_workload

seeds = st.integers(0, 2**128)


def twin(ranks):
    """Every number that grows with the job is written out, as a fitter does."""
    return workload(f"""
description: A twin of {ranks} ranks.
notes: ["Left out: {ranks * 1.5} MiB read ({ranks / 100}% of the log's)."]
lacks: [{{kind: partial, sentence: "{ranks:,} files are missing.", files: {ranks}}}]
fit: [{{quantity: sizes, basis: observed, note: "of {ranks} records"}}]
ranks: {ranks}
params: {{n: {ranks}}}
teams: {{rank{ranks - 1}: {{from: {ranks - 1}, count: 1}}}}
tables: {{calls: "3*{ranks}"}}
files:
  input: {{path: "d{{i//{ranks}}}/f{{i}}", origin: prepared, size: 900, count: {2 * ranks}}}
  out: {{path: out, api: mpiio, hints: {{cb_nodes: {ranks}}}}}
  mesh: {{path: mesh.h5, api: hdf5}}
  log: {{path: "f{2 * ranks}", api: stdio}}
steps:
- {{for: {{t: 2}}, open: "input[t*n + rank]", do: [read: 900]}}
- open: out
  do:
  - write: {{sizes: [[1000, "calls[rank]"]], start: rank*1000, stride: {ranks * 1000}}}
  - write: {{bytes: 70, start: {ranks * 3000} + rank*70}}
- open: mesh
  do:
  - define: {{name: rho, shape: [{ranks * 8}, 50]}}
  - write: {{name: rho, start: [rank*8, 0], count: [8, 50], collective: true}}
- {{by: rank{ranks - 1}, open: log, do: [write: 10, sync: storage]}}
""")


def shrunk(job, **change):
    return transform(job, Change(**change), conceal=True)


def calls(plan):
    return [call for rank in range(plan.ranks) for call in list_operations(plan, rank)]


@settings(max_examples=4)
@given(st.integers(20, 3000), st.integers(2, 5), st.sampled_from([None, 0.5]))
def test_jobs_of_any_width_shrink_to_the_same_text(ranks, few, volume):
    one, other = (shrunk(twin(n), ranks=few, volume=volume).workload for n in (ranks, 17))
    # The sample may differ from the whole in one job only, and the notes then say so.
    assert format_workload(one.but(notes=[])) == format_workload(other.but(notes=[]))
    assert not re.search(r"\d", " ".join(one.notes))


def test_no_file_of_the_kit_holds_the_larger_job(tmp_path):
    made = shrunk(twin(7919), ranks=3)
    assert "3 of the original 7,919" in made.losses[0]
    with pytest.raises(InputError, match="holds only its own ranks"):
        lower(made.workload, Binding(ranks=7919))
    make_kit(made.workload, tmp_path / "kit")
    for path in (path for path in (tmp_path / "kit").rglob("*") if path.is_file()):
        assert not re.search(rb"7,?91[89]|\xee\x1e\0\0|\xef\x1e\0\0", path.read_bytes()), path
    assert "written anew" in (tmp_path / "kit/DISCLOSURE.txt").read_text()
    assert shrunk(made.workload, ranks=6).plan.ranks == 6


def test_a_workload_of_formulas_stays_one_and_its_kit_says_so(tmp_path):
    ior, binding = load_workload("ior")
    made = transform(ior, Change(ranks=2), binding, conceal=True)
    make_kit(made.workload, tmp_path / "kit")
    said = " ".join((tmp_path / "kit/DISCLOSURE.txt").read_text().split())
    assert "any number of ranks" in said
    assert made.workload.params and all(f"parameter {name}:" in said for name in ior.params)


THREADS = """
fit: [{quantity: order, basis: observed}]
ranks: 2
params: {n: 6}
queues: {ready: {capacity: n//2}}
tables: {size: [9000, 700, 81000, 5000, 64000, 3300, 777777]}
names: {sample: [a, b, c, d, e, f, unused]}
files:
  input: {path: "{sample[i]}", root: fast, origin: prepared, size: "size[i]"}
  folder: {path: "d{i}"}
  out: {path: "d{i//2}/f{i}"}
steps:
- meta: {mkdir: "folder[rank]"}
- for: {k: n}
  spawn: loader
  workers: 2
  do: [{open: "input[perm(k, n, rank)]", do: [read: all]}, put: ready]
- {for: {k: n}, do: [take: ready, compute: (k + 1)*1ms]}
- open: out[2*rank]
- {for: {k: 3}, write: 1000 + k*50000}
- close: out[2*rank]
- meta: {rename: "out[2*rank]", to: "out[2*rank + 1]"}
"""


def test_writing_a_variant_anew_changes_no_call():
    made = shrunk(workload(THREADS), volume=0.3)
    assert calls(made.plan) == calls(transform(workload(THREADS), Change(volume=0.3)).plan)
    assert not re.search(r"unused|777777|81000|0\.3", format_workload(made.workload))


REWRITTEN = """
fit: [{quantity: order, basis: observed}]
ranks: 1
files:
  f: {path: f}
  input: {path: in, origin: prepared, size: 9, count: 1}
steps:
- for: {pass: PASSES}
  do:
  - {open: f, mode: write, flags: [truncate], do: [{for: {k: 9 - pass}, write: 1001}]}
  - {open: f, mode: read, do: [read: (9 - pass)*1001]}
"""


@pytest.mark.slow
@pytest.mark.parametrize("passes", "12")
def test_reads_that_rounding_takes_past_the_writes_still_run(passes, tmp_path):
    made = shrunk(workload(REWRITTEN.replace("PASSES", passes)), volume=0.5)
    assert made.workload.files["f"].origin == "created"
    (tmp_path / "twin.yaml").write_text(format_workload(made.workload))
    iotwin("run", tmp_path / "twin.yaml", "--dir", tmp_path, "-o", tmp_path / "results")


def test_a_call_through_a_view_shrinks():
    text = """
ranks: 2
files: {f: {path: f, api: mpiio}}
steps:
- open: f
  do:
  - for: {z: 3}
    write: {sizes: [[800, z + 1]], start: z*8000 + rank*800, stride: 1600, gather: all}
"""
    totals = shrunk(workload(text), volume=0.25).plan.totals["mpiio"]
    assert (totals.writes, totals.bytes_written) == (2, 2 * 6 * 200)


def test_what_cannot_be_concealed_is_said():
    text = THREADS + "- {for: {t: 3}, deadline: 9s, reached: done, compute: 1ms}"
    assert "still tell of the larger job" in shrunk(workload(text), volume=0.5).workload.notes[-1]
    with pytest.raises(InputError, match="cannot be blurred"):
        shrunk(workload(text), blur=Blur(0.1, 1))


RARE = {
    "POSIX writes": 'open: "own[rank]", do: [write: 3]',
    "stdio reads": 'open: "text[rank]", do: [read: 2]',
    "POSIX syncs": 'open: "input[rank]", do: [sync: storage]',
    "'mkdir' calls": 'meta: {mkdir: "folder[rank]"}',
    "I/O in threads": 'spawn: helper, do: [meta: {stat: "input[rank]"}]',
}


@settings(max_examples=8)
@given(st.lists(st.integers(0, 39), min_size=5, max_size=5), st.integers(1, 6))
def test_each_kind_of_io_is_kept_or_listed(doers, ranks):
    text = """
ranks: 40
files:
  input: {path: "in{i}", origin: prepared}
  own: {path: "own{i}"}
  text: {path: "text{i}", api: stdio, origin: prepared}
  folder: {path: "d{i}"}
steps:
- {open: "input[rank]", do: [read: 1m]}
"""
    steps = zip(doers, RARE.values(), strict=True)
    text += "".join(f"- {{if: rank == {rank}, {step}}}\n" for rank, step in steps)
    made = shrunk(workload(text), ranks=ranks, volume=0.001)
    done = {call["operation"] for call in calls(made.plan)}
    posix, stdio = made.plan.totals["posix"], made.plan.totals.get("stdio")
    kept = posix.bytes_written, stdio and stdio.bytes_read, posix.syncs, "mkdir" in done
    gone = "".join(loss for loss in made.losses if loss.startswith("Kinds"))
    assert [kind not in gone for kind in RARE] == [*map(bool, kept), "spawn" in done]
    assert not gone or ranks <= len(set(doers))


@settings(max_examples=15)
@given(st.floats(0, 50_000))
def test_sleep_is_bounded(most):
    text = """
ranks: 2
files: {f: {path: "f{i}"}}
steps:
- compute: (rank + 1)*5h
- {for: {t: 100}, open: "f[rank]", do: [write: {sizes: [[9, 10]], pause: 1ms}, compute: t*1s]}
"""
    made = shrunk(workload(text), max_seconds=most)
    wanted = min(most, made.original.compute_seconds)
    assert wanted * 0.98 - 1e-3 <= made.plan.compute_seconds <= most
    assert made.plan.totals == made.original.totals
    assert bool(made.losses) == (most < made.original.compute_seconds)


def test_the_sleep_of_a_workflow_graph_is_bounded():
    graph, binding = load_workload("cmp2")
    made = transform(graph, Change(max_seconds=0.001), binding)
    assert made.plan.compute_seconds <= 0.001 and made.plan.totals == made.original.totals


ACCESSES = [
    "sizes: [[{s}, {n}]], start: rank*{s}*{n}",
    "sizes: [[{s}, {n}], [512, 1]], start: rank*({s}*{n} + 512), order: shuffled",
    "bytes: {s}*{n}, transfer: 3*512, start: rank*{s}*{n}",
    "sizes: [[{s}, {n}]], start: rank*{s}, stride: ranks*{s}",
    "sizes: [[{s}, {n}]], start: rank*{s}, skip: (ranks - 1)*{s}",
    "sizes: [[{s}, 2*{n}]], start: rank*2*{s}, block: 2*{s}, stride: ranks*2*{s}",
    "sizes: [[{s}, 2*{n}]], start: rank*{s}*{n}, wrap: {s}*{n}",
]


@settings(max_examples=14)
@given(
    st.sampled_from(ACCESSES),
    st.sampled_from(["api: posix", "direct: true", "api: mpiio"]),
    st.integers(1, 300),
    st.integers(1, 40),
    st.sampled_from([0.02, 0.1, 0.5]),
    seeds,
)
def test_a_blur_keeps_totals_and_character(access, family, sectors, count, share, seed):
    access = access.format(s=512 * sectors, n=count) + ", collective: true" * ("mpiio" in family)
    steps = f"[write: {{{access}}}, compute: 3s, barrier: all, read: {{{access}}}]"
    job = workload(
        f"ranks: 3\nfiles: {{f: {{path: f, {family}}}}}\nsteps: [{{open: f, do: {steps}}}]"
    )
    made = shrunk(job, blur=Blur(share, seed))
    plan = lower(parse_workload(format_workload(made.workload)))
    (old,), (new,) = made.original.totals.values(), plan.totals.values()
    for total in ("bytes_read", "bytes_written", "reads", "writes", "collective_writes", "padding"):
        assert getattr(new, total) == pytest.approx(getattr(old, total), rel=share)
    assert 0 < abs(plan.compute_seconds - 3) <= 3 * share
    assert made.workload.files["f"].origin == "created"

    written, read = (
        {(c["offset"], c["offset"] + c["bytes"]) for c in calls(plan) if c["operation"] == kind}
        for kind in ("write", "read")
    )
    assert read == written
    assert all(one[1] <= other[0] for one, other in combinations(sorted(written), 2))
    assert gcd(512, *(end for extent in written for end in extent)) == 512 or "direct" not in family


MESH = """
ranks: 4
params: {x: 360, y: 250, z: 170}
files: {mesh: {path: mesh.h5, api: hdf5}, raw: {path: "raw{i}"}}
steps:
- open: mesh
  do:
  - define: {name: rho, shape: [2*x, 2*y, z], chunks: [x, y, z]}
  - write: {name: rho, start: [rank//2*x, rank%2*y, 0], count: [x, y, z], collective: true}
- {open: "raw[rank]", do: [write: {sizes: [[8*x*y, z]]}, write: 4*x*y*z]}
"""


@settings(max_examples=3)
@given(seeds)
def test_a_blur_hides_the_dimensions_of_a_mesh(seed):
    made, again = (shrunk(workload(MESH), blur=Blur(0.1, seed)).workload for _ in "12")
    assert made == again and made.seed == 1 and not made.params
    define, write = made.steps[0].do[0].define, made.steps[0].do[1].write
    x, y, z = write.count
    assert x != 360 and y != 250 and z != 170
    assert define.shape == [2 * x, 2 * y, z] and define.chunks == write.count
    sizes = {call["bytes"] for call in calls(lower(made)) if call["operation"] == "write"}
    assert sizes and all(size % (360 * 250) for size in sizes)


@settings(max_examples=4)
@given(seeds)
def test_all_options_together_keep_their_bounds(seed):
    made = shrunk(workload(THREADS), max_bytes=99_000, max_seconds=0.01, blur=Blur(0.2, seed))
    (totals,) = made.plan.totals.values()
    assert totals.bytes_read + totals.bytes_written <= 99_000 and made.plan.compute_seconds <= 0.01
    assert not any("gone" in loss or "stay as they were" in loss for loss in made.losses)


@pytest.mark.slow
def test_the_seed_is_drawn_printed_and_kept_out_of_the_variant(tmp_path):
    words = ["transform", EXAMPLES / "bursts.yaml", "--blur", "10%", "--max-time", "1s", "-o"]
    seed = iotwin_json(*words, tmp_path / "a")["blur_seed"]
    assert seed in iotwin(*words, tmp_path / "b", "--blur-seed", seed).stdout
    assert iotwin_json(*words, tmp_path / "c")["blur_seed"] != seed
    a, b, c = ((tmp_path / name).read_text() for name in "abc")
    assert a == b != c and seed not in a


@pytest.mark.parametrize("words", ["--blur 10", "--blur 51%", "--blur-seed 1", "--max-time soon"])
def test_bad_options_are_refused(words, tmp_path):
    said = refusal_of("transform", "ior", "-o", tmp_path / "a", *words.split())
    assert words.split()[0] in said
