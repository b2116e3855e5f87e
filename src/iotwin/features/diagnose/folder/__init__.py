"""Many jobs at once: which of them count, what they cost, and how that is spread."""
