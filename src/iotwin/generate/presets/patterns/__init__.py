"""The parameters and steps of each workflow preset."""
