import numpy as np
import pytest

from iotwin.running.studies.shift import find_shift

SETTINGS = np.arange(24) % 3


def noisy(seed):
    """Three settings, a hundred times apart, with heavy-tailed noise."""
    return 10.0**SETTINGS * np.exp(0.08 * np.random.default_rng(seed).standard_t(2, 24))


@pytest.mark.parametrize("at", [9, 12, 15])
def test_a_halving_is_found_with_its_place(at):
    shift = find_shift(noisy(1) * np.where(np.arange(24) < at, 1, 0.5), SETTINGS, 1.5)
    assert abs(shift.at - at) <= 1
    assert shift.factor == pytest.approx(0.5, rel=0.2)


def test_noise_and_small_steps_are_no_shift():
    assert not any(find_shift(noisy(seed), SETTINGS, 1.5) for seed in range(100))
    assert find_shift(np.repeat([1, 0.8], 12), np.zeros(24), 1.5) is None


def test_settings_that_run_one_after_another_are_no_shift():
    assert find_shift(np.repeat([1, 100], 12), np.repeat([0, 1], 12), 1.5) is None
