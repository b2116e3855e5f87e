"""The parameters that the workflow presets share."""

from typing import Annotated

from pydantic import Field

from iotwin.generate.presets.preset import ByteSize, Count, Factor, Parameters, Seconds
from iotwin.generate.workflows.file_steps import Api
from iotwin.support.units import duration_literal, size_literal

Positive = Annotated[Count, Field(ge=1)]
PositiveSize = Annotated[ByteSize, Field(ge=1)]


class FileParameters(Parameters):
    api: Api = Field("posix", description="posix, mpiio or hdf5")
    transfer: PositiveSize = Field(2**20, description="The most that one call moves")
    scale: Factor = Field(1, description="Multiplies the size of every file")

    def workload_params(self, *names: str) -> dict[str, int | float | str]:
        """These parameters and the common ones, as a Workload spells them."""
        params: dict[str, int | float | str] = {
            "scale": self.scale if self.scale % 1 else int(self.scale)
        }
        for name in ("transfer", *names):
            value = getattr(self, name)
            if isinstance(value, float):
                params[name] = duration_literal(value)
            else:
                params[name] = size_literal(value) if name.endswith(("size", "transfer")) else value
        return params


class WaitingParameters(FileParameters):
    fsync: bool = Field(True, description="Sync each file to storage before closing it")
    wait: Seconds = Field(600, description="How long a reader waits for a file before it fails")
