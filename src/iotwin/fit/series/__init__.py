"""Recognises a simulation's series of checkpoints."""
