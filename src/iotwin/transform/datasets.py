"""Changes to datasets that several transforms share."""

from collections.abc import Callable, Collection

from iotwin.plan import program as nodes
from iotwin.plan.datasets import Datasets
from iotwin.plan.plan import Plan
from iotwin.transform.accesses import axes, on_access
from iotwin.transform.draft import KEEP_BYTES, Draft
from iotwin.workload.expressions import Value
from iotwin.workload.steps import Access, Define, Step
from iotwin.workload.visitor import Change, Site


def check_slabs(plan: Plan) -> None:
    """Lowering checks only a sample of many hyperslabs, and a change may have moved any."""
    if not plan.has_checked_slabs:
        datasets = Datasets()
        if plan.spaces_of("rename"):
            datasets.unknown = {files.family.space for files in plan.files}
        plan.watch(datasets.learn, nodes.Define)
        plan.watch(datasets.check_furthest, nodes.Slab)


def on_dataset(change: Callable[[Define, Site], Define]) -> Change:
    """Of definitions, but not those of groups and attributes."""

    def changed(site: Site) -> Step:
        define = site.step.define
        if not define or define.shape is None or define.attribute is not None:
            return site.step
        return site.step.but(define=change(define, site))

    return changed


def add_leading_axis(
    draft: Draft,
    families: Collection[str],
    row: Callable[[Site], Value],
    rows: Callable[[Site], Value],
) -> None:
    """Stacks like datasets in one, given a site's place on the new axis and the axis' length."""

    def selection(access: Access, site: Site) -> Access:
        start = axes(access.start, [0] * len(access.count or ()))
        given = access.given()
        unit = {key: [1, *given[key]] for key in given.keys() & {"count", "stride", "block"}}
        return access.but(start=[row(site), *start], **unit)

    def shape(define: Define, site: Site) -> Define:
        chunks = define.chunks and [1, *define.chunks]
        return define.but(shape=[rows(site), *(define.shape or ())], chunks=chunks)

    draft.rewrite(
        {**KEEP_BYTES, "array": on_access(selection), "define": on_dataset(shape)}, families
    )
