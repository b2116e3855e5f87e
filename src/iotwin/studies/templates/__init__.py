"""Ready-made studies. Every module here that defines `TEMPLATES`, a list, adds to them."""

from functools import cache

from iotwin.model.discovery import collect
from iotwin.studies.templates.template import Template


@cache
def all_templates() -> dict[str, Template]:
    return {template.name: template for template in collect(__name__, "TEMPLATES")}
