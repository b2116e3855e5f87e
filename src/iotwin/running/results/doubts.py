"""Reasons to doubt measured times, which runs, studies and trials share."""

MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")
IN_MEMORY = "Files lay in memory (tmpfs), not on storage."
MISCOUNTED = "The calls counted differ from those"
CHANGED_KIT = "The kit's files had been changed: their checksums did not match."
OVERSUBSCRIBED = "There were more ranks than cores, so times include waiting for a core."
