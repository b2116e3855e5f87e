"""What iotwin asks of a scheduler. Its word on how a job ended is only an explanation: a wrapper
can hide a failure, and schedulers forget jobs within minutes."""

import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, field_validator

from iotwin.running.schedulers.script import with_first_commands
from iotwin.running.tools import run_tool
from iotwin.support.errors import InputError, RunError, os_errors_as
from iotwin.support.text import one_line
from iotwin.support.units import parse_seconds
from iotwin.workload.fields import ONE_OR_MORE, Strict, Text

# For what a scheduler itself says about a job, in the run's directory.
OWN_LOG = "scheduler.log"


def limit_minutes(text: str) -> int:
    """A time limit in minutes, M:S, H:M:S, D-H:M:S or with a unit: 90, 1:30:00, 2-12, 2h."""
    if clock := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}(?::\d\d?){0,2})", text.strip(), re.ASCII):
        parts = [int(part) for part in clock[2].split(":")]
        units = (3600, 60, 1) if clock[1] or len(parts) == 3 else (60, 1)
        seconds: float = int(clock[1] or 0) * 86400 + sum(map(int.__mul__, parts, units))
    else:
        seconds = parse_seconds(text)
    if seconds <= 0:
        raise InputError("a time limit must be above 0")
    return int(-(-seconds // 60))


def _limit(text: str) -> str:
    try:
        limit_minutes(text)
    except InputError:
        raise ValueError(f"'{text}' is no time limit; write 30min, 2h or 1:30:00") from None
    return text


Line = Annotated[Text, AfterValidator(one_line)]


def number_of(job: str) -> str:
    """Behind its number, a job's id may say which server or cluster has it."""
    return re.split(r"\D", job)[0]


@dataclass(frozen=True)
class Allocation:
    """The job that this process is part of."""

    nodes: int | None
    # How many ranks can run side by side. Where these are hardware threads, there are fewer cores.
    slots: int


@dataclass(frozen=True)
class Request:
    """The job of one run of a study."""

    name: str
    run: int
    nodes: int
    ranks_per_node: int
    script: Path
    environment: Mapping[str, str]
    # Where the job works.
    base: Path = Path()
    # The ids of all jobs that the study has had, and of those that it has now. Oldest first.
    known: Sequence[str] = ()
    ahead: Sequence[str] = ()
    # The least seconds from now, and from the start of the job before it.
    delay: float = 0
    spacing: float = 0

    @property
    def run_name(self) -> str:
        return f"{self.name}-{self.run}"

    @property
    def awaited(self) -> Sequence[str]:
        """More than the last, so that the order outlives the withdrawal of a job."""
        return self.ahead[-8:]

    @property
    def pause(self) -> float:
        """For a scheduler that cannot count from another job's start."""
        return self.delay + self.spacing * len(self.ahead)

    def begin(self, form: str) -> str | None:
        return f"{datetime.now() + timedelta(seconds=self.pause):{form}}" if self.pause else None


@dataclass(frozen=True)
class Job:
    id: str
    # None where the site has replaced iotwin's mark.
    run: int | None
    # A job that is stuck will not start by waiting.
    state: Literal["running", "queued", "stuck"]
    reason: str = ""


def run_in(text: str, prefix: str) -> int | None:
    found = re.fullmatch(re.escape(prefix) + r"-(\d{1,9})", text, re.ASCII)
    return int(found[1]) if found else None


def flags(values: Mapping[str, object]) -> list[str]:
    """Each flag that has a value, and that value."""
    return [word for flag, value in values.items() if value for word in (flag, str(value))]


class Scheduler(Strict):
    """Its fields are the user's choices for each job. Its class methods tell of an allocation."""

    account: Line | None = None
    partition: Line | None = None
    time: Annotated[Text, AfterValidator(_limit)] | None = None
    modules: Annotated[list[Line], ONE_OR_MORE] = []
    options: Annotated[list[Line], ONE_OR_MORE] = []
    # A batch script of the user's own, with {command} in it.
    template: Path | None = None

    title: ClassVar[str]
    # A program that no other scheduler has.
    telltale: ClassVar[str]
    # The command that submits, and those of its options by which iotwin finds and orders jobs.
    program: ClassVar[str]
    own_options: ClassVar[tuple[str, ...]]
    # The variable that is set inside an allocation, and a pattern of all that describe one.
    marker: ClassVar[str]
    variables: ClassVar[str]
    # Starts ranks in an allocation that no mpiexec understands.
    launcher: ClassVar[str | None] = None
    # In sh: the job's number, and a line for each slot's host where Open MPI may not know them.
    number_in_shell: ClassVar[str]
    hosts_in_shell: ClassVar[str | None] = None
    # In sh: lines whose numbers add up to the allocation's slots, unless its hosts tell those.
    slots_in_shell: ClassVar[str | None] = None
    # A kit's batch script, and the command that submits it with the {options} of run.sh.
    kit_script: ClassVar[str]
    kit_command: ClassVar[str]

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: list[str]) -> list[str]:
        for option in options:
            if not option.startswith("-"):
                raise ValueError(f"an option of {cls.program} begins with a dash: '{option}'")
            for word in cls.words_of(option):
                if (name := word.partition("=")[0]) in cls.own_options:
                    raise ValueError(f"iotwin needs {name} for itself")
        return options

    @classmethod
    def words_of(cls, option: str) -> list[str]:
        return shlex.split(option)

    @property
    def words(self) -> list[str]:
        return [word for option in self.options for word in self.words_of(option)]

    @property
    def minutes(self) -> int | None:
        return limit_minutes(self.time) if self.time else None

    @classmethod
    def current_job(cls) -> str:
        return os.environ[cls.marker]

    @classmethod
    @abstractmethod
    def hosts(cls) -> dict[str, int]:
        """The slots of each node of the allocation, in its order."""

    @classmethod
    def allocation(cls) -> Allocation:
        hosts = cls.hosts()
        return Allocation(len(hosts) or None, sum(hosts.values()))

    @classmethod
    def threads_of_a_core(cls) -> int:
        """How many of the allocation's slots share a core."""
        return 1

    @classmethod
    @abstractmethod
    def directives(cls, nodes: int, each: int | None) -> list[str]:
        """The lines of a batch script that ask for these nodes, with so many ranks on each."""

    def cores_of_a_node(self) -> int:
        raise InputError(
            f"a template must know how many ranks it may put on a node of {self.title}",
            remedy="Give --ranks-per-node, or 'ranks_per_node:'.",
        )

    def prepared(self, script: str, base: Path, directory: Path) -> str:
        """The script itself enters `base` and opens its log in `directory`, since schedulers
        mangle paths, or bring a log only when the job has ended."""
        log = f'{shlex.quote(f"{directory}/job-")}"{self.number_in_shell}".log'
        commands = f"exec >>{log} 2>&1\ncd {shlex.quote(str(base))} || exit\n"
        return with_first_commands(script, commands)

    def from_outside(self) -> AbstractContextManager[None]:
        """Within it, a job's own commands reach the queue that the job is in."""
        return nullcontext()

    def check(self, request: Request) -> None:
        """Raises a RunError if the scheduler can tell that such a job would never start."""

    @abstractmethod
    def submit(self, request: Request) -> str:
        """Returns the job's id. The job must not run beside those ahead of it."""

    @abstractmethod
    def jobs(self, name: str, known: Sequence[str] = ()) -> list[Job]:
        """Those of the study of this name that have not ended. Raises if it cannot tell."""

    @abstractmethod
    def ending(self, job: str) -> str:
        """Such as COMPLETED, FAILED, TIMEOUT or CANCELLED. Empty, or a RunError, if unknown."""

    @abstractmethod
    def withdrawal(self, name: str, known: Sequence[str] = ()) -> str:
        """The command with which a user ends the study's jobs."""

    def _send(
        self, request: Request, arguments: Sequence[str], answer: str, stdin: str = ""
    ) -> str:
        """`answer` finds the id in what the program prints."""
        command = [*self.program.split(), *arguments]
        said = run_tool(command, request.environment, cwd=request.script.parent, stdin=stdin)
        if not (found := re.findall(answer, said, re.MULTILINE)):
            raise RunError(f"named no job: {' '.join(said.split())[-400:]}", place=self.program)
        return str(found[-1])


def listed_in(variable: str) -> list[list[str]]:
    """The words of each line of the file that a variable names."""
    if not (path := os.environ.get(variable)):
        return []
    with os_errors_as(RunError, f"is named by {variable}, but cannot be read", path):
        lines = Path(path).read_text(errors="replace").splitlines()
    return [words for line in lines if (words := line.split())]
