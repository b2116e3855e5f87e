"""Storage cannot tell real programs from the twins of their recordings."""

import json
import subprocess
import sys

import fidelity
import pytest
from bed.fixtures import current_bed

pytestmark = pytest.mark.cluster

# `make test-cluster` installs their environments before it enters the bed.
PROGRAMS = ["netcdf-collective", "netcdf-independent", "pnetcdf", "fortran", "loader", "pipeline"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_five_quantities_hold(program, tmp_path):
    current_bed()
    report = tmp_path / "fidelity.json"
    options = ["--counts-only", "--kinds", "record", "--repeats", "3", "--json", report]
    subprocess.run([sys.executable, fidelity.__file__, program, *options], check=True, timeout=280)
    found = json.loads(report.read_text())
    assert found["unavailable"] == {}
    [row] = found["rows"]
    assert row["differing"] == [], row["quantities"]
    assert row["size"] < 50_000
