"""AI training: data loaders, the checkpoints of models, and DLIO's files."""
