"""Everything that makes a Workload: logs, traces, graphs, presets and other tools."""

# Of a Workload whose source names no number, and without -n.
DEFAULT_RANKS = 4
