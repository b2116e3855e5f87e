"""The pages of one trace, and of several side by side."""
