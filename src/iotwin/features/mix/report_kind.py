"""Reports on the results of a mix."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.features.mix.stored import DESCRIPTION, read_mix
from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions
from iotwin.support.errors import InputError


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.mix.page import mix_page

    if len(inputs) > 1:
        raise InputError("a report takes one mix at a time", place=inputs[1])
    return mix_page(read_mix(inputs[0]))


KINDS = [ReportKind("the results of a mix", lambda path: (path / DESCRIPTION).is_file(), _page)]
