"""The batch script of a run, from iotwin's template or the user's own."""

import re
import shlex
from collections.abc import Sequence

from iotwin.support.errors import InputError, did_you_mean

DEFAULT_TEMPLATE = "#!/bin/bash\n{modules}\nexec {command}\n"
_FIELD = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_FIELDS = ("command", "modules", "nodes", "ranks_per_node", "run")
# Schedulers read their directives only up to the first command.
_HEAD = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")


def check_template(template: str, modules: Sequence[str]) -> None:
    for name in (named := set(_FIELD.findall(template))) - set(_FIELDS):
        raise InputError(f"unknown field {{{name}}}", remedy=did_you_mean(name, _FIELDS))
    if "command" not in named or not template.startswith("#!"):
        raise InputError("a batch template begins with #! and holds the field {command}")
    if modules and "modules" not in named:
        raise InputError("modules are listed, but the template has no field {modules}")


def batch_script(
    template: str, modules: Sequence[str], command: Sequence[str], **counts: int
) -> str:
    loads = [shlex.join(["module", "load", name]) + " || exit" for name in modules]
    if loads:
        # `module` is a shell function, which a job inherits only from some logins.
        loads.insert(0, "type module >/dev/null 2>&1 || . /etc/profile")
    values = {"command": shlex.join(command), "modules": "\n".join(loads)} | counts
    return _FIELD.sub(lambda field: str(values[field[1]]), template)


def with_first_commands(script: str, commands: str) -> str:
    return _HEAD.sub(lambda head: head[0] + commands, script, count=1)
