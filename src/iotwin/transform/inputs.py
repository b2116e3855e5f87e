"""Keeps what a variant reads in step with what it writes or prepares."""

import numpy as np

from iotwin.plan.plan import Plan
from iotwin.support.errors import InputError
from iotwin.transform.accesses import PAGE, number, on_access, on_seek, ungathered
from iotwin.transform.draft import KEEP_ARRAYS, KEEP_CONTENTS, ByIndex, Draft
from iotwin.workload.expressions import ALL, LATEST, Value, least
from iotwin.workload.steps import Access, Step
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
    # What is truncated would lose what was prepared.
    if emptied := _truncated(draft).intersection(short):
        _let_reads_end_early(draft, emptied)
        short = [name for name in short if name not in emptied]
    created = [name for name in short if draft.files[name].origin == "created"]
    for name in short:
        draft.change_family(name, origin="prepared", size=None)
    draft.lose(
        "Some files are now read further than they are written, so they are filled before the run",
        created,
    )
    return draft.lower()


def allow_for_rounding(draft: Draft) -> None:
    """A twin cuts its reads and its writes differently, so scaled reads may end a few bytes after
    the writes. Lowering cannot see that in a file that is renamed, or truncated and rewritten."""
    truncated, plan = _truncated(draft), draft.plan
    unseen = {
        family.name
        for files in (plan.files if draft.fit else ())
        for family in files.families
        if family.origin == "created"
        and files.use.bytes_read.any()
        and (
            family.space in plan.moved_spaces
            or (family.name in truncated and (files.use.bytes_written > files.use.write_end).any())
        )
    }
    _let_reads_end_early(draft, unseen)


def _truncated(draft: Draft) -> set[str]:
    names = {
        site.family
        for site in draft.sites()
        if site.step.kind == "truncate" or "truncate" in (site.step.flags or ())
    }
    spaces = {family.space for family in draft.plan.program.families if family.name in names}
    return {family.name for family in draft.plan.program.families if family.space in spaces}


def _let_reads_end_early(draft: Draft, families: set[str]) -> None:
    def change(site: Site) -> Step:
        if not (read := site.step.read) or read.gather or read.nonblocking or read.bytes == ALL:
            return site.step
        return site.step.but(read=read.but(short=True))

    draft.rewrite({**KEEP_CONTENTS, "bytes": change}, families)
    draft.lose("Reads may now meet the end of their file, and get fewer bytes", families)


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
        draft.change_family(name, origin="external", count=None)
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
            draft.lose(
                "Reads that were moved together are no longer gathered into calls",
                [str(site.family)],
            )
        return ungathered(access).but(
            wrap=limit if access.wrap is None else least(access.wrap, limit)
        )

    draft.rewrite({**KEEP_ARRAYS, "bytes": on_access(folded), "seek": on_seek(inside)}, lengths)
    for name in lengths:
        draft.change_family(name, size=None)
    draft.lose("Reads that lay far apart are moved together, into smaller input files", lengths)
    draft.lower()
