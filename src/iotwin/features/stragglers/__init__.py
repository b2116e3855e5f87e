"""Statistics of pair measures: which components straggle, when, and at what cost."""
