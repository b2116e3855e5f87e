"""Renumbers the files of a family wherever steps name them."""

from collections.abc import Callable, Collection

from iotwin.transform.algebra import Value, split_reference
from iotwin.transform.draft import META_CALLS, ON_OPEN_FILES, Draft


def reindex(draft: Draft, families: Collection[str], index: Callable[[str, Value], Value]) -> None:
    """`index` gives a file's new index from its family and its old one."""
    for site in draft.sites():
        step = site.step
        naming = [(step, key) for key in ("open", "await", "publish")]
        naming += [(step.get("meta", {}), key) for key in (*META_CALLS, "to")]
        # Without an index, these mean whichever file of the family is open.
        using = [(step.get(key, {}), "file") for key in ON_OPEN_FILES]
        for action in (step[key] for key in ON_OPEN_FILES if key in step and site.opening is None):
            if site.family in families and not action.keys() & set(META_CALLS):
                # Two opens of what was one constant file would now look like two files.
                action["file"] = f"{site.family}[{site.index}]"
        if "close" in step and site.family in families and site.opening is None:
            step["close"] = f"{site.family}[{site.index}]"
        for number, (holder, key) in enumerate([*naming, *using, (step, "close")]):
            if not isinstance(holder.get(key), str):
                continue
            family, old = split_reference(holder[key])
            if family in families and old != "latest" and (old or number < len(naming)):
                holder[key] = f"{family}[{index(family, old or 0)}]"
