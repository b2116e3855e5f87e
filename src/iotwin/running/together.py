"""Several launches at once, each from its own start time. native/engine/parallel/gate.h is the
engine's side."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from iotwin.plan.plan import Plan
from iotwin.running.execution import Execution, RunSettings, execute
from iotwin.running.supervisor import Interrupted
from iotwin.running.workspace import records_directory
from iotwin.support.errors import IotwinError, RunError
from iotwin.support.units import NANOSECONDS

_POLL_SECONDS = 0.05
# For every engine to learn its time before that has come.
_LEAD_SECONDS = 0.3


@dataclass(frozen=True)
class Launch:
    name: str
    plan: Plan
    settings: RunSettings
    start: float = 0


def execute_together(launches: Sequence[Launch], workspace: Path) -> list[tuple[Execution, float]]:
    """Each one's execution, and the seconds by which it started late. None starts before all are
    prepared, or cleans up before all have ended. If one fails, all end."""
    is_over = Event()

    def heed(stage: str, done: int, expected: int) -> None:
        if is_over.is_set():
            raise RunError("the other launches were ended")

    def run(launch: Launch, gate: Path) -> Execution:
        try:
            settings = replace(launch.settings, gate=gate)
            return execute(launch.plan, settings, workspace, heed).checked()
        except IotwinError as error:
            error.place = ", ".join(filter(None, (launch.name, error.place)))
            raise

    with records_directory(workspace) as base, ThreadPoolExecutor(len(launches)) as pool:
        gates = [base / str(number) for number in range(len(launches))]
        for gate in gates:
            gate.mkdir()
            for name in ("said", "told"):
                (gate / name).touch()
        try:
            running = [pool.submit(run, *pair) for pair in zip(launches, gates, strict=True)]
            _hear(gates, 1, running)
            origin = time.time() + _LEAD_SECONDS
            _tell(gates, lambda n: str(round((origin + launches[n].start) * NANOSECONDS)))
            began = _hear(gates, 2, running)
            _tell(gates, lambda _: "leave")
            return [
                (one.result(), int(at) / NANOSECONDS - origin - launch.start)
                for one, at, launch in zip(running, began, launches, strict=True)
            ]
        except KeyboardInterrupt:
            raise Interrupted("interrupted") from None
        finally:
            is_over.set()


def _hear(gates: Sequence[Path], line: int, running: Sequence[Future[Execution]]) -> list[str]:
    """That line of each engine. Their supervisors keep the deadlines."""
    while True:
        for ended in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
            ended.result()
            raise RunError("a launch ended without waiting for the others")
        said = [(gate / "said").read_text().split("\n")[:-1] for gate in gates]
        if all(len(lines) >= line for lines in said):
            return [lines[line - 1] for lines in said]


def _tell(gates: Sequence[Path], line: Callable[[int], str]) -> None:
    for number, gate in enumerate(gates):
        with (gate / "told").open("a") as told:
            told.write(line(number) + "\n")
