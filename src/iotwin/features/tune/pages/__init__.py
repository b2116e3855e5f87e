"""The pages of trends, of advice and of a search."""
