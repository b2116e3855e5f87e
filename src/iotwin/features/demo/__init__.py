"""A bundled log made into a twin, run and compared."""
