"""A suite as it is run: each entry's settings spelt out, and no path of the buyer's."""

from collections.abc import Container
from typing import Literal

from pydantic import BaseModel, Field

from iotwin.running.rules import Rules
from iotwin.running.studies.spec import Shape
from iotwin.running.studies.store import digest_of
from iotwin.running.suites.file import Repeats, Requirements, Weight

FORMAT = "iotwin-suite"
FORMAT_VERSION = 1
DESCRIPTION = "suite.json"


class Setting(BaseModel):
    """One combination of the values that an entry varies."""

    # From 1, through the whole suite.
    number: int = Field(ge=1)
    # As typed, by varied name, in the order of the entry's `vary`.
    values: dict[str, str]
    shape: Shape
    # Of the Workload's text, after it was given this setting's ranks and interface.
    digest: str
    # What that transform lost.
    losses: list[str] = []

    @property
    def label(self) -> str:
        return self.label_without(())

    def label_without(self, names: Container[str]) -> str:
        return " ".join(f"{k}={value}" for k, value in self.values.items() if k not in names)

    @property
    def is_striped(self) -> bool:
        return (self.shape.stripes, self.shape.stripe_size) != (None, None)


class DescribedEntry(BaseModel):
    name: str
    weight: Weight
    require: Requirements
    repeats: Repeats
    rules: Rules
    # None unless some setting has other ranks than the Workload's own.
    scaling: Literal["weak", "strong"] | None
    # The first has the first value of everything that varies.
    settings: list[Setting] = Field(min_length=1)

    def title(self, setting: Setting) -> str:
        return f"{self.name} {setting.label}".strip()


class Suite(BaseModel):
    format: Literal["iotwin-suite"] = "iotwin-suite"
    version: int = FORMAT_VERSION
    name: str
    seed: int
    time_scale: float
    entries: list[DescribedEntry] = Field(min_length=1)

    @property
    def digest(self) -> str:
        """Differs if anything does: a Workload, a setting, a rule, a weight or a threshold."""
        return digest_of(self.model_dump_json(exclude_defaults=True))

    @property
    def rounds(self) -> int:
        return max(entry.repeats for entry in self.entries)

    @property
    def losses(self) -> list[str]:
        settings = self.settings()
        return [f"{entry.title(one)}: {loss}" for entry, one in settings for loss in one.losses]

    def text(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    def settings(
        self, round_: int = 1, *, skip_striping: bool = False
    ) -> list[tuple[DescribedEntry, Setting]]:
        """Those that run in this round; all do in the first."""
        return [
            (entry, setting)
            for entry in self.entries
            for setting in entry.settings
            if round_ <= entry.repeats and not (skip_striping and setting.is_striped)
        ]
