"""Kits: a Workload and the engine's sources, for a machine without iotwin or Python."""
