"""`record`: every call of an unchanged job, for a twin that is as exact as can be."""
