"""A folder for each feature. One reaches another only through that one's `offer.py`."""
