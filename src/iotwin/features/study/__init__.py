"""Planning, starting and resuming studies, from files or templates."""
