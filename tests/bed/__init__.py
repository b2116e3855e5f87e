"""A cluster on one machine: throttled storage, four Slurm nodes and CephFS. See docs/testbed.md."""
