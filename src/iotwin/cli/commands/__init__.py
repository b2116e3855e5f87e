"""Each module here is one command, and defines `command` (a function) or `app` (a group)."""
