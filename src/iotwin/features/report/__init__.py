"""One command that reports on any kind of input."""
