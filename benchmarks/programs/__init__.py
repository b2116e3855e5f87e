"""The real programs of benchmarks/fidelity.py, and how they and their twins are run."""
