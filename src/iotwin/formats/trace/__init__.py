"""Traces of HDF5 programs, as the connector in native/vol writes them."""

from iotwin.formats.trace.directory import is_trace

__all__ = ["is_trace"]
