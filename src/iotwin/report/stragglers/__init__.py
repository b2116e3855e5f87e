"""The report on synchronised bursts: pair tables and studies."""
