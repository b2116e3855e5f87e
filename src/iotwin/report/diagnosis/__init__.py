"""The pages of `diagnose`."""
