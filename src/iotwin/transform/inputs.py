"""Keeps what a variant reads in step with what it writes or prepares."""

import numpy as np

from iotwin.plan.plan import Plan
from iotwin.support.errors import InputError
from iotwin.transform.accesses import PAGE, number, on_access, on_seek, ungathered
from iotwin.transform.draft import KEEP_ARRAYS, ByIndex, Draft
from iotwin.workload.expressions import ALL, LATEST, Value, least
from iotwin.workload.steps import Access
from iotwin.workload.visitor import Site

# Prepared files are folded once they hold this many times what is read, and this much more.
_SPARSE_RATIO = 2
_SPARSE_BYTES = 2**25


def settle(draft: Draft) -> Plan:
    """Lowers the draft, after preparing the files that are now read further than they reach."""
    try:
        plan = draft.lower()
    except InputError:
        if not (short := _short_files(draft)):
            raise
    else:
        if not (short := _unchecked_short_files(plan)):
            return plan
    created = [name for name in short if draft.files[name].origin == "created"]
    for name in short:
        draft.change_family(name, origin="prepared", size=None)
    draft.lose(
        "Some files are now read further than they are written, so they are filled before the run",
        created,
    )
    return draft.lower()


def _unchecked_short_files(plan: Plan) -> list[str]:
    """Where lowering can only estimate a file's length, it lets a read beyond it pass."""
    return [
        family.name
        for files in ([] if plan.moves.targets else plan.files)
        if files.family.origin == "created" and (files.use.read_end > files.final_size).any()
        for family in files.families
    ]


def _short_files(draft: Draft) -> list[str]:
    """Lowering lets external files be read to any length, which shows how far all are read."""
    restore = draft.checkpoint()
    origins = {
        name: family.origin
        for name, family in draft.files.items()
        if draft.can(name, "bytes") and family.origin in ("created", "prepared")
    }
    for name in origins:
        draft.change_family(name, origin="external")
    try:
        probe = draft.lower()
    finally:
        restore()
    short = []
    for files in probe.all_files:
        kinds = {origins.get(family.name) for family in files.families}
        has_size = any(family.size is not None for family in files.families)
        if None in kinds or ("prepared" in kinds and not has_size):
            continue
        if (files.use.read_end > files.final_size).any():
            short += [family.name for family in files.families]
    return short


def fold_sparse_reads(draft: Draft) -> None:
    """Brings reads together that lie so far apart that preparing their files would fill a disk."""
    lengths: dict[str, ByIndex] = {}
    # These reads depend on where their file ends, or on the order of their offsets.
    reads = ((site.family, site.step.read) for site in draft.sites())
    fixed = {name for name, read in reads if read and (read.short or read.gather == ALL)}
    for files in (f for f in draft.plan.files if fixed.isdisjoint(one.name for one in f.families)):
        held, read = int(files.initial_size.sum()), int(files.use.bytes_read.sum())
        if files.family.origin == "prepared" and held > _SPARSE_RATIO * read + _SPARSE_BYTES:
            pages = np.ones(files.use.index.max() + 1, np.int64)
            pages[files.use.index] += files.use.bytes_read // PAGE
            length = draft.lookup(f"{files.family.name}_length", pages * PAGE)
            lengths |= {f.name: length for f in files.families if f.name in draft.files}
    if not lengths:
        return

    def inside(offset: Value, site: Site) -> Value:
        return offset if site.index == LATEST else offset % lengths[str(site.family)](site.index)

    def folded(access: Access, site: Site) -> Access:
        if site.step.write or site.index == LATEST:
            return access
        if access.start is not None:
            access = access.but(start=inside(number(access.start), site))
        if (access.stride, access.skip, access.wrap) == (None, None, None):
            return access
        limit = lengths[str(site.family)](site.index)
        if access.gather is not None:
            draft.lose("Folded reads are no longer gathered into calls", [str(site.family)])
        return ungathered(access).but(
            wrap=limit if access.wrap is None else least(access.wrap, limit)
        )

    draft.rewrite({**KEEP_ARRAYS, "bytes": on_access(folded), "seek": on_seek(inside)}, lengths)
    for name in lengths:
        draft.change_family(name, size=None)
    draft.lose("Reads that lay far apart are folded into smaller input files", lengths)
    draft.lower()
