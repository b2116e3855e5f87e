"""An IO500 ini file as one Workload: the IOR and mdtest lines of its standard mode, in order."""

import configparser
from collections.abc import Mapping

from pydantic import Field

from iotwin.generate import DEFAULT_RANKS
from iotwin.generate.ior.arguments import read_command_line
from iotwin.generate.ior.pattern import Naming
from iotwin.generate.ior.series import steps_of_each
from iotwin.generate.ior.settings import IorTest
from iotwin.generate.mdtest.importing import mdtest_settings
from iotwin.generate.mdtest.pattern import REPETITION, Tree
from iotwin.generate.mdtest.settings import Mdtest
from iotwin.generate.presets.preset import Factor, Parameters, Seconds
from iotwin.plan.scope import located
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.builder import Builder
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Workload
from iotwin.workload.steps import Step
from iotwin.workload.validation import building, validate
from iotwin.workload.visitor import with_meanings

RANDOM_READ = "ior-rnd4K-easy-read"
_WRITE, _CREATE = "-w -D 1 -O stoneWallingWearOut=1", "-C -Y -W 1"
# Each phase's own flags. The deadlines are set afterwards, since they may be fractions.
_PHASES = {
    "ior-easy-write": _WRITE, "mdtest-easy-write": _CREATE,
    "ior-hard-write": _WRITE, "mdtest-hard-write": _CREATE,
    "ior-easy-read": "-r -R", "mdtest-easy-stat": "-T",
    "ior-hard-read": "-r -R", "mdtest-hard-stat": "-T",
    "mdtest-easy-delete": "-r", "mdtest-hard-read": "-E -X", "mdtest-hard-delete": "-r",
    RANDOM_READ: "-r -D 1 -O stoneWallingWearOut=1 -z -z -t 4096 -b 4096 -s 10000000",
}  # fmt: skip
# The keys of each test, beside those that all its sections have.
_DEFAULTS = {
    "ior-easy": {
        "transfersize": "2m",
        "blocksize": "9920000m",
        "fileperproc": "1",
        "uniquedir": "0",
    },
    "ior-hard": {"segmentcount": "10000000"},
    "mdtest-easy": {"n": "1000000"},
    "mdtest-hard": {"n": "1000000", "files-per-dir": "0"},
    "global": {"datapackettype": "timestamp", "drop-caches": "0", "io-buffers-on-gpu": "0"}
    | dict.fromkeys(("datadir", "resultdir", "timestamp-datadir", "timestamp-resultdir"), "")
    | dict.fromkeys(("drop-caches-cmd", "scc"), ""),
    "debug": {"stonewall-time": "300", "pause-dir": ""},
}
_COMMON = {"run": "1", "norun": "0", "api": "POSIX", "posix.odirect": "0", "collective": "0"}
_COMMON |= {"hintsfilename": "", "verbosity": ""}
# The beginnings of the sections that the standard mode does not run.
_EXTENDED = ("ior-rnd", "mdworkbench", "find", "timestamp")


class Io500(Parameters):
    scale: Factor = Field(1, le=1e9, description="Multiplies every volume and number of files")
    deadline: Seconds = Field(gt=0, description="Of the phases that write (stonewall-time)")


class _Ini:
    def __init__(self, text: str, source: str) -> None:
        parser = configparser.ConfigParser(
            inline_comment_prefixes=("#", ";"), interpolation=None, strict=False
        )
        try:
            parser.read_string("\n".join(map(str.strip, text.splitlines())), source)
        except configparser.Error as error:
            raise InputError(" ".join(str(error).split())[:200]) from None
        self.sections = {name.lower(): dict(parser[name]) for name in parser.sections()}
        known = [*_DEFAULTS, *map(str.lower, _PHASES)]
        for name, section in self.sections.items():
            if name not in known and not name.startswith(_EXTENDED):
                raise InputError(f"unknown section [{name}]", remedy=did_you_mean(name, known))
            keys = _DEFAULTS.get(name, {}) | _COMMON
            for key in (key for key in section if name in known and key not in keys):
                raise InputError(f"unknown key '{key}' in [{name}]", remedy=did_you_mean(key, keys))

    def get(self, key: str, *names: str) -> str:
        """From the first of these sections that gives it."""
        given = (self.sections.get(name.lower(), {}).get(key) for name in names)
        return next(filter(None, given), None) or (_COMMON | _DEFAULTS.get(names[-1], {}))[key]

    def is_on(self, key: str, *names: str) -> bool:
        if (value := self.get(key, *names)).lower() not in ("true", "false", "1", "0"):
            raise InputError(f"'{key}' in [{names[0]}] is '{value[:60]}', not TRUE or FALSE")
        return value.lower() in ("true", "1")

    def runs(self, *names: str) -> bool:
        return all(self.is_on("run", name) and not self.is_on("norun", name) for name in names)

    def words(self, phase: str, test: str) -> list[str]:
        """The command line that IO500 makes."""
        line = f"{_PHASES[phase]} -a {self.get('api', phase, test, 'global')}"
        line += f" --dataPacketType={self.get('datapackettype', 'global')}"
        line += " --posix.odirect" * self.is_on("posix.odirect", phase, test)
        if test == "mdtest-easy":
            return f"{line} -F -N 1 -n {self.get('n', test)} -u -L".split()
        if test == "mdtest-hard":
            counts = f"-n {self.get('n', test)} -I {self.get('files-per-dir', test)}"
            return f"{line} -F -N 1 {counts} -w 3901 -e 3901".split()
        line += " -g -k -e" + " -c" * self.is_on("collective", phase, test)
        if phase != RANDOM_READ:
            line += f" -C -O stoneWallingStatusFile={test}"
        if test == "ior-hard":
            line += f" -o file -t 47008 -b 47008 -s {self.get('segmentcount', test)}"
        else:
            line += " -o ior_file_easy" + " -u" * self.is_on("uniquedir", test)
            line += " -F" * (is_split := self.is_on("fileperproc", test))
            sizes = f" -t {self.get('transfersize', test)} -b {self.get('blocksize', test)}"
            line += " -C -Q 2" * is_split if phase == RANDOM_READ else sizes
        hints = self.get("hintsfilename", phase, test)
        return line.split() + ["-U", hints] * bool(hints)


def io500_workload(
    text: str, source: str, *, ranks: int | None, params: Mapping[str, str], seed: int | None
) -> Workload:
    builder = Builder()
    with located(source), building(source):
        ini = _Ini(text, source)
        if ini.is_on("io-buffers-on-gpu", "global"):
            raise InputError("io-buffers-on-gpu cannot be honoured", remedy="Leave it out.")
        given = validate(Io500, {"deadline": ini.get("stonewall-time", "debug"), **params}, source)
        steps = _steps(builder, ini, given)
        builder.add(*(step for phase in _PHASES for step in steps.get(phase, ())))
    left_out = {
        "IO500's find phase is left out, so these phases do not give its score.": ini.runs("find"),
        "drop-caches drops only IOR's data here, not mdtest's files or the cached names.": (
            ini.is_on("drop-caches", "global")
        ),
    }
    lacks = [Lack(kind="left_out", sentence=text) for text, holds in left_out.items() if holds]
    builder.lacks = list(dict.fromkeys(lacks + builder.lacks))
    builder.notes = list(dict.fromkeys(builder.notes))
    builder.description = "Imported from IO500: the phases of its standard mode."
    builder.ranks = DEFAULT_RANKS if ranks is None else ranks
    builder.seed = 1 if seed is None else seed
    return builder.build(source)


def _steps(builder: Builder, ini: _Ini, given: Io500) -> dict[str, list[Step]]:
    steps: dict[str, list[Step]] = {}
    ior: dict[str, tuple[IorTest, Naming]] = {}
    for phase in _PHASES:
        test = "ior-easy" if phase == RANDOM_READ else phase.rpartition("-")[0]
        if not ini.runs(test, phase):
            continue
        if not ini.runs(f"{test}-write"):
            raise InputError(f"[{phase}] needs the files of [{test}-write], which does not run")
        suffix = "_random" if phase == RANDOM_READ else "_" + test.replace("-", "_")
        if test.startswith("ior"):
            (request,) = read_command_line(ini.words(phase, test))
            settings = request.settings() | {"scale": given.scale}
            settings |= {"deadline": given.deadline} if settings.get("deadline") else {}
            settings["evict"] = ini.is_on("drop-caches", "global")
            naming = Naming(suffix, dict.fromkeys(("write", "read"), phase), f"{test}/")
            ior[phase] = validate(IorTest, settings, phase), naming
            builder.notes, builder.lacks = (
                builder.notes + request.notes,
                builder.lacks + request.lacks,
            )
            continue
        settings = mdtest_settings(ini.words(phase, test), builder.notes, builder.lacks)
        # IO500 has no deadline for files in several directories.
        settings["deadline"] = 0 if "trees" in settings else given.deadline
        mdtest = validate(Mdtest, settings | {"scale": given.scale}, phase)
        own = Tree(builder, mdtest, suffix, f"{test}/").phase("file", mdtest.phases, phase)
        steps[phase] = with_meanings(own, {REPETITION.name: 0})
    if not steps and not ior:
        raise InputError("runs no phase of IOR or mdtest")
    tests, namings = [test for test, _ in ior.values()], [name for _, name in ior.values()]
    return steps | dict(zip(ior, steps_of_each(builder, tests, namings), strict=True))
