import gc
import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ.setdefault("UCX_MEM_EVENTS", "no")
# Tests run side by side on few cores, where MPICH's busy polling would starve them.
os.environ.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1")
os.environ.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "16")


def pytest_collection_finish():
    # Otherwise every full search for garbage walks through all modules and tests again.
    gc.freeze()
