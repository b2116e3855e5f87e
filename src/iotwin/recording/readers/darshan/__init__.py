"""Darshan logs."""

from iotwin.recording.readers.darshan.container import is_darshan_log
from iotwin.recording.readers.darshan.counters import BINS, SHARED, Records
from iotwin.recording.readers.darshan.log import STANDARD_STREAMS, Log, Trace
from iotwin.recording.readers.darshan.reader import read_log

__all__ = [
    "BINS",
    "SHARED",
    "STANDARD_STREAMS",
    "Log",
    "Records",
    "Trace",
    "is_darshan_log",
    "read_log",
]
