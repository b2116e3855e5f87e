"""A field that is added to the language must not escape the transforms."""

from copy import deepcopy

import pytest
from pydantic import BaseModel

from iotwin.transform.algebra import constant, renaming
from iotwin.transform.fields import annotations_of, parts_of, rewrite_fields
from iotwin.transform.variant import Change, transform
from iotwin.workload.fields import Measure
from iotwin.workload.model import Workload
from iotwin.workload.validation import make_workload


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
    ("FileFamily", "alignment"),
    ("Placement", "stripe_size"),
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
    assert constant(value[0][0] if field[1] == "sizes" else value) == expected


@pytest.mark.parametrize("field", sorted(tagged(*Measure) - {("RunList", "runs")}))
def test_renaming_reaches_every_tagged_field(field):
    model, key = models()[field[0]], field[1]
    literal = {("Workload", "names"), ("Step", "phase")}
    spellings = ["ranks", "f[ranks]", "{ranks}", ["ranks"], {"t": ["ranks"]}]

    def is_reached(spelling):
        try:
            data = rewrite_fields({key: deepcopy(spelling)}, model, renaming({"ranks": 7}))
        except (AttributeError, TypeError):
            return False
        return "7" in str(data[key])

    assert any(map(is_reached, spellings)) != (field in literal)
