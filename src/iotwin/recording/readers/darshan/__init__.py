"""Darshan logs, read through libdarshan-util in a child process."""

from iotwin.recording.readers.darshan.container import is_darshan_log
from iotwin.recording.readers.darshan.finding import find_logs
from iotwin.recording.readers.darshan.log import (
    BINS,
    SHARED,
    STANDARD_STREAMS,
    Component,
    Heatmap,
    Job,
    Layout,
    Log,
    Records,
    Trace,
)
from iotwin.recording.readers.darshan.reader import map_logs, read_log

__all__ = [
    "BINS",
    "SHARED",
    "STANDARD_STREAMS",
    "Component",
    "Heatmap",
    "Job",
    "Layout",
    "Log",
    "Records",
    "Trace",
    "find_logs",
    "is_darshan_log",
    "map_logs",
    "read_log",
]
