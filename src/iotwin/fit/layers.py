"""Chooses the layer at which the twin drives each file."""

from dataclasses import replace

import numpy as np

from iotwin.recording.calls import Calls
from iotwin.workload.backends import APIS, apis_with


def driven(calls: Calls) -> Calls:
    """The topmost byte layer, and arrays only where no bytes were seen. stdio goes on top of
    nothing, since the calls that it makes are hidden from every recorder."""
    layers, files = calls.rows["layer"], calls.rows["file"]
    is_array = np.isin(layers, [APIS.index(api) for api in apis_with("arrays")])
    is_posix, is_mpiio = layers == APIS.index("posix"), layers == APIS.index("mpiio")
    dropped = is_posix & np.isin(files, files[is_mpiio])
    dropped |= is_array & np.isin(files, files[is_posix | is_mpiio])
    return replace(calls, rows=calls.rows[~dropped]) if dropped.any() else calls
