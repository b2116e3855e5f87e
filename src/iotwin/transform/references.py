"""Renumbers the files of a family wherever steps name them."""

from collections.abc import Callable, Collection

from iotwin.transform.draft import Draft
from iotwin.workload.expressions import LATEST, Value
from iotwin.workload.steps import ON_OPEN_FILES, Step
from iotwin.workload.templates import Reference
from iotwin.workload.visitor import Site, with_files


def reindex(draft: Draft, families: Collection[str], index: Callable[[str, Value], Value]) -> None:
    """`index` gives a file's new index from its family and its old one."""

    def renumbered(file: Reference) -> Reference:
        if file.family not in families or file.index is None or file.index == LATEST:
            return file
        return file[index(file.family, file.index)]

    def change(site: Site) -> Step:
        step = site.step
        if site.family in families and step.kind in ON_OPEN_FILES and site.opening is None:
            # Two opens of what was one constant file would now look like two files.
            step = _naming(step, Reference(str(site.family), site.index))
        return with_files(step, renumbered)

    draft.rewrite_all(change)


def _naming(step: Step, file: Reference) -> Step:
    ((key, action),) = step.action().without("publish").given().items()
    return step.but(**{key: file if step.close or step.complete else action.but(file=file)})
