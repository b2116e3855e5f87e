"""A log's calls: from DXT where it is whole (`traced`), else inferred from counters (`counted`)."""
