"""The presets, listed and written out."""
