"""Takes the names of people and machines out of a report, so that it can be made public."""

import os
import pwd
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from iotwin.features.doctor.check import Check
from iotwin.running.launcher import Launcher, allocated_nodes
from iotwin.support.errors import IotwinError

_HOST_FLAGS = r"(?:^|\s)(?:--?hosts?|--?hostlist|-H|-w|--nodelist|--node-list|-L)[ =]+(\S+)"
_OF_HOMES = r"(?<=/)(homes?|users?)/(\w/)?[^/\s]+"
_ADDRESS = r"\b\d{1,3}(\.\d{1,3}){3}\b|\b[0-9a-f]{1,4}(:[0-9a-f]{0,4}){3,7}\b"


def _any_of(patterns: Iterable[str]) -> str:
    longest_first = sorted(set(patterns), key=len, reverse=True)
    return rf"(?<![^\W_])({'|'.join(longest_first) or '(?!)'})(?![^\W_])"


def _users() -> str:
    names = {os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")}
    with suppress(KeyError):
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    return _any_of(map(re.escape, names - {"", "root"}))


def _hosts(launcher: Launcher) -> str:
    """With their domains, their numbered siblings, and lists such as node[01-04]."""
    names = [socket.gethostname()]
    names += [value for name, value in os.environ.items() if re.search(r"_HOST$|^HOSTNAME$", name)]
    with suppress(IotwinError):
        names += allocated_nodes()
    for listed in re.findall(_HOST_FLAGS, launcher.command or os.getenv("IOTWIN_LAUNCHER", "")):
        names += re.sub(r"\[.*?\]", "0", listed).split(",")
    patterns = []
    for name in filter(None, (re.split(r"[.:]", name.strip("'\""))[0] for name in names)):
        if not name.isdigit():
            numbered = re.sub(r"\d+", lambda _: r"(\d|\[[\d,-]+\])+", re.escape(name))
            patterns.append(numbered + r"(\.[\w-]+)*")
    return _any_of(patterns)


def anonymous(checks: Iterable[Check], launcher: Launcher) -> list[Check]:
    rules = [(_OF_HOMES, r"\1/USER"), (_users(), "USER"), (_hosts(launcher), "HOST")]

    def cleaned(text: str, check: Check) -> str:
        # The engine's line has the version of its MPI, which can look like an address.
        for pattern, stand_in in rules + [(_ADDRESS, "HOST")] * (check.name != "engine"):
            text = re.sub(pattern, stand_in, text, flags=re.IGNORECASE)
        return text

    return [
        replace(check, detail=cleaned(check.detail, check), remedy=cleaned(check.remedy, check))
        for check in checks
    ]
