"""Experiments and tuning: plan runs, launch them, collect the results."""
