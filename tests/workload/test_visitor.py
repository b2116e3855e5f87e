import pytest
from support import workload

from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import RANK, substituted
from iotwin.workload.model import Team
from iotwin.workload.visitor import by_kind, keep, rewrite, sites, with_values

JOB = workload("""
ranks: 2
params: {n: 3}
teams: {alone: {count: 1}}
files: {a: {path: "a{i + n}"}, b: {path: "b{i}"}}
steps:
- open: b[7]
- for: {t: n}
  deadline: 1s
  reached: done
  open: a[t + n]
  do: [write: n, write: {file: b, bytes: 1}]
- {for: {t: done}, meta: {unlink: "a[t]"}}
""")


def test_each_site_knows_its_file():
    found = [(s.step.kind, s.family, str(s.index), s.opening) for s in sites(JOB)]
    assert found == [
        ("open", "b", "7", None),
        ("open", "a", "t + n", None),
        ("bytes", "a", "t + n", ("steps", 1)),
        ("bytes", "b", "7", None),
        ("unlink", "a", "t", None),
    ]


def test_a_kind_of_step_that_is_not_handled_is_refused_by_name():
    with pytest.raises(InputError, match="--volume cannot handle a step of the kind 'unlink'"):
        rewrite(JOB, by_kind("--volume", {"open": keep, "bytes": keep}))


def test_values_change_in_paths_indices_and_bodies_and_the_rest_is_shared():
    changed = with_values(JOB, lambda value: substituted(value, {"n": RANK}))
    assert str(changed.files["a"].path) == "a{i + rank}"
    assert str(changed.steps[1].open) == "a[t + rank]"
    assert changed.steps[1].do[0].write.bytes == RANK
    assert changed.steps[2] is JOB.steps[2]


def test_new_names_clash_with_none_of_the_base():
    builder = Builder(JOB)
    assert [str(builder.variable(stem)) for stem in ("t", "t", "n", "done")] == [
        *("t2", "t3", "n2", "done2")
    ]
    assert builder.alone() == builder.alone() == "alone2"
    assert builder.team("all", Team(size=2)) == "all2"
    assert builder.table("a", [1, 2]) == builder.table("other", [1, 2])
    assert Builder(JOB).build().to_dict() == JOB.to_dict()
