"""Moves a Workload's sizes, counts and gaps by secret amounts, within a share of its totals."""

import re
import secrets
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b

import numpy as np

from iotwin.plan.plan import Plan
from iotwin.plan.terms import Ints
from iotwin.support.errors import InputError
from iotwin.transform.accesses import PAGE, SECTOR
from iotwin.transform.concealing import rewrite_by_value
from iotwin.transform.datasets import check_slabs
from iotwin.transform.draft import Draft
from iotwin.transform.warping import Resize

_DRAWS = 16
# Each draw whose totals stray too far is followed by a milder one.
_MILDER = 0.88
# All lengths of one measure move by up to this part of the share, and each by some of the rest.
_COMMON = 0.6
# A length stays a multiple of the first of these that it is one of, and can move by.
_GRAINS = {"bytes": (PAGE, 1), "sectors": (PAGE, SECTOR), "time": (1000, 1)}


@dataclass(frozen=True)
class Blur:
    """Whoever has the seed can undo the blur."""

    share: float
    seed: int


def parse_blur(text: str | None, seed: int | None) -> Blur | None:
    if text is None:
        if seed is not None:
            raise InputError("goes with --blur", place="--blur-seed")
        return None
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?%", text):
        raise InputError(f"'{text}' is not a percentage, such as 10%", place="--blur")
    return Blur(float(text[:-1]) / 100, secrets.randbits(128) if seed is None else seed)


def blur(draft: Draft, asked: Blur) -> None:
    before, restore = draft.plan, draft.checkpoint()
    fixed = {
        family.name
        for files in before.files
        if files.family.origin in ("scanned", "external")
        or (files.use.bytes_appended.any() and files.use.bytes_read.any())
        for family in files.families
    }
    for draw in range(_DRAWS):
        resizes = partial(_resize, f"{asked.seed} {draw}", asked.share * _MILDER**draw)
        kept = rewrite_by_value(draft, resizes, draft.files.keys() - fixed)
        check_slabs(draft.plan)
        old, new = _totals(before), _totals(draft.plan)
        if all(abs(new.get(key, 0) - total) <= asked.share * total for key, total in old.items()):
            break
        restore()
    else:
        raise InputError("no draw keeps the totals within this share", place="--blur")
    draft.lose(
        "Sizes, counts, offsets and gaps are blurred, so calls may no longer "
        "end at the edges of stripes and chunks"
    )
    draft.lose(
        "The blur leaves the numbers of ranks, files, datasets and passes of loops as they are"
    )
    draft.lose(
        "The blur leaves files that exist before the run, or that are appended to and read", fixed
    )
    if kept:
        draft.lose(
            f"The blur leaves {kept:.1%} of the lengths, "
            "which are too short to move or lie among several strides"
        )


def _totals(plan: Plan) -> dict[tuple[str, str], float]:
    fields = ("bytes_read", "bytes_written", "reads", "writes")
    totals = {
        (api, name): getattr(layer, name) for api, layer in plan.totals.items() for name in fields
    }
    return totals | {("", "compute"): plan.compute_seconds, ("", "disk"): plan.disk_bytes}


def _resize(secret: str, share: float, measure: str) -> Resize:
    """Equal lengths move alike and all move one way, so that no average brings them back. Unequal
    ones move by their own amounts, so that no ratio or common divisor does."""

    def drawn(what: object) -> float:
        digest = blake2b(f"{secret} {measure} {what}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    sign, common = 1 if drawn("sign") < 0.5 else -1, _COMMON * drawn("common")

    def moved(length: int) -> int:
        for grain in _GRAINS.get(measure, (1,)):
            if length % grain == 0 and (most := int(length * share) // grain):
                part = common + (1 - _COMMON) * drawn(length)
                return length + sign * (1 + int(most * part)) * grain
        return length

    def resize(lengths: Ints, _: object) -> Ints:
        distinct, which = np.unique(lengths, return_inverse=True)
        return np.array(list(map(moved, distinct.tolist())), np.int64)[which].reshape(lengths.shape)

    return resize
