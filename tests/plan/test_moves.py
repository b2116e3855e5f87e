"""Sizes and names follow renames, and a rename that carries neither costs nothing."""

from support import workload

from iotwin.plan.plan import lower

_FILES = "ranks: 1\nfiles: {old: {path: a}, new: {path: b}, f: {path: '%s'}, g: {path: b/c/f}}\n"
_STEPS = "steps: [{meta: {mkdir: old}}, {open: f, do: [write: 9]}, {meta: {rename: old, to: new}}"


def test_a_file_keeps_its_size_when_a_directory_far_above_it_is_renamed():
    plan = lower(workload(_FILES % "a/c/f" + _STEPS + ", {open: g, do: [read: all]}]"))
    assert plan.totals["posix"].bytes_read == 9 and len(plan.moved_spaces) == 4


def test_renamed_empty_directories_are_not_followed_name_by_name():
    plan = lower(workload(_FILES % "f" + _STEPS + "]"))
    assert len(plan.moved_spaces) == 2 and "next" not in vars(plan.moves)
