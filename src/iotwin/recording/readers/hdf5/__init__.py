"""Traces of HDF5 programs, as the connector in native/vol writes them."""

from iotwin.recording.readers.hdf5.directory import is_trace

__all__ = ["is_trace"]
