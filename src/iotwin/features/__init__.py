"""A folder for each feature, with its analysis, its pages and its wiring."""
