"""Suites: Workloads with weights, thresholds and rules, and what a system made of them."""
