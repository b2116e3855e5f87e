"""Changes to HDF5 datasets that several transforms share."""

from collections.abc import Callable, Collection

from iotwin.plan.plan import Plan
from iotwin.support.errors import InputError
from iotwin.transform.algebra import Value
from iotwin.transform.draft import Draft, Site
from iotwin.transform.survey import slabs_fit


def check_slabs(plan: Plan) -> None:
    if "hdf5" in plan.totals and not slabs_fit(plan):
        raise InputError("a hyperslab would lie outside the datasets that are defined")


def add_leading_axis(
    draft: Draft, families: Collection[str], row: Callable[[Site], tuple[Value, Value]]
) -> None:
    """Stacks like datasets in one. `row` gives a site's place on the new axis, and its length."""
    for site in draft.sites():
        if site.family not in families or draft.api(site.family) != "hdf5":
            continue
        access, define = site.access, site.step.get("define", {})
        if access:
            access.setdefault("start", [0] * len(access["count"])).insert(0, row(site)[0])
            for key in access.keys() & {"count", "stride", "block"}:
                access[key].insert(0, 1)
        elif "shape" in define and "attribute" not in define:
            define["shape"].insert(0, row(site)[1])
            define.get("chunks", []).insert(0, 1)
