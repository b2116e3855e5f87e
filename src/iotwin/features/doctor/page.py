"""What `doctor` found."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version

from iotwin.features.doctor.check import Check
from iotwin.page.blocks import Facts, Page, Section, Toned


def installation_page(checks: Sequence[Check]) -> Page:
    broken = [check.name for check in checks if check.required and not check.ok]
    title = f"iotwin {version('iotwin')}"
    verdict = Toned(f"{title} is ready to make and run twins", "good")
    if broken:
        verdict = Toned(f"{title} cannot work without: {', '.join(broken)}", "bad")
    present = [(check.name, check.detail) for check in checks if check.ok]
    lacking = [(check.name, f"{check.detail}. {check.remedy}") for check in checks if not check.ok]
    sections = [
        Section(heading, [Facts(pairs)])
        for heading, pairs in (("Present", present), ("Lacking", lacking))
        if pairs
    ]
    data = {"version": version("iotwin"), "ok": not broken, "checks": list(map(asdict, checks))}
    return Page(title, verdict, sections, data=data)
