"""What things are called changes nothing in a variant but the names."""

import re
from functools import partial
from string import Template

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import workload

from iotwin.features.diagnose.remedies import REMEDIES, apply_remedy
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError
from iotwin.transform.variant import Change, transform
from iotwin.workload.backends import APIS
from iotwin.workload.file import format_workload, parse_workload

AWKWARD = [
    *("frank", "member1", "call", "part", "k", "size", "file", "j", "alone", "played", "node_x"),
    *(
        "m",
        "s",
        "i",
        "min",
        "len",
        "before",
        "data",
        "sharing",
        "new_rank",
        "new_rank_",
        "all_team",
    ),
]
# Names in one list must differ. A name in `inner` may hide any other, since its step uses none.
SPACES = [
    ["count", "width", "outer", "me", "done"],
    ["own", "shared", "arrays", "loads"],
    ["half", "solo"],
    ["rho", "ids"],
    ["inner"],
]
NEUTRAL = {role: f"q{role}q".replace("o", "0") for space in SPACES for role in space}

DECLARATIONS = """
ranks: 4
params: {$count: 3, $width: 2000}
teams: {$half: {size: 2}, $solo: {size: 1}}
tables: {$loads: [2, 3, 5, 3]}
files:
  $own: {path: "own{i}"}
  $shared: {path: "file-{i}", api: API}
  $arrays: {path: "mesh{i}.h5", api: hdf5}
steps:
"""
OWN_FILES = [
    """
- for: {$outer: $count}
  open: $own[$outer*ranks + rank]
  do: [{for: {$inner: 2}, write: 500}, write: {sizes: [[$width, "$loads[rank]"]], order: backward}]
""",
    """
- let: {$me: rank}
  open: $own[$me]
  do: [{let: {$inner: 0}, write: {bytes: 700, start: 100}}, sync: storage, read: all]
""",
    """
- {for: {$outer: 2}, deadline: 9s, reached: $done, compute: 1ms}
- for: {$outer: $done}
  open: $own[$outer*4 + rank]
  do: [write: {bytes: $count*$width, transfer: $width}]
""",
]
SHARED_FILES = [
    """
- let: {$me: rank}
- for: {$outer: 2}
  open: $shared[$outer]
  do: [write: {sizes: [[$width, $count]], start: $me*$width, stride: ranks*$width}]
- barrier: all
- {if: rank == 0, for: {$outer: 2}, meta: {unlink: "$shared[$outer]"}}
""",
    """
- by: $half
  open: $shared[team]
  do:
  - write: {bytes: "$loads[rank]*$width", transfer: $width, start: member*5*$width, syncs: 1}
  - read: {sizes: [[100, $count]], wrap: 200}
""",
]
ARRAYS = [
    """
- open: $arrays
  do: [define: {name: $rho, shape: [40]}, write: {name: $rho, count: [40]}]
""",
    """
- open: $arrays
  do:
  - define: {name: $rho, shape: [ranks*$count, 50], chunks: [1, 50]}
  - write: {name: $rho, start: [rank*$count, 0], count: [$count, 50], collective: true}
  - define: {name: $ids, type: i32, shape: [ranks*$width]}
  - write: {name: $ids, start: [rank], stride: [ranks], count: [$width]}
""",
    """
- by: $solo
  open: $arrays[rank]
  do:
  - for: {$outer: $count}
    do: [define: {name: "$rho{$outer}", shape: [90]}, write: {name: "$rho{$outer}", count: [90]}]
""",
]


@st.composite
def jobs(draw):
    pieces = (draw(st.sampled_from(["", *kind])) for kind in (OWN_FILES, SHARED_FILES, ARRAYS))
    api = draw(st.sampled_from(["posix", "stdio", "mpiio"]))
    return Template(DECLARATIONS.replace("API", api) + ("".join(pieces) or ARRAYS[0]))


@st.composite
def namings(draw):
    names = {}
    for space in SPACES:
        hidden = [names[role] for role in ("outer", "me")] if space == ["inner"] else []
        pool = st.sampled_from(hidden * 9 + AWKWARD)
        drawn = draw(st.lists(pool, min_size=len(space), max_size=len(space), unique=True))
        names |= zip(space, drawn, strict=True)
    return names


def changed(change, job):
    return transform(job, change).workload


USES = [
    *(Change(ranks=n, scaling=kind) for n in (2, 9) for kind in ("weak", "strong")),
    *(Change(volume=0.37), Change(volume=3), Change(max_bytes=9000)),
    *(Change(layout=layout) for layout in ("n-1", "n-n", 2)),
    *(Change(api=api) for api in APIS),
    *(Change(collective=True), Change(api="hdf5", layout="n-1", ranks=3)),
    *REMEDIES,
]


def outcome(use, text):
    """The totals and the sizes of the files, or else the refusal without the names in it."""
    job = workload(text)
    apply = partial(apply_remedy, remedy=REMEDIES[use]) if isinstance(use, str) else None
    lower(job)
    try:
        made = apply(job) if apply else changed(use, job)
    except InputError as error:
        return re.sub(r"'[^']*'|\w+\[", "", error.cause)
    plan = lower(parse_workload(format_workload(made)))
    return plan.totals, [files.final_size.tolist() for files in plan.files]


@pytest.mark.parametrize("use", USES, ids=range(len(USES)))
@settings(max_examples=6)
@given(jobs(), namings())
def test_names_change_no_variant(use, job, names):
    assert outcome(use, job.substitute(names)) == outcome(use, job.substitute(NEUTRAL))


@pytest.mark.parametrize("name", ["bob", "frank"])
def test_a_dataset_grows_with_the_ranks_whatever_its_name(name):
    job = workload(f"""
ranks: 2
files: {{out: {{path: out.h5, api: hdf5}}}}
steps:
- open: out
  do:
  - define: {{name: {name}, shape: [40]}}
  - write: {{name: {name}, start: [0], count: [40]}}
""")
    assert transform(job, Change(ranks=4)).workload.steps[0].do[0].define.shape == [2, 40]
