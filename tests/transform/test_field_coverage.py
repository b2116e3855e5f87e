"""A field that is added to the language must not escape the transforms."""

from typing import get_args, get_type_hints

import pytest
from pydantic import BaseModel
from support import workload

from iotwin.features.diagnose.remedies import REMEDIES, apply_remedy
from iotwin.features.workflow.inference.embedding import Embedding
from iotwin.support.errors import InputError
from iotwin.transform.draft import Draft
from iotwin.transform.variant import Change, transform
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import RANKS, constant
from iotwin.workload.fields import Measure
from iotwin.workload.model import Workload
from iotwin.workload.parsing import parse
from iotwin.workload.steps import Step
from iotwin.workload.validation import make_workload
from iotwin.workload.visitor import values_in


def parts_of(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from parts_of(argument)


def annotations_of(model):
    hints = get_type_hints(model, include_extras=True)
    return {name: hints[name] for name in model.model_fields}


def models(model=Workload, seen=None):
    seen = {} if seen is None else seen
    seen[model.__name__] = model
    for annotation in annotations_of(model).values():
        for part in parts_of(annotation):
            is_model = isinstance(part, type) and issubclass(part, BaseModel)
            if is_model and part.__name__ not in seen:
                models(part, seen)
    return seen


def tagged(*measures):
    return {
        (name, key)
        for name, model in models().items()
        for key, annotation in annotations_of(model).items()
        if any(part is measure for part in parts_of(annotation) for measure in measures)
    }


# Settings of the storage or of a call, which a volume leaves alone.
NOT_VOLUMES = {
    ("Access", "transfer"),
    ("Step", "buffer"),
    ("FileFamily", "alignment"),
    ("FileFamily", "chunk_cache"),
    ("Placement", "stripe_size"),
    ("HeldMemory", "bytes"),
    ("Graph", "transfer"),
    # Scaled through the graph's `scale`.
    ("Graph", "unit"),
}
VOLUMES = {
    ("Access", "bytes"): {"read": {"bytes": 8000}},
    ("Access", "sizes"): {"read": {"sizes": [[8000, 1]]}},
    ("Access", "start"): {"read": {"bytes": 80, "start": 8000}},
    ("Access", "stride"): {"read": {"bytes": 80, "stride": 8000}},
    ("Access", "block"): {"read": {"bytes": 80, "stride": 9000, "block": 8000}},
    ("Access", "skip"): {"read": {"bytes": 80, "skip": 8000}},
    ("Access", "wrap"): {"read": {"bytes": 80, "wrap": 8000}},
    ("Meta", "seek"): {"meta": {"seek": 8000}},
    ("Meta", "truncate"): {"meta": {"truncate": 8000}},
    ("FileFamily", "size"): {"read": {"bytes": "all"}},
}


def test_every_size_is_scaled_or_known_to_be_a_setting():
    assert tagged(Measure.BYTES) - NOT_VOLUMES == VOLUMES.keys()


@pytest.mark.parametrize("field", VOLUMES)
def test_a_volume_scales(field):
    files = {"f": {"path": "f", "origin": "prepared", "size": 80000}}
    steps = [{"open": "f", "do": [VOLUMES[field]]}]
    data = {"iotwin": 1, "ranks": 1, "files": files, "steps": steps}
    variant = transform(make_workload(data), Change(volume=0.25)).workload.to_dict()
    (action,) = variant["steps"][0]["do"][0].values()
    value = (action | variant["files"]["f"])[field[1]]
    expected = 20000 if field[1] == "size" else 2000
    assert constant(parse(str(value[0][0] if field[1] == "sizes" else value))) == expected


@pytest.mark.parametrize("field", sorted(tagged(*Measure)))
def test_the_visitor_reaches_every_tagged_field(field):
    assert RANKS in values_in(models()[field[0]].model_construct(**{field[1]: RANKS}))


def test_a_substitution_reaches_every_part_of_a_workload():
    draft = Draft(
        workload("""
ranks: 2
params: {n: ranks}
require: [{that: ranks, otherwise: never}]
teams: {a: {count: ranks}}
tables: {t: [ranks], r: {runs: [[1, ranks]]}}
files: {f: {path: "f{ranks}"}}
prepare: [compute: ranks*1s]
steps: [{for: {k: ranks}, open: "f[ranks]", do: []}]
graph: {tasks: "", iterations: ranks}
""")
    )
    draft.substitute({"ranks": 2})
    assert not any("ranks" in str(value) for value in values_in(draft.build()))


WITH_BARRIER = """
ranks: 2
files: {f: {path: f, api: mpiio}}
steps: [{open: f, do: [write: {bytes: 9, start: 9*rank}, barrier: all]}]
"""
CHANGES = [
    *({"ranks": 1}, {"ranks": 4}, {"volume": 2}, {"max_bytes": 5}, {"layout": "n-n"}),
    *({"api": "posix"}, {"collective": True}, {"hints": {"a": "b"}}),
]


@pytest.mark.parametrize(
    "use",
    [
        *(lambda job, change=change: transform(job, Change(**change)) for change in CHANGES),
        *(lambda job, remedy=remedy: apply_remedy(job, remedy) for remedy in REMEDIES.values()),
        lambda job: Embedding(job, "job1", 0, range(2), {}).add_to(Builder()),
    ],
)
def test_a_new_kind_of_step_is_refused_by_name(use, monkeypatch):
    known = Step.kind.fget
    monkeypatch.setattr(Step, "kind", property(lambda s: "novel" if s.barrier else known(s)))
    with pytest.raises(InputError, match="cannot handle a step of the kind 'novel'"):
        use(workload(WITH_BARRIER))


def test_a_pass_must_say_what_becomes_of_each_kind_inside_a_file():
    with pytest.raises(InputError, match="kind 'bytes'"):
        Draft(workload(WITH_BARRIER)).rewrite({}, ["f"])
