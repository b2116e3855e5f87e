"""One IOR test: its settings, and the combinations that cannot be run."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from iotwin.generate.presets.preset import ByteSize, Count, Factor, FileApi, Parameters, Seconds
from iotwin.support.units import INT64_MAX
from iotwin.workload.backends import Ability, apis_with, can

# IOR moves whole 64-bit words.
WORD = 8
SECTOR = 512


def spelt(apis: Sequence[str]) -> str:
    """As IOR's -a takes them."""
    *others, last = map(str.upper, apis)
    return f"{', '.join(others)} or {last}" if others else last


class IorTest(Parameters):
    api: FileApi = Field("posix", description="The interface (-a)")
    block: ByteSize = Field(
        "1m", validate_default=True, ge=1, description="Contiguous bytes of a rank (-b)"
    )
    transfer: ByteSize = Field(
        "256k", validate_default=True, ge=1, description="Bytes of one call (-t)"
    )
    segments: Count = Field(1, ge=1, description="Blocks of a rank (-s)")
    scale: Factor = Field(1, le=1e9, description="Multiplies every volume")
    file_per_process: bool = Field(False, description="A file for each rank (-F)")
    collective: bool = Field(False, description="Collective transfers (-c)")
    write: bool = Field(True, description="Write (-w); otherwise the files are prepared")
    read: bool = Field(True, description="Read (-r)")
    check_write: bool = Field(False, description="Read back and check after writing (-W)")
    check_read: bool = Field(False, description="Check what is read (-R)")
    fsync: bool = Field(False, description="Sync once after writing (-e)")
    fsync_per_write: bool = Field(False, description="Sync after every write (-Y)")
    evict: bool = Field(False, description="Drop the files from the page cache before reading")
    reorder: Literal["none", "constant", "random", "shuffle"] = Field(
        "none", description="Whose data a rank reads (-C, -Z, -ZZ)"
    )
    reorder_nodes: Count = Field(1, description="Nodes between writer and reader (-Q)")
    reorder_seed: int = Field(
        0, ge=-(2**31), le=2**31, description="If negative, new in each repetition (-X)"
    )
    random: bool = Field(False, description="Shuffled offsets (-z)")
    overlap: bool = Field(False, description="Blocks drawn at random, which may repeat (-z -z)")
    compressible: bool = Field(False, description="Data that compresses like IOR's (-l timestamp)")
    memory: str = Field(
        "0", pattern=r"^[0-9][0-9. a-zA-Z]*%?$", description="Held on each node: a size or N% (-M)"
    )
    memory_per_rank: bool = Field(False, description="Each rank holds that much (memoryPerTask)")
    repetitions: Count = Field(1, ge=1, description="Of the whole test (-i)")
    delay: Seconds = Field(0, description="Before each write and read phase (-d)")
    pause: Seconds = Field(0, description="After each transfer (interIODelay)")
    barriers: bool = Field(False, description="Barriers after open and before close (-g)")
    deadline: Seconds = Field(0, description="Ends a phase after this time; 0 for never (-D)")
    wear_out: bool = Field(False, description="At the deadline, catch up with the furthest rank")
    transfers: Count = Field(0, description="The most transfers of a rank; 0 for all")
    status_file: str = Field("", description="Tests that name one read as far as the first wrote")
    time_limit: Seconds = Field(0, description="Starts no repetition after this time (-T)")
    tasks: Count = Field(0, description="Only so many ranks take part; 0 for all (-N)")
    name: str = Field("testFile", pattern=r"^[^/\x00]+$", description="Of the file (-o)")
    unique_directory: bool = Field(False, description="A directory for each rank's file (-u)")
    multi_file: bool = Field(False, description="New names in each repetition (-m)")
    keep: bool = Field(False, description="No removal after a repetition (-k)")
    overwrite: bool = Field(False, description="No removal of a kept file before writing (-E)")
    direct: bool = Field(False, description="O_DIRECT (--posix.odirect)")
    stripes: int = Field(
        0, ge=-1, description="The stripe count; 0 for the directory's, -1 for all"
    )
    stripe_size: ByteSize = Field(0, description="The stripe size; 0 for the directory's")
    target: int = Field(-1, ge=-1, le=2**31, description="The first storage target; -1 for any")
    hints: str = Field("", description="MPI hints, as key=value,key=value")
    alignment: ByteSize = Field(1, description="HDF5: of datasets (--hdf5.setAlignment)")
    chunk: Count = Field(0, description="HDF5: elements in a chunk (--hdf5.chunkSize)")
    collective_metadata: bool = Field(False, description="HDF5: --hdf5.collectiveMetadata")

    @field_validator("memory", mode="before")
    @classmethod
    def _takes_a_number(cls, given: object) -> str:
        return str(given)

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        shared, reordered = not self.file_per_process, self.reorder != "none"
        checks_or_reads = self.read or self.check_read or self.check_write
        needs: dict[Ability, tuple[str, object]] = {
            "collective": ("collective transfers (-c) need", self.collective),
            "hints": ("hints need", self.hints),
            "direct": ("O_DIRECT (--posix.odirect) needs", self.direct),
            "alignment": ("alignment (--hdf5.setAlignment) needs", self.alignment > 1),
            "arrays": ("chunks (--hdf5.chunkSize) need", self.chunk),
            "collective_metadata": (
                "collective metadata (--hdf5.collectiveMetadata) needs",
                self.collective_metadata,
            ),
        }
        conflicts = {
            "nothing is written, read or checked": not (self.write or checks_or_reads),
            "the transfer size (-t) must be a multiple of 8 bytes": self.transfer % WORD,
            "the block (-b) must be a multiple of the transfer size (-t)": (
                self.block % self.transfer
            ),
            "a rank's volume does not fit in 64 bits": (
                self.block * self.segments * max(self.scale, 1) > INT64_MAX
            ),
            **{
                f"{what} {spelt(apis_with(ability))}": is_asked and not can(self.api, ability)
                for ability, (what, is_asked) in needs.items()
            },
            f"random offsets (-z) are not available with {self.api.upper()}": (
                (self.random or self.overlap) and not can(self.api, "bytes")
            ),
            "random offsets (-z) in a shared file do not go with reordering (-C, -Z)": (
                (self.random or self.overlap) and shared and reordered
            ),
            "stoneWallingWearOut needs a deadline (-D)": self.wear_out and not self.deadline,
            "after a deadline (-D), a reordered rank (-C, -Z) would read what was never "
            "written; add stoneWallingWearOut=1": (
                self.deadline and not self.wear_out and self.write and reordered and checks_or_reads
            ),
            "hints are written key=value,key=value": not all(
                key and value for key, value in self.hint_pairs().items()
            ),
        }
        for complaint, arises in conflicts.items():
            if arises:
                raise ValueError(complaint)
        return self

    @property
    def phases(self) -> list[str]:
        reads = self.read or self.check_read
        wanted = {"write": self.write, "check": self.check_write, "read": reads}
        return [phase for phase, is_wanted in wanted.items() if is_wanted]

    def hint_pairs(self) -> dict[str, str]:
        pairs = (hint.partition("=") for hint in self.hints.split(",") if hint.strip())
        return {key.strip(): value.strip() for key, _, value in pairs}

    def scaled(self) -> tuple[int, int, int]:
        """Block, transfer and segments. The block shrinks first, and the transfer last."""
        per_block = self.block // self.transfer * self.scale
        if per_block >= 1:
            return round(per_block) * self.transfer, self.transfer, self.segments
        if per_block * self.segments >= 1:
            return self.transfer, self.transfer, round(per_block * self.segments)
        # Tests that share a status file must shrink alike, though only one may be direct.
        unit = SECTOR if self.direct or self.status_file else WORD
        transfer = max(1, round(per_block * self.segments * self.transfer / unit)) * unit
        return transfer, transfer, 1
