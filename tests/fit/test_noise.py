import numpy as np
import pytest

from iotwin.fit.noise import JITTER_IN_STEP, LEAST_GAP, even_gaps


def test_ranks_that_meet_in_every_pass_take_no_longer_for_their_evened_gaps():
    """They compute alike, but at different steps: one before its write, one before the barrier."""
    passes = np.tile([0.024, 0.024, 0.002, 0.002], 10)
    steps = [np.stack(ranks, axis=1) for ranks in ((passes, 0 * passes), (0 * passes, passes))]
    steps[1][0] += 0.04
    taken = np.ones(steps[0].shape, bool)
    evened = sum(even_gaps(gaps, taken, LEAST_GAP / 2, JITTER_IN_STEP) for gaps in steps)
    assert evened.max(axis=1).sum() == pytest.approx(sum(steps).max(axis=1).sum(), rel=0.02)
