"""Chooses the layer at which the twin drives each file."""

from dataclasses import replace

import numpy as np

from iotwin.recording.calls import Calls, Flag
from iotwin.workload.backends import APIS, apis_with


def driven(calls: Calls) -> Calls:
    """The calls that no library made for another, and arrays only where no bytes were seen."""
    layers, files = calls.rows["layer"], calls.rows["file"]
    is_array = np.isin(layers, [APIS.index(api) for api in apis_with("arrays")])
    is_posix, is_mpiio = layers == APIS.index("posix"), layers == APIS.index("mpiio")
    dropped = calls.rows["flags"] & Flag.BENEATH != 0
    dropped |= is_array & np.isin(files, files[is_posix | is_mpiio])
    return replace(calls, rows=calls.rows[~dropped]) if dropped.any() else calls
