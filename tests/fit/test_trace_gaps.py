"""The time before a traced call stays in the twin, even if the call does not."""

import pytest
from tracing_support import run_script, trace_twin

from iotwin.plan.plan import lower

BEGINNING = "import time\nwith h5py.File('a.h5', 'w') as f: f['x'] = np.zeros(9)\n"


@pytest.mark.parametrize(
    "script",
    [
        "with h5py.File('a.h5') as f: time.sleep(0.2); f.flush(); f['x'][...]",
        "f = h5py.h5f.open(b'a.h5'); x = h5py.Dataset(h5py.h5d.open(f, b'x'))\n"
        "time.sleep(0.2); f._close(); x[...]",
    ],
    ids=["a flush of a file that is only read", "a close while a dataset is in use"],
)
def test_a_call_that_is_left_out_passes_its_gap_on(tmp_path, script):
    run_script(BEGINNING + script, tmp_path)
    assert lower(trace_twin(tmp_path / "trace")).compute_seconds >= 0.19
