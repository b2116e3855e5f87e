"""Starting the engine: launchers, scratch directories and supervision."""
