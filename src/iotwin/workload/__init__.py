"""The Workload language: its types, expressions, builder, visitor and YAML file."""
