"""Reading what IOR prints: text, JSON, summary CSV and per-rank CSV."""
