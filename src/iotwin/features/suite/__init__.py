"""Running a suite, and saying how it went."""
