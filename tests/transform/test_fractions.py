"""A product with a fraction is rounded before a transform multiplies it."""

import pytest
from support import workload

from iotwin.transform.variant import Change, transform
from iotwin.workload.file import format_workload

JOB = """
ranks: 2
params: {scale: 0.25, n: 10}
files: {f: {path: "f{i}"}}
steps:
- open: f[rank]
  do: [write: {sizes: [[1000, COUNT]]}, {for: {k: COUNT}, write: 100}, write: 100]
"""


@pytest.mark.parametrize("count", ["n*scale", "n*0.25", "scale*(n + 1)", "1*scale + 2"])
@pytest.mark.parametrize(
    "change", [Change(volume=3), Change(api="hdf5"), Change(layout="n-1"), Change(ranks=3)]
)
def test_a_variant_is_that_of_the_rounded_number(count, change):
    made, plain = (transform(workload(JOB.replace("COUNT", n)), change) for n in (count, "2"))
    assert made.plan.totals == plain.plan.totals
    assert made.plan.disk_bytes == plain.plan.disk_bytes


def test_a_product_is_rounded_once():
    made = transform(workload(JOB.replace("COUNT", "n*scale")), Change(api="stdio")).workload
    again = transform(made, Change(api="posix")).workload
    assert again.steps == made.steps and "n*scale" in format_workload(again)
