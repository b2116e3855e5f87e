"""Ready-made studies. Every module here that defines `TEMPLATES`, a list, adds to them."""

from functools import cache

from iotwin.features.study.templates.template import Template
from iotwin.support.discovery import collect


@cache
def all_templates() -> dict[str, Template]:
    return {template.name: template for template in collect(__name__, "TEMPLATES")}
