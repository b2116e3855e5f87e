"""HTML and terminal views. Computes no statistics."""
