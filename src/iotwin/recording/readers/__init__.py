"""A reader for each source of a Recording."""
