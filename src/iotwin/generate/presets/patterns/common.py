"""The parameters that the workflow presets share."""

from typing import Annotated

from pydantic import Field

from iotwin.generate.presets.preset import (
    FILE_APIS,
    ByteSize,
    Count,
    Factor,
    FileApi,
    Parameters,
    Seconds,
)
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    duration,
    fraction,
    size,
)

Positive = Annotated[Count, Field(ge=1)]
PositiveSize = Annotated[ByteSize, Field(ge=1)]


class FileParameters(Parameters):
    api: FileApi = Field("posix", description=f"{', '.join(FILE_APIS[:-1])} or {FILE_APIS[-1]}")
    transfer: PositiveSize = Field(2**20, description="The most that one call moves")
    scale: Factor = Field(1, description="Multiplies the size of every file")

    def builder(self, *names: str) -> Builder:
        """With these parameters and the common ones."""
        builder = Builder()
        builder.param("scale", fraction(self.scale))
        for name in ("transfer", *names):
            value = getattr(self, name)
            if isinstance(value, float):
                builder.param(name, duration(value))
            else:
                builder.param(name, size(value) if name.endswith(("size", "transfer")) else value)
        return builder


class WaitingParameters(FileParameters):
    fsync: bool = Field(True, description="Sync each file to storage before closing it")
    wait: Seconds = Field(600, description="How long a reader waits for a file before it fails")
