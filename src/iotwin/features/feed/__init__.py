"""`feed`: how many accelerators a storage system keeps busy."""
