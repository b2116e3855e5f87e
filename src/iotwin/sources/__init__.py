"""Everything that makes a Workload: logs, traces, graphs, presets and other tools."""
