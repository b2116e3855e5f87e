"""The mdtest benchmark: its settings, its pattern and its command line."""
