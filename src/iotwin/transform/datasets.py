"""Changes to datasets that several transforms share."""

from collections import defaultdict
from collections.abc import Callable, Collection

from iotwin.plan import program as nodes
from iotwin.plan.datasets import Datasets, Shape
from iotwin.plan.plan import Plan
from iotwin.plan.resolver import descendants
from iotwin.plan.terms import Lanes
from iotwin.support.yaml_text import KeyPath
from iotwin.transform.accesses import axes, on_access
from iotwin.transform.draft import KEEP_BYTES, KEEP_CONTENTS, Changes, Draft
from iotwin.workload.expressions import UNLIMITED, Value
from iotwin.workload.steps import Access, Define, Step
from iotwin.workload.visitor import Change, Site

_Reshape = Callable[[list[Value], Site], list[Value]]


def check_slabs(plan: Plan) -> None:
    """Lowering checks only a sample of many hyperslabs, and a change may have moved any."""
    if not plan.has_checked_slabs:
        datasets = Datasets()
        if plan.spaces_of("rename"):
            datasets.unknown = {files.family.space for files in plan.files}
        plan.watch(datasets.learn, nodes.Define, nodes.Extend)
        plan.watch(datasets.check_furthest, nodes.Slab)


def on_dataset(change: Callable[[Define, Site], Define]) -> Change:
    """Of definitions, but not those of groups and attributes."""

    def changed(site: Site) -> Step:
        define = site.step.define
        if not define or define.shape is None or define.attribute is not None:
            return site.step
        return site.step.but(define=change(define, site))

    return changed


def reshaping(change: _Reshape, rechunk: _Reshape = lambda chunks, site: chunks) -> Changes:
    """The same change to every shape of a dataset: its first, its later ones and its limit."""

    def define(given: Define, site: Site) -> Define:
        shape, limit = axes(given.shape, []), given.limit
        if limit is not None:
            # The shape stands in along the unlimited axes, which then stay so.
            pairs = list(zip(limit, shape, strict=True))
            changed = change([n if most == UNLIMITED else most for most, n in pairs], site)
            kept = [0] * (len(changed) - len(limit)) + limit
            limit = [old if old == UNLIMITED else n for old, n in zip(kept, changed, strict=True)]
        chunks = given.chunks and rechunk(given.chunks, site)
        return given.but(shape=change(shape, site), limit=limit, chunks=chunks)

    def extend(site: Site) -> Step:
        given = site.step.extend
        assert given is not None
        return site.step.but(extend=given.but(shape=change(given.shape, site)))

    return {"define": on_dataset(define), "extend": extend}


def fix_shapes(draft: Draft, families: Collection[str]) -> None:
    """Datasets that grow have from the start the largest shape that those of their step reach."""
    sites = [site for site in draft.sites() if site.step.define]
    growing = {
        s.path for s in sites if s.family in families and s.step.define and s.step.define.limit
    }
    if not growing:
        return
    plan, datasets = draft.lower(), Datasets()
    plan.watch(datasets.learn, nodes.Define, nodes.Extend)
    parts = filter(None, (plan.preparation, plan))
    defines = (n for p in parts for n in descendants(p.program.body) if isinstance(n, nodes.Define))
    path_of = {node: site.path for node, site in zip(defines, sites, strict=True)}
    reached: dict[KeyPath, set[Shape]] = defaultdict(set)

    def note(node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        assert isinstance(node, nodes.Define)
        if path_of[node] in growing:
            reached[path_of[node]] |= datasets.shapes_of(node, lanes)

    def fixed(define: Define, site: Site) -> Define:
        largest = list(map(max, zip(*reached[site.path], strict=False)))
        return define.but(shape=largest or define.shape, limit=None)

    plan.watch(note, nodes.Define)
    changes: Changes = {"define": on_dataset(fixed), "extend": lambda site: site.step.around()}
    draft.rewrite({**KEEP_CONTENTS, **changes}, families)
    names = {str(site.family) for site in sites if site.path in growing}
    draft.lose("Datasets that grew have their largest shape from the start", names)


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

    def longer(shape: list[Value], site: Site) -> list[Value]:
        return [rows(site), *shape]

    changes = reshaping(longer, lambda chunks, site: [1, *chunks])
    draft.rewrite({**KEEP_BYTES, "array": on_access(selection), **changes}, families)
