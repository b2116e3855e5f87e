import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iotwin.features.scorecard.estimates import Estimate, mean_of, mean_rate, weighted

REPEATS = st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=6)


@given(REPEATS)
def test_a_rate_is_the_amount_over_the_mean_time(times):
    time, rate = mean_of(times), mean_rate([8 / one for one in times])
    assert rate.value == pytest.approx(8 / np.mean(times))
    assert 0 < time.ends[0] <= time.value <= time.ends[1]
    assert rate.ends == pytest.approx((8 / time.ends[1], 8 / time.ends[0]), rel=1e-6)


def test_weights_are_powers():
    score = weighted([Estimate(8, 1, 27), Estimate(1, 1, 1)], [1, 2])
    assert (score.value, score.low, score.high) == pytest.approx((2, 1, 3))
    assert weighted([Estimate(8, 1, 27), Estimate(1)], [1, 2]).low is None


@pytest.mark.parametrize("settings", [1, 6])
def test_the_interval_of_the_best_setting_holds_the_truth(settings):
    """Settings that are all alike, with the 11% noise of production systems."""
    studies = np.random.default_rng(1).normal(1, 0.11, (1000, settings, 5))
    best = [min(study.tolist(), key=sum) for study in studies]

    def coverage(best_of):
        return np.mean([low <= 1 <= high for low, high in (mean_of(b, best_of).ends for b in best)])

    assert 0.93 <= coverage(settings) <= 0.985
    assert settings == 1 or coverage(1) < 0.93
