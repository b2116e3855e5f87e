"""Which targets, nodes and servers straggle in bursts, when, and at what cost."""
