"""One run of mdtest: its settings, and the combinations that cannot be run."""

from typing import Literal, Self

from pydantic import Field, model_validator

from iotwin.generate.presets.preset import ByteSize, Count, Factor, Parameters, Seconds

# Each level nests one more loop, and a Workload's nesting is limited.
_DEEPEST = 24
ACTIONS = ("create", "stat", "read", "rename", "remove")


class Mdtest(Parameters):
    files: Count = Field(1000, ge=1, description="Items of each rank (-n)")
    scale: Factor = Field(1, le=1e9, description="Multiplies the number of items")
    items: Literal["files", "directories", "both"] = Field(
        "files", description="What is created, examined and removed (-F, -D)"
    )
    size: ByteSize = Field(0, description="Bytes written to each file and read back (-w, -e)")
    read_size: ByteSize | None = Field(None, description="Bytes read back, if not all (-e)")
    phases: str = Field(
        "create,stat,read,remove",
        description="Any of these and rename; without create, items are prepared (-C -T -E -U -r)",
    )
    depth: Count = Field(0, le=_DEEPEST, description="Levels of the tree below its root (-z)")
    branching: Count = Field(1, ge=1, description="Branches of each directory in the tree (-b)")
    leaf_only: bool = Field(False, description="Items only in the tree's leaves (-L)")
    unique_directory: bool = Field(False, description="A tree for each rank (-u)")
    shift: Count = Field(
        0,
        description="Each phase takes the items of so many nodes further; on one node, ranks (-N)",
    )
    fsync: bool = Field(False, description="Sync each file after writing (-y)")
    repetitions: Count = Field(1, ge=1, description="Of all phases (-i)")
    trees: Count = Field(1, ge=1, description="Each phase visits so many full trees (-n with -I)")
    shared: bool = Field(False, description="All ranks use the same files (-S)")
    random: bool = Field(False, description="Examine and read in a shuffled order (-R)")
    sync: bool = Field(False, description="Each phase ends by syncing the file system (-Y)")
    deadline: Seconds = Field(0, description="Then creating ends with the furthest rank's (-W)")
    delay: Seconds = Field(0, description="Before the phases on directories, and on files (-p)")
    check_read: bool = Field(False, description="Check what is read (-X)")
    direct: bool = Field(False, description="O_DIRECT (--posix.odirect)")
    compressible: bool = Field(False, description="Data that compresses like mdtest's")
    alike: bool = Field(False, description="Plan many items at once; they cannot be transformed")

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.items == "directories" and (self.size or self.fsync):
            raise ValueError("'size' and 'fsync' need files")
        if self.count < self.holders:
            raise ValueError(f"{self.holders:,} directories need at least as many 'files'")
        if not self.actions <= set(ACTIONS):
            raise ValueError(f"'phases' lists some of {','.join(ACTIONS)}")
        if self.items == "files" and self.actions == {"rename"}:
            raise ValueError("only directories are renamed (-U)")
        if self.items == "directories" and self.actions == {"read"}:
            raise ValueError("only files are read (-E)")
        if "create" in self.actions and "read" in self.actions and self.bytes_read > self.size:
            raise ValueError("more is read of each file (-e) than is written (-w)")
        if self.shared and (self.unique_directory or self.items != "files"):
            raise ValueError("shared files (-S) go with neither -u nor directories")
        if self.deadline and (self.items != "files" or self.holders > 1 or self.trees > 1):
            raise ValueError("a deadline (-W) needs files alone (-F), in one directory of a tree")
        return self

    @property
    def actions(self) -> set[str]:
        return set(map(str.strip, self.phases.split(",")))

    @property
    def bytes_read(self) -> int:
        return self.size if self.read_size is None else self.read_size

    @property
    def count(self) -> int:
        return max(1, round(self.files * self.scale))

    @property
    def filled_levels(self) -> range:
        return range(self.depth * self.leaf_only, self.depth + 1)

    @property
    def holders(self) -> int:
        """The directories of a tree that hold items."""
        return sum(map(self.width, self.filled_levels))

    def width(self, level: int) -> int:
        return int(self.branching**level)

    def first(self, level: int) -> int:
        """mdtest numbers a tree's directories level by level."""
        return sum(map(self.width, range(level)))
