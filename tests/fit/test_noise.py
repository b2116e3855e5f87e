import numpy as np
import pytest

from iotwin.fit.noise import LEAST_GAP, even_gaps


@pytest.mark.parametrize("passes", [np.tile([0.024, 0.024, 0.002, 0.002], 10), np.array([1.0, 0])])
def test_ranks_that_meet_in_every_pass_take_no_longer_for_their_evened_gaps(passes):
    """They compute alike, but at different steps: one before its write, one before the barrier."""
    steps = [np.stack(ranks, axis=1) for ranks in ((passes, 0 * passes), (0 * passes, passes))]
    steps[1][0] += 0.04
    taken = np.ones(steps[0].shape, bool)
    evened = sum(even_gaps(gaps, taken, LEAST_GAP / 2, in_step=True) for gaps in steps)
    assert evened.max(axis=1).sum() == pytest.approx(sum(steps).max(axis=1).sum(), rel=0.02)
